//! The state of a walk in the kernel.
//!
//! It lives in a map rather than on the BPF stack, which is too small, and whose contents the
//! verifier would track through every frame.

use bytemuck::{Pod, Zeroable};

use crate::{
    lottery::Lottery,
    mappings::Mapping,
    packed::PackedRule,
    probe::Hit,
    record::{ExcerptHeader, Handover, MAX_KERNEL_FRAMES, MAX_USER_FRAMES, SampleHeader},
    script::{EXCERPT_BYTES, MAX_ENTRIES, Reading},
    stop::WalkState,
};

/// Stacks are read in aligned windows, which never straddle a page.
pub const WINDOW_BYTES: u64 = 1024;
pub const CACHE_ENTRIES: usize = 512;
/// A user frame takes one. With a runtime it takes two or four, and each of a script's entries two.
pub const FRAME_SLOTS: usize = MAX_KERNEL_FRAMES + MAX_USER_FRAMES + SPARE_SLOTS;
/// No frame starts in these last ones, so a frame and its caller can be read together.
pub const SPARE_SLOTS: usize = 9;

const _: () = assert!(2 * MAX_ENTRIES < MAX_USER_FRAMES);

/// What every walk uses comes first, where it shares a page and BPF reaches it by short offsets.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Scratch {
    pub counters: Counters,
    /// Not 0 while a program has claimed this, unless it is a timer's own.
    pub claimed: u64,
    pub window_start: u64,
    /// The next free slot of `frames`.
    pub frame_count: u64,
    /// The slot at which the walk next looks at its depth and the clock.
    pub frame_limit: u64,
    /// The slot of the innermost user frame.
    pub leaf_slot: u32,
    /// 2 or 4 where a frame's SP is kept. With 1, the next frame overwrites it.
    pub slots_a_frame: u32,
    /// The sample's reader if that is a JIT compiler's, or else none.
    pub jit_reader: u32,
    /// Not 0 once the sample has a place in generated code that userspace must hurry to name.
    pub is_urgent: u32,
    /// The search for V8's frames beyond the walk: where it is, whether a record has led there, and
    /// the stack's top.
    pub unwalked: [u64; 3],
    /// Bytes sent since the ring buffer's level was last looked at.
    pub unchecked_bytes: u64,
    /// In a timer's own state: what runs on its CPU.
    pub turn: Turn,
    pub found: Found,
    pub window: Window,
    /// Holds the registers and the cursor throughout the walk.
    pub handover: Handover,
    pub header: SampleHeader,
    /// Lies right after the header, so that both are sent at once.
    pub frames: [u64; FRAME_SLOTS],
    pub cache: [CacheEntry; CACHE_ENTRIES],
    pub script: Script,
    pub hit: Hit,
    /// In a timer's own state.
    pub lottery: Lottery,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Script {
    pub reading: Reading,
    pub status: WalkState,
    /// How many more bytes of excerpts this sample may send.
    pub allowance: i64,
    /// The function whose excerpts are due. It is 0 without one, or once one has found no room.
    pub identity: u64,
    pub excerpt: ExcerptHeader,
    /// Lies right after its header, so that both are sent at once.
    pub excerpt_bytes: [u8; EXCERPT_BYTES],
}

/// A thread's time on a CPU. It is followed only where wall time is measured.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Turn {
    /// The time of its last sample in this turn, or else of the turn's start.
    pub since: u64,
    /// In the initial PID namespace.
    pub tid: u32,
    pub is_sampled: u32,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Window(pub [u64; WINDOW_BYTES as usize / 8]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Found {
    /// The last that no granule had.
    pub rule: PackedRule,
    /// That of the last frame, and its version. The next is most often in the same.
    pub mapping: Mapping,
    pub version: u64,
}

/// A rule that no granule has, under one version of a process's mappings.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct CacheEntry {
    pub address: u64,
    pub version: u32,
    pub rule: PackedRule,
}

/// What the kernel side counts, for userspace to add up over all CPUs.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Counters {
    /// Samples that did not fit in the ring buffer, or found no state free.
    pub lost: u64,
    /// New processes that did not fit in the process map.
    pub untracked_processes: u64,
    /// Calls and blocks that did not fit in their maps.
    pub untracked_calls: u64,
}
