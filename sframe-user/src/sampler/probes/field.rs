//! A hit's fields: where they are, and how they read.

use std::{
    fmt,
    hash::{BuildHasher as _, RandomState},
    sync::LazyLock,
    time::Duration,
};

use sframe_common::probe::{Locator, MAX_FIELDS, TEXT_BYTES, context, sign, text};
use syscalls::Errno;

use crate::{sampler::kernel::events::c_text, sys::duration};

pub const RESULT: &str = "ret";
pub const DURATION: &str = "duration";

#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// The N of its other name, `argN`.
    pub position: Option<usize>,
    pub locator: Locator,
    pub style: Style,
    /// Where a pointer that nothing is known of may lead, if the user takes it for a text's.
    pub text_space: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Decimal,
    Hexadecimal,
    Octal,
    /// Small negative numbers are errors.
    Result,
    Nanoseconds,
    Ipv4,
}

impl Field {
    pub fn argument(position: usize, locator: Locator, text_space: u8) -> Self {
        let (name, text_space) = (format!("arg{position}"), Some(text_space));
        Self { name, position: Some(position), locator, style: Style::Decimal, text_space }
    }

    /// Those that a call has once it has ended.
    pub fn of_end(sign: u8, style: Style, text_space: Option<u8>) -> [Self; 2] {
        let field = |name: &str, locator, style, text_space| Self {
            name: name.to_owned(),
            position: None,
            locator,
            style,
            text_space,
        };
        [
            field(RESULT, Locator { sign, ..Locator::at(context::RESULT) }, style, text_space),
            field(DURATION, Locator::at(context::DURATION), Style::Nanoseconds, None),
        ]
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.position.is_some_and(|position| name == format!("arg{position}"))
    }

    pub fn is_text(&self) -> bool {
        self.locator.text_bytes != 0
    }

    pub fn is_of_end(&self) -> bool {
        [context::RESULT, context::DURATION].contains(&self.locator.offset)
    }

    /// The text that it is, or may point to.
    pub fn as_text(&self) -> Option<Self> {
        if self.is_text() {
            return Some(self.clone());
        }
        let (text_bytes, text_space) = (TEXT_BYTES as u16, self.text_space?);
        let locator = Locator { text_bytes, text_space, sign: sign::UNSIGNED, ..self.locator };
        Some(Self { locator, ..self.clone() })
    }

    /// The number that it is, or its text's address.
    pub fn as_number(&self) -> Option<Self> {
        let locator = Locator { text_bytes: 0, ..self.locator };
        (!self.is_text() || self.text_space.is_some()).then(|| Self { locator, ..self.clone() })
    }
}

/// A field that hits show.
#[derive(Clone)]
pub struct Shown {
    pub field: Field,
    /// Its index among those that the kernel reads.
    pub slot: usize,
}

pub enum Value {
    Number {
        value: i128,
        style: Style,
    },
    /// Untrusted.
    Text(String),
    Null,
    Unreadable,
    /// It would give away where the kernel lies. This stands for it, within one run.
    KernelAddress(u32),
}

impl Shown {
    /// `fields` are a sample's.
    pub fn value(&self, fields: &[u8]) -> Value {
        let Some(word) = fields.as_chunks().0.get(self.slot).copied().map(u64::from_ne_bytes)
        else {
            return Value::Unreadable;
        };
        match word {
            text::NULL if self.field.is_text() => Value::Null,
            _ if self.field.is_text() => {
                let start = word.checked_sub(text::READ).map(|start| start as usize);
                let bytes = start.and_then(|start| fields.get(MAX_FIELDS * 8..)?.get(start..));
                bytes.map_or(Value::Unreadable, |it| {
                    Value::Text(String::from_utf8_lossy(c_text(it)).into())
                })
            }
            // Small negative numbers lie above the kernel's addresses.
            0xff00_0000_0000_0000..0xffff_ffff_ff00_0000
                if self.field.locator.sign != sign::SIGNED =>
            {
                static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
                Value::KernelAddress(KEY.hash_one(word) as u32)
            }
            _ => {
                let is_signed = self.field.locator.sign != sign::UNSIGNED;
                let value = if is_signed { (word as i64).into() } else { word.into() };
                Value::Number { value, style: self.field.style }
            }
        }
    }
}

impl Value {
    pub fn is_plain_number(&self) -> bool {
        matches!(self, Self::Number { style, .. } if *style != Style::Ipv4)
    }

    pub fn error(&self) -> Option<&'static str> {
        let Self::Number { value, style: Style::Result } = self else { return None };
        error_name(i32::try_from(-value).ok()?)
    }
}

pub fn error_name(number: i32) -> Option<&'static str> {
    Errno::new(number).name()
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        /// No program has as many of anything, but its addresses start here.
        const ADDRESSES: i128 = 1 << 40;
        match self {
            _ if let Some(error) = self.error() => out.write_str(error),
            Self::Number { value, style } => match style {
                Style::Nanoseconds => {
                    out.write_str(&duration::round(Duration::from_nanos(*value as u64)))
                }
                Style::Ipv4 => std::net::Ipv4Addr::from((*value as u32).to_ne_bytes()).fmt(out),
                Style::Octal if *value > 0 => write!(out, "0{value:o}"),
                Style::Hexadecimal if *value > 0 => write!(out, "{value:#x}"),
                _ if *value >= ADDRESSES => write!(out, "{value:#x}"),
                _ => value.fmt(out),
            },
            Self::Text(text) => write!(out, "{text:?}"),
            Self::Null => out.write_str("NULL"),
            Self::Unreadable => out.write_str("(unreadable)"),
            Self::KernelAddress(stand_in) => write!(out, "kernel:{stand_in:08x}"),
        }
    }
}
