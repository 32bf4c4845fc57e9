//! The frames of generated code that no runtime describes.
//!
//! Userspace works them out from the instructions, and the kernel keeps them by their places.

use crate::{
    arch::{HOST, Machine},
    opaque,
    packed::{Form, PackedRule, action, place},
    rule::{Cfa, Place, Source, Step},
    script::mix,
    step::{Cursor, ThreadReader},
};

/// A frame's size, above how far from its end it has the caller's FP, above the same for the return
/// address. All count words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Outline(pub u32);

const SLOT_BITS: u32 = 10;
/// The slot of a value that is still in its register.
const UNSAVED: u32 = 0;
const LOST: u32 = (1 << SLOT_BITS) - 1;
/// No frame has this size, so it marks the outlines that have names.
const NO_SIZE: u32 = u32::MAX >> (2 * SLOT_BITS);

impl Outline {
    /// FP points at the frame's record, or nothing better is known.
    pub const LINKED: Self = Self(u32::MAX);
    /// In the place of a process's usual outline, if it has none.
    pub const VARIOUS: Self = Self(u32::MAX - 1);

    /// On x86_64, a frame that leaves FP alone.
    pub const fn unlinked(bytes: u32) -> Self {
        Self((bytes / 8) << (2 * SLOT_BITS) | 1)
    }

    pub const fn grown(self, words: u32) -> Self {
        Self(self.0.wrapping_add(words << (2 * SLOT_BITS)))
    }

    /// `None` unless the step goes by SP, and fits.
    pub fn of(step: Step) -> Option<Self> {
        let words = |bytes: i32, limit: u32| {
            u32::try_from(bytes / 8).ok().filter(|words| bytes % 8 == 0 && *words < limit)
        };
        let Cfa::Register(base, bytes) = step.cfa else { return None };
        let size = words(bytes, NO_SIZE).filter(|_| base == HOST.sp)?;
        let slot = |place| match place {
            Place::AtCfa(offset) => {
                words(offset.checked_neg()?, LOST).filter(|it| (1..=size).contains(it))
            }
            _ => None,
        };
        let is_in_register =
            HOST.machine == Machine::Aarch64 && step.ra == Place::Register(HOST.ra, 0);
        let ra = if is_in_register { UNSAVED } else { slot(step.ra)? };
        let fp = if step.fp == Place::Unchanged { UNSAVED } else { slot(step.fp).unwrap_or(LOST) };
        Some(Self((size << SLOT_BITS | fp) << SLOT_BITS | ra))
    }

    #[inline(always)]
    pub const fn bytes(self) -> u64 {
        8 * (self.0 >> (2 * SLOT_BITS)) as u64
    }

    /// A step by FP is checked afterwards, unless its source is the runtime.
    #[inline(always)]
    pub fn rule(self, source: Source) -> PackedRule {
        let (fp, ra) = (self.0 >> SLOT_BITS & LOST, self.0 & LOST);
        let kind = if self == Self::LINKED { action::FRAME_POINTER } else { action::CFA_REGISTER };
        let fp_kind = match fp {
            UNSAVED => place::UNCHANGED,
            LOST => place::UNKNOWN,
            _ => place::AT_CFA,
        };
        PackedRule {
            cfa: Form::new(kind, HOST.sp),
            ra: if ra == UNSAVED {
                Form::new(place::REGISTER, HOST.ra)
            } else {
                Form::new(place::AT_CFA, 0)
            },
            fp: Form::new(fp_kind, 0),
            bx: Form::new(place::UNKNOWN, source as u8),
            cfa_offset: self.bytes() as i32,
            ra_offset: -8 * ra as i32,
            fp_offset: -8 * fp as i32,
            bx_offset: 0,
            cfa_addend: 0,
        }
    }

    /// Where the cursor's frame returns to if it has this outline, or 0.
    #[inline(always)]
    pub fn return_address(self, cursor: &Cursor, thread: &mut impl ThreadReader) -> u64 {
        let address = match u64::from(self.0 & LOST) {
            _ if self == Self::LINKED => {
                let record = opaque(cursor.value_of(&HOST, HOST.fp, thread).unwrap_or(0));
                thread.read(record.wrapping_add(8))
            }
            0 => cursor.value_of(&HOST, HOST.ra, thread),
            slot => thread.read(cursor.sp.wrapping_add(self.bytes()).wrapping_sub(8 * slot)),
        };
        opaque(address.unwrap_or(0)) & !thread.signature_mask()
    }
}

/// The keys under which one process's outlines are kept.
#[derive(Clone, Copy)]
pub struct Keys(u64);

impl Keys {
    /// With a secret `seed`, no program can claim another's keys.
    #[inline(always)]
    pub const fn new(seed: u64, pid: u32, stamp: u64) -> Self {
        Self(mix(mix(seed, stamp), pid as u64))
    }

    /// That of its runtime's compiled code. Until it has one, all its generated code is walked by FP.
    #[inline(always)]
    pub const fn usual(self) -> u64 {
        self.0
    }

    /// Has the usual outline if code with that is called from here.
    #[inline(always)]
    pub const fn caller(self, return_address: u64) -> u64 {
        mix(self.0, return_address)
    }

    /// `code` are the 8 bytes at the PC, since other code may come to be there.
    #[inline(always)]
    pub const fn site(self, pc: u64, code: u64) -> u64 {
        mix(mix(!self.0, pc), code)
    }
}
