//! The few kinds of rule that HotSpot's frames have.

use crate::{
    arch::{HOST, Machine},
    packed::{Form, PackedRule, action, place},
    rule::{Register, Source},
    stop::Stop,
};

/// How far a frame has come, in 16 bits. The kernel keeps those that userspace has worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Shape(pub u16);

const KEEPS_FP: u16 = 1 << 15;
const CALL_BYTES: u64 = if matches!(HOST.machine, Machine::X86_64) { 8 } else { 0 };

impl Shape {
    pub const UNKNOWN: Self = Self(0);
    /// FP points at the frame's record.
    pub const LINKED: Self = Self(1);
    /// As just after the call.
    pub const ABSENT: Self = Self::unsaved(CALL_BYTES);
    /// Only the record is on the stack.
    pub const PUSHED: Self = Self::saved(16);

    /// The frame has so many bytes, and ends with its record.
    #[inline(always)]
    pub const fn saved(bytes: u64) -> Self {
        if bytes.wrapping_sub(16) < 8 * KEEPS_FP as u64 - 16 {
            Self((bytes / 8) as u16)
        } else {
            Self::UNKNOWN
        }
    }

    /// The same, but FP is still the caller's, and the return address is where the call left it.
    #[inline(always)]
    pub const fn unsaved(bytes: u64) -> Self {
        if bytes < 8 * KEEPS_FP as u64 {
            Self((bytes / 8) as u16 | KEEPS_FP)
        } else {
            Self::UNKNOWN
        }
    }

    #[inline(always)]
    pub const fn bytes(self) -> u64 {
        (self.0 & !KEEPS_FP) as u64 * 8
    }

    #[inline(always)]
    pub const fn is_in_link_register(self) -> bool {
        matches!(HOST.machine, Machine::Aarch64) && self.0 & KEEPS_FP != 0
    }

    #[inline(always)]
    pub fn rule(self) -> PackedRule {
        let by_sp = (Form::new(action::CFA_REGISTER, HOST.sp), self.bytes() as i32);
        match self {
            Self::UNKNOWN => stop(Stop::UncertainCaller),
            Self::LINKED => rule(in_register(HOST.fp, 16), at_cfa(-8), at_cfa(-16)),
            _ if self.is_in_link_register() => rule(by_sp, held_by(HOST.ra), UNCHANGED),
            _ if self.0 & KEEPS_FP != 0 => rule(by_sp, at_cfa(-8), UNCHANGED),
            _ => rule(by_sp, at_cfa(-8), at_cfa(-16)),
        }
    }
}

pub type Part = (Form, i32);

pub const UNCHANGED: Part = (Form::new(place::UNCHANGED, 0), 0);

#[inline(always)]
pub const fn in_register(register: Register, offset: i32) -> Part {
    (Form::new(action::CFA_REGISTER, register), offset)
}

#[inline(always)]
const fn at_cfa(offset: i32) -> Part {
    (Form::new(place::AT_CFA, 0), offset)
}

#[inline(always)]
pub const fn at(register: Register, offset: i32) -> Part {
    (Form::new(place::AT_REGISTER, register), offset)
}

#[inline(always)]
pub const fn held_by(register: Register) -> Part {
    (Form::new(place::REGISTER, register), 0)
}

#[inline(always)]
pub const fn rule(cfa: Part, ra: Part, fp: Part) -> PackedRule {
    PackedRule {
        cfa: cfa.0,
        ra: ra.0,
        fp: fp.0,
        bx: Form::new(place::UNKNOWN, Source::Runtime as u8),
        cfa_offset: cfa.1,
        ra_offset: ra.1,
        fp_offset: fp.1,
        bx_offset: 0,
        cfa_addend: 0,
    }
}

/// The interpreter puts a method's locals between its record and its caller's frame, so it keeps
/// the caller's SP in a slot.
#[inline(always)]
pub const fn interpreted() -> PackedRule {
    rule((Form::new(action::CFA_LOADED, HOST.fp), -8), at(HOST.fp, 8), at(HOST.fp, 0))
}

#[inline(always)]
pub const fn stop(reason: Stop) -> PackedRule {
    rule((Form::new(action::STOP, 0), reason as i32), UNCHANGED, UNCHANGED)
}
