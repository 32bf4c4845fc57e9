//! Flattens a file's unwind tables into rows, a page of code at a time.
//!
//! Each format is a [`RuleSource`](source::RuleSource). SFrame is checked against `.eh_frame`, and each later source
//! fills what those before it leave out. What they all leave is worked out from the
//! instructions. Signal trampolines, arm64's lazy resolvers and the starts of processes and
//! threads are marked last.

mod augmentation;
mod code;
mod debug_frame;
mod dwarf;
mod eh_frame;
mod ends;
mod entries;
mod entry;
mod expression;
mod file;
mod go;
mod normal;
mod sframe;
mod source;
mod sources;
mod spans;
mod survey;
#[cfg(test)]
mod tests;
mod trampolines;

pub use self::spans::Row;
pub use self::{
    code::{CALL_BYTES, Call, Exit, call_ending, ends_stack, exit_from, look_ahead},
    survey::{Disagreement, Survey},
};
pub use self::{
    debug_frame::Elsewhere,
    ends::Ends,
    file::{Page, Tables},
};
