//! Script frames, as a record holds them.

use bytemuck::{Pod, Zeroable};

use crate::{address::CodeAddress, stop::WalkState};

/// Of one stack, anchors included.
pub const MAX_ENTRIES: usize = 6144;

/// Heads a sample's entries, which go from the leaf to the root.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Section {
    /// These two are the description's, which may have been that of the program before an exec.
    pub code: u64,
    pub table: u32,
    pub entries: u16,
    pub status: WalkState,
    /// Each user frame is followed by its SP, and with 4 by an entry of its own.
    pub words_a_frame: u8,
}

/// A script frame, or an anchor: an address in the native frame that runs those since the last one.
/// Or the class that owns the functions of the frames that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    tagged_address: u64,
    /// Tells the functions apart that have had one address.
    pub guard: u32,
    /// Where in the function the frame is, in its runtime's terms.
    pub position: i32,
}

const ANCHOR: u64 = 1 << 63;

impl Entry {
    /// Goes with a native frame that runs no script function.
    pub const NONE: Self = Self::frame(0, 0, 0);
    /// Goes with one whose function cannot be told.
    pub const LOST: Self = Self::frame(1, 0, 0);

    /// `identity` is the address of what the runtime keeps of the function.
    #[inline(always)]
    pub const fn frame(identity: u64, guard: u32, position: i32) -> Self {
        Self { tagged_address: identity & !ANCHOR, guard, position }
    }

    #[inline(always)]
    pub const fn anchor(address: u64) -> Self {
        Self { tagged_address: address | ANCHOR, guard: 0, position: 0 }
    }

    #[inline(always)]
    pub const fn owner(address: u64) -> Self {
        Self { guard: 1, ..Self::anchor(address) }
    }

    #[inline(always)]
    pub const fn is_frame(self) -> bool {
        self.tagged_address & ANCHOR == 0
    }

    #[inline(always)]
    pub const fn is_anchor(self) -> bool {
        !self.is_frame() && self.guard == 0
    }

    #[inline(always)]
    pub const fn address(self) -> u64 {
        self.tagged_address & !ANCHOR
    }

    /// Stands for the frame's function among all processes. Never 0.
    #[inline(always)]
    pub const fn key(self, process: u64) -> u64 {
        mix(mix(process, self.tagged_address), self.guard as u64) | 1
    }

    /// The same for one place in a JIT compiler's code, where it may have inlined other functions.
    #[inline(always)]
    pub const fn site_key(self, process: u64, pc: CodeAddress) -> u64 {
        self.key(mix(process, pc.0) ^ self.position as u32 as u64)
    }
}

/// A hash that BPF can afford on each frame.
#[inline(always)]
pub const fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}
