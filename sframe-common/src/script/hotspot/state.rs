//! What the reader knows of the JVM, and of the frame at hand.

use bytemuck::{Pod, Zeroable};

use super::layout::{Header, Layout};
use crate::{
    packed::PackedRule,
    script::{entry::Entry, reading::Reading, recall::Recall},
};

pub const MAX_HEAPS: usize = 3;

/// What a blob of code is for. An entry's position has it, unless the blob is a method's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Kind(pub u64);

impl Kind {
    pub const METHOD: Self = Self(1);
    pub const INTERPRETER: Self = Self(2);
    /// It picks a call's target, and leaves the stack alone.
    pub const DISPATCH: Self = Self(3);
    /// It moves arguments between interpreted and compiled code.
    pub const ADAPTER: Self = Self(4);
    /// It thaws a virtual thread's frames.
    pub const CONTINUATION: Self = Self(5);
    pub const STUB: Self = Self(6);
}

/// Marks the identity of compiled code that is not at a call of Java code or of the JVM,
pub const INNERMOST: u64 = 1 << 61;
/// and that is at no call at all.
pub const INTERRUPTED: u64 = 1 << 60;

pub const fn unmarked(entry: Entry) -> Entry {
    Entry::frame(entry.address() & !(INNERMOST | INTERRUPTED), entry.guard, entry.position)
}

/// Whether it is the entry of code that is no method's. Such code is never replaced.
pub const fn is_stub(entry: Entry) -> bool {
    entry.position < 0
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Heap {
    pub start: u64,
    pub bytes: u64,
    /// For each segment, how many to go back towards the start of its block.
    pub map: u64,
    pub shift: u64,
}

/// What a look at a frame gives.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Found {
    pub entry: Entry,
    pub rule: PackedRule,
    unused: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Jvm {
    /// Whose the heaps and the interpreter are. They never move.
    pub process: u64,
    pub heaps: [Heap; MAX_HEAPS],
    pub interpreter: [u64; 2],
    /// Counts collections, from 1. It is 0 until this sample has needed it.
    pub epoch: u64,
    /// The depth just past the last frame of Java code.
    pub past_java: u64,
    pub blob: u64,
    pub kind: Kind,
    /// The bytecode of the method that was last looked up, its length, and its fingerprint.
    pub bytecode: u64,
    pub bytecode_bytes: u32,
    pub fingerprint: u32,
    pub found: Found,
    pub header: Header,
    /// For single words, and for the instructions around a PC.
    pub spare: [u64; 8],
}

impl Jvm {
    #[inline(always)]
    pub fn has_code_at(&self, address: u64) -> bool {
        self.heaps.iter().any(|heap| address.wrapping_sub(heap.start) < heap.bytes)
    }

    #[inline(always)]
    pub fn interprets_at(&self, address: u64) -> bool {
        address.wrapping_sub(self.interpreter[0]) < self.interpreter[1]
    }
}

#[inline(always)]
pub fn parts(reading: &mut Reading) -> (&Layout, &mut Jvm, &mut Recall) {
    let layout = bytemuck::must_cast_ref(&reading.subject.description.detail);
    (layout, bytemuck::must_cast_mut(&mut reading.jit), &mut reading.recall)
}

#[inline(always)]
pub fn found(reading: &mut Reading) -> &mut Found {
    &mut parts(reading).1.found
}
