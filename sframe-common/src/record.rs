//! What the kernel sends over the ring buffer.

use bytemuck::{Pod, Zeroable};

use crate::{
    arch::Registers,
    rule::Source,
    step::Cursor,
    stop::{Status, Stop},
};

pub const MAX_USER_FRAMES: usize = 1024;
pub const MAX_KERNEL_FRAMES: usize = 127;
/// The most of a stack that is copied for userspace to finish.
pub const MAX_COPY_BYTES: u64 = 256 << 10;
/// Small, because a hot probe can copy a shallow stack thousands of times before its tables are in.
pub const CHUNK_BYTES: usize = 1024;

/// The first byte of every record.
pub mod kind {
    pub const SAMPLE: u8 = 1;
    pub const HANDOVER: u8 = 2;
    pub const CHUNK: u8 = 3;
    pub const RESUMED: u8 = 4;
}

/// What caused a sample.
pub mod trigger {
    /// A perf event, such as the timer. The value is the period that the sample stands for.
    pub const COUNTER: u32 = 0;
    /// The thread leaves its CPU to wait, or is waiting.
    pub const BLOCKED: u32 = 1;
    /// The thread leaves its CPU, or is off it, although it could run.
    pub const PREEMPTED: u32 = 2;
    /// A snapshot found the thread on a CPU, where its saved registers are stale.
    pub const RUNNING: u32 = 3;
    /// Plus the probe's number. The value is the argument that was asked for.
    pub const PROBE: u32 = 4;
}

/// A thread that was sampled off its CPU is back on one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Resumed {
    pub kind: u64,
    pub origin: Origin,
    /// The time of the sample whose wait this ends.
    pub began: u64,
}

/// A thread that was sampled off its CPU, while it waits.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Waiting {
    /// That of its sample.
    pub origin: Origin,
    /// The nanoseconds for which it had run by then.
    pub runtime: u64,
}

/// What the task iterator tells of a thread. The header's value counts its context switches, and
/// `copy_end` is its stack's top.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadState {
    pub handover: Handover,
    pub header: SampleHeader,
    pub kernel_frames: [u64; MAX_KERNEL_FRAMES],
}

/// Followed by the kernel's frames, then the user's [`FrameWord`]s, each leaf first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SampleHeader {
    pub kind: u8,
    pub status: Status,
    pub kernel_frames: u16,
    /// One of [`trigger`].
    pub trigger: u32,
    pub origin: Origin,
    /// See [`Process::version`](crate::mappings::Process::version).
    pub version: u64,
    /// See [`Process::stamp`](crate::mappings::Process::stamp).
    pub stamp: u64,
    /// 0 if unknown.
    pub cgroup: u64,
    pub value: u64,
    pub comm: [u8; 16],
    /// Where a call leaves its return address: the top of the stack, or the link register. Set only
    /// if the leaf may be in generated code. It is the program's data, and is never passed on.
    pub link: u64,
}

/// Tells one sample from all others, and so ties a copy of a stack to its sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Origin {
    /// Nanoseconds on `CLOCK_MONOTONIC`.
    pub time: u64,
    /// As the profiler's PID namespace numbers them.
    pub pid: u32,
    pub tid: u32,
}

/// Where the kernel left off. It follows the [`Chunk`]s and precedes the sample.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Handover {
    /// A whole word, so that no byte of the record is padding.
    pub kind: u64,
    pub origin: Origin,
    pub cursor: Cursor,
    pub registers: Registers,
    /// The 8 bytes at the cursor's PC, or 0.
    pub code: u64,
    /// The end of the copy. A chunk below it that is missing could not be read.
    pub copy_end: u64,
    /// The start and the end of the middle part that was left out of a tall stack, or zeros.
    pub skipped: [u64; 2],
}

/// One piece of a stack. It can hold secrets: never log, store or export it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Chunk {
    pub kind: u64,
    pub origin: Origin,
    pub address: u64,
    pub bytes: [u8; CHUNK_BYTES],
}

/// A user frame: an address inside its instruction, under the source of its rule or a [`Guess`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct FrameWord(u64);

impl FrameWord {
    const ADDRESS_BITS: u32 = 56;
    /// The tags of guesses of no bytes. Those of sources come before them.
    const FIRST_INTERRUPTED: u8 = 8;
    const FIRST_CALLING: u8 = 128;

    #[inline(always)]
    pub const fn new(address: u64, source_code: u8) -> Self {
        Self(address | (source_code as u64) << Self::ADDRESS_BITS)
    }

    /// Refuses what cannot be the address of user code.
    #[inline(always)]
    pub(crate) const fn check(address: u64) -> Result<(), Stop> {
        if address.wrapping_sub(1) >> Self::ADDRESS_BITS == 0 {
            Ok(())
        } else {
            Err(Stop::BadReturnAddress)
        }
    }

    #[inline(always)]
    pub const fn address(self) -> u64 {
        self.0 & ((1 << Self::ADDRESS_BITS) - 1)
    }

    /// The same frame, after a frame pointer step that has moved SP by `bytes`.
    #[inline(always)]
    pub fn guessed(self, bytes: u64, was_interrupted: bool) -> Self {
        let first = if was_interrupted { Self::FIRST_INTERRUPTED } else { Self::FIRST_CALLING };
        Self::new(self.address(), first + (bytes.min(Guess::MAX_BYTES) / 8) as u8)
    }

    pub fn guess(self) -> Option<Guess> {
        let is_interrupted = self.tag() < Self::FIRST_CALLING;
        let first = if is_interrupted { Self::FIRST_INTERRUPTED } else { Self::FIRST_CALLING };
        Some(Guess { bytes: u64::from(self.tag().checked_sub(first)?) * 8, is_interrupted })
    }

    #[inline(always)]
    pub const fn source_code(self) -> u8 {
        if self.tag() < Self::FIRST_INTERRUPTED { self.tag() } else { Source::FramePointer as u8 }
    }

    #[inline(always)]
    const fn tag(self) -> u8 {
        (self.0 >> Self::ADDRESS_BITS) as u8
    }
}

/// A step by frame pointer, which userspace checks against the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guess {
    /// From the frame's SP to just past the return address that was taken, up to `MAX_BYTES`.
    pub bytes: u64,
    pub is_interrupted: bool,
}

impl Guess {
    pub const MAX_BYTES: u64 = 119 * 8;
}
