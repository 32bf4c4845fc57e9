//! Where one build of CRuby keeps what we read. What no version has moved is beside its use.

use bytemuck::{Pod, Zeroable};

use crate::script::{ThreadLocals, reading::Description};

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

impl Layout {
    #[inline(always)]
    pub fn of(description: &Description) -> &Self {
        bytemuck::must_cast_ref(&description.detail)
    }
}
