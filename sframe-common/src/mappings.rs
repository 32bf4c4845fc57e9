//! A process's executable mappings, as the hash map holds them.

use bytemuck::{Pod, Zeroable};

use crate::{go, opaque, script::Description};

/// The kernel holds this many mappings of a process: those that its samples have needed.
pub const MAX_MAPPINGS: usize = 64;

/// A value of the process map. With a scope of PIDs, having one is what puts a process in scope.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    /// Names this set of mappings, and is never reused. A forked child shares its parent's.
    /// 0 for none.
    pub version: u64,
    /// Whose mappings these are. A process gets a new stamp at each exec, and so does a reused
    /// PID, so a late write by userspace cannot give one program another's mappings.
    pub stamp: u64,
    /// A launched command has this stamp until its exec, and is not sampled under it.
    pub launch_stamp: u64,
    pub count: u64,
    /// It holds under any stamp, since it must be there before the first sample tells us the stamp.
    /// Userspace ignores what is read with one that an exec has outdated.
    pub runtime: Description,
    pub go: go::Layout,
    /// Sorted by address.
    pub mappings: [Mapping; MAX_MAPPINGS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Mapping {
    pub start: u64,
    /// Run-time address minus the file's own.
    pub bias: u64,
    pub length: u32,
    /// A table's number, [`FRAME_POINTER_TABLE`], or the code of a stop that applies throughout.
    pub table: u32,
}

/// Stands for code that is in no file.
pub const FRAME_POINTER_TABLE: u32 = 256;
/// The lowest number of a real table.
pub const FIRST_TABLE: u32 = 257;

impl Process {
    #[inline(always)]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let at = |index: u64| &self.mappings[opaque(index) as usize % MAX_MAPPINGS];
        let mut index = 0;
        let mut candidates = self.count;
        for _ in 0..MAX_MAPPINGS.ilog2() {
            let half = candidates / 2;
            index += half & all_ones_if_at_most(at(index + half).start, address);
            candidates -= half;
        }
        let mapping = at(index);
        mapping.contains(address).then_some(mapping)
    }
}

impl Mapping {
    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length.into()
    }
}

/// Compares numbers below 2^63 without a branch. A search loop that branches makes the verifier
/// follow every path through it.
#[inline(always)]
pub(crate) fn all_ones_if_at_most(left: u64, right: u64) -> u64 {
    (opaque(left.wrapping_sub(right).wrapping_sub(1)) as i64 >> 63) as u64
}
