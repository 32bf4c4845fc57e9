//! Where one build of CRuby keeps what we read. What no version has moved is beside its use.

use bytemuck::{Pod, Zeroable};

use crate::script::reading::Description;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub thread_locals: ThreadLocals,
    /// The variable that points at the array of all symbols' texts.
    pub symbols: u64,
    pub frame_bytes: u8,
    /// In a function's body: its table of lines, and after that the table's length and index.
    pub body_lines: u8,
    /// 1 if a string that has its text inline has its length among its flags.
    pub has_short_strings: u8,
    /// The bits of an array's flags that count its inline elements.
    pub array_length_mask: u8,
    /// These two are 0 in versions whose own backtraces name no classes.
    pub class_name: u8,
    pub class_attached: u8,
    /// 1 if compiled code makes a frame the innermost before it fills that in.
    pub publishes_early: u8,
    pub unused: [u8; 57],
}

/// How to find a thread's copy of the file's thread-local variables.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadLocals {
    /// A word that the dynamic linker fills in, or 0.
    pub slot: u64,
    pub offset: i64,
    /// One of [`thread_locals`].
    pub kind: u32,
    pub bytes: u32,
}

pub mod thread_locals {
    /// They are at the thread pointer, plus the offset and what the slot holds.
    pub const NEAR: u32 = 0;
    /// The slot has the file's index in the C library's table, whose address is at the offset from
    /// the thread pointer. Each value is the size of an entry.
    pub const BY_GLIBC: u32 = 16;
    pub const BY_MUSL: u32 = 8;
}

impl Layout {
    #[inline(always)]
    pub fn of(description: &Description) -> &Self {
        bytemuck::must_cast_ref(&description.detail)
    }
}
