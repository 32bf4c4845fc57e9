//! What the kernel sends over the ring buffer.

use bytemuck::{Pod, Zeroable};

use crate::{
    address::ReturnAddress, arch::Registers, script::Subject, step::Cursor, stop::WalkState,
    time::Time,
};

pub const MAX_USER_FRAMES: usize = 16_384;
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
    /// A sample with a [`Section`](crate::script::Section) and its entries after the kernel's frames.
    pub const SCRIPTED_SAMPLE: u8 = 5;
    pub const EXCERPT: u8 = 6;
    /// See [`Fields`](crate::probe::Fields).
    pub const FIELDS: u8 = 7;
    /// A process in scope has started a program. It has nothing more.
    pub const EXECUTED: u8 = 8;
}

/// What caused a sample.
pub mod trigger {
    /// A perf event, such as the timer. The value is the period that the sample stands for.
    pub const COUNTER: u32 = 0;
    /// The thread leaves its CPU to wait, and the value is how many waits that stands for. Or it is
    /// waiting.
    pub const BLOCKED: u32 = 1;
    /// The thread leaves its CPU, or is off it, although it could run.
    pub const PREEMPTED: u32 = 2;
    /// A snapshot found the thread on a CPU, where its saved registers are stale.
    pub const RUNNING: u32 = 3;
    /// The thread ends the wait of the one whose id is the value.
    pub const WAKER: u32 = 4;
    /// The thread takes a signal that kills its process. The value is a [`Crash`](super::Crash).
    pub const CRASH: u32 = 5;
    /// Plus the probe's label. The value is the field that was asked for.
    pub const PROBE: u32 = 6;
}

/// A signal, and the address whose fault has caused it, in one word.
#[derive(Clone, Copy)]
pub struct Crash(pub u64);

impl Crash {
    const HAS_ADDRESS: u64 = 1 << 57;

    #[inline(always)]
    pub fn new(signal: u64, address: Option<u64>) -> Self {
        let address = address.filter(|address| *address < Self::HAS_ADDRESS);
        Self(signal << 58 | address.map_or(0, |address| address | Self::HAS_ADDRESS))
    }

    pub fn signal(self) -> i32 {
        (self.0 >> 58) as i32
    }

    pub fn address(self) -> Option<u64> {
        (self.0 & Self::HAS_ADDRESS != 0).then_some(self.0 % Self::HAS_ADDRESS)
    }
}

/// A thread that was sampled off its CPU is back on one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Resumed {
    pub kind: u64,
    pub origin: Origin,
    /// The time of the sample whose wait this ends.
    pub began: Time,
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
/// `copied` says what is to be copied.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadState {
    pub handover: Handover,
    pub header: SampleHeader,
    pub kernel_frames: [u64; MAX_KERNEL_FRAMES],
    pub script: Subject,
}

/// Followed by the kernel's frames, then the user's [`FrameWord`](crate::frame::FrameWord)s, each leaf first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SampleHeader {
    pub kind: u8,
    pub status: WalkState,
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
    pub link: ReturnAddress,
}

/// Tells one sample from all others, and so ties a copy of a stack to its sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Origin {
    pub time: Time,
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
    /// The starts and ends of the copy's two parts. A chunk in them that is missing could not be read.
    /// The second is the top of a tall stack, or of the one that a signal has interrupted.
    pub copied: [[u64; 2]; 2],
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

/// Followed by a copy of one of the spans that name a script function. It is sent once, ahead of
/// the first sample that has the function.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ExcerptHeader {
    pub kind: u32,
    pub pid: u32,
    /// See [`Entry::key`](crate::script::Entry::key).
    pub key: u64,
    pub address: u64,
}

/// The keys of some script functions whose excerpts have been sent.
pub type SentBucket = [u64; 4];
pub const SENT_BUCKETS: u32 = 1 << 14;

#[inline(always)]
pub const fn sent_bucket(key: u64) -> u32 {
    (key >> 32) as u32 % SENT_BUCKETS
}

/// What readers remember of threads is kept in so many slots.
pub const HINT_SLOTS: u32 = 4096;

/// The shapes of frames that userspace has worked out are kept in so many slots, each under the
/// rest of its site's key.
pub const SHAPE_SLOTS: u32 = 1 << 14;
pub const SHAPE_BITS: u64 = u32::MAX as u64;

#[inline(always)]
pub const fn shape_slot(key: u64) -> u32 {
    (key >> 1) as u32 % SHAPE_SLOTS
}
