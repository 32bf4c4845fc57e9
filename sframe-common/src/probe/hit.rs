//! What the kernel holds of a hit while it reads and tests the fields.

use bytemuck::{Pod, Zeroable};

use super::{
    calls::{Block, Start},
    glob::Matching,
};
use crate::record::Origin;

pub const MAX_FIELDS: usize = 32;
/// Of one text, with its NUL. It is the longest path.
pub const TEXT_BYTES: usize = 4096;
/// No further text of a hit starts beyond this.
pub const TEXT_STARTS: usize = 2 * TEXT_BYTES;

/// Where a hit's copy of its context has what, in bytes. It starts with the registers, or with a
/// tracepoint's record.
pub mod context {
    pub const RECORD_BYTES: u16 = 1000;
    pub const RESULT: u16 = RECORD_BYTES;
    /// In nanoseconds.
    pub const DURATION: u16 = RESULT + 8;
    pub const ZERO: u16 = DURATION + 8;
    pub const BYTES: usize = 1024;
}

/// The value of a text's field.
pub mod text {
    pub const NULL: u64 = 0;
    pub const UNREADABLE: u64 = 1;
    /// Plus its start in [`Hit::texts`](super::Hit::texts).
    pub const READ: u64 = 2;
}

/// Followed by the texts, each with its NUL. It is the program's data: pass it on only to a user
/// who has asked for it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Fields {
    pub kind: u64,
    pub origin: Origin,
    pub values: [u64; MAX_FIELDS],
}

/// The state of a hit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Hit {
    /// The probe whose fields these are.
    pub number: u64,
    pub value: u64,
    /// Of the call that has ended. Its PC is 0 if there is none to go back to.
    pub start: Start,
    /// What a `realloc` has given back.
    pub released: Block,
    /// The filter's next test.
    pub test: u64,
    pub matching: Matching,
    /// With a word to spare, since any offset can be read from.
    pub context: [u64; context::BYTES / 8 + 1],
    pub text_bytes: u64,
    pub fields: Fields,
    /// Lies right after the fields, so that both are sent at once.
    pub texts: [u8; TEXT_STARTS + TEXT_BYTES],
}
