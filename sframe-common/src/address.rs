//! The two kinds of run-time address on a stack. They differ by one byte, which can be the
//! difference between two lines, two rules or two functions.

use bytemuck::{Pod, Zeroable};

/// Inside the instruction that a frame is running: the one that was sampled, or a call. Mappings,
/// rules and names are looked up by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeAddress(pub u64);

/// Just past a call, and so perhaps past its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct ReturnAddress(pub u64);

impl CodeAddress {
    /// As the file that was loaded with this bias numbers it.
    #[inline(always)]
    pub const fn in_file(self, bias: u64) -> u64 {
        self.0.wrapping_sub(bias)
    }
}

impl ReturnAddress {
    #[inline(always)]
    pub const fn call(self) -> CodeAddress {
        CodeAddress(self.0.wrapping_sub(1))
    }
}
