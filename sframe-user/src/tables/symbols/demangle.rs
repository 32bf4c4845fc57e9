//! Symbols, as their programmers wrote them.

use std::fmt::{self, Write};

use super::{dlang, itanium, swift};

/// Back-references let a short symbol stand for gigabytes of text.
const MAX_BYTES: usize = 16 << 10;

/// Gives `symbol` back as it is if it is not mangled, or is damaged.
pub fn demangle(symbol: &str) -> String {
    // Rust comes first, because its older scheme is also valid C++.
    rust(symbol)
        .or_else(|| itanium::demangle(symbol, MAX_BYTES))
        .or_else(|| dlang::demangle(symbol, MAX_BYTES))
        .or_else(|| swift::demangle(symbol, MAX_BYTES))
        .or_else(|| ocaml(symbol))
        .unwrap_or_else(|| symbol.to_owned())
}

fn rust(symbol: &str) -> Option<String> {
    // The crate also takes symbols without the underscore, which here are C functions.
    let parsed = rustc_demangle::try_demangle(symbol).ok().filter(|_| symbol.starts_with('_'))?;
    let mut text = Bounded::default();
    write!(text, "{parsed:#}").ok()?;
    Some(text.0)
}

/// The number at the end stays, since it alone tells closures and local functions apart.
fn ocaml(symbol: &str) -> Option<String> {
    let path = symbol.strip_prefix("caml").filter(|it| it.len() <= MAX_BYTES)?;
    let is_path = path.starts_with(|it: char| it.is_ascii_uppercase());
    (is_path && (path.contains("__") || path.contains('.'))).then_some(())?;
    let path = path.replace("__", ".");
    let mut pieces = path.split('$');
    let first = pieces.next()?.to_owned();
    pieces.try_fold(first, |text, piece| {
        let (code, rest) = piece.split_at_checked(2)?;
        let escaped = u8::from_str_radix(code, 16).ok().filter(u8::is_ascii_graphic)?;
        Some(format!("{text}{}{rest}", char::from(escaped)))
    })
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

pub fn readable(symbol: &[u8]) -> String {
    demangle(&String::from_utf8_lossy(symbol))
}
