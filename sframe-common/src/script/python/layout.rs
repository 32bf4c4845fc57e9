//! Where one build of CPython keeps what we read.

use bytemuck::{Pod, Zeroable};

use crate::script::{
    memory::{Block, Memory},
    reading::Description,
};

/// Offsets in CPython's structures. Where a comment says "if", the field is 0 in other versions.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub runtime: Global,
    pub code_type: Global,
    pub runtime_interpreters: u32,
    pub interpreter_next: u32,
    pub interpreter_threads: u32,

    pub thread_bytes: u8,
    pub thread_next: u8,
    pub thread_interpreter: u8,
    pub thread_id: u8,
    /// The innermost frame, or the innermost run if there are any.
    pub thread_frame: u8,

    /// If each call of the interpreter keeps a record of its run of frames on the C stack.
    pub run_bytes: u8,
    pub run_frame: u8,
    pub run_previous: u8,

    pub frame_bytes: u8,
    pub frame_previous: u8,
    pub frame_code: u8,
    pub frame_position: u8,
    /// If frames have owners.
    pub frame_owner: u8,
    /// 1 if every run ends on a frame that the C stack owns.
    pub has_shims: u8,
    /// If threads run their own copies of bytecode: the copy's index, and the code's list of them.
    pub frame_copy: u8,
    pub code_copies: u8,

    pub code_bytes: u8,
    pub code_name: u8,
    pub code_file: u8,
    pub code_lines: u8,
    pub code_first_line: u8,
    /// If a frame's position is a pointer into the code object.
    pub code_bytecode: u8,
    pub code_first_traceable: u8,
    /// If code objects are numbered.
    pub code_version: u8,

    pub object_type: u8,
    pub object_length: u8,
    pub bytes_data: u8,
    pub text_state: u8,
    pub text_ascii_data: u8,
    pub text_wide_data: u8,
    pub text_width_bit: u8,
    pub text_compact_bit: u8,
    pub text_ascii_bit: u8,
    pub unused: [u8; 19],
}

/// A variable. A program that embeds `libpython` can have its own copy of one, and then only the
/// library's table of addresses leads to the one that is in use.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Global {
    pub address: u64,
    pub is_indirect: u64,
}

impl Global {
    #[inline(always)]
    pub fn find(&self, memory: &mut impl Memory, block: &mut Block) -> Option<u64> {
        if self.is_indirect == 0 {
            Some(self.address)
        } else {
            block.read_word(memory, self.address)
        }
    }
}

impl Layout {
    #[inline(always)]
    pub fn of(description: &Description) -> &Self {
        bytemuck::must_cast_ref(&description.detail)
    }
}
