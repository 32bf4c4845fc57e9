//! The state of reading one thread's script frames.

use bytemuck::{Pod, Zeroable};

use super::{
    entry::{Entry, MAX_ENTRIES, Section, mix},
    memory::{Block, Window},
    recall::Recall,
    wanted::Wanted,
};
use crate::{
    arch::{HOST, Registers},
    opaque,
    stop::{Stop, WalkState},
};

/// The values of [`Description::reader`].
pub mod reader {
    pub const NONE: u32 = 0;
    pub const PYTHON: u32 = 1;
    pub const HOTSPOT: u32 = 2;
    pub const V8: u32 = 3;
    pub const RUBY: u32 = 4;
    pub const PHP: u32 = 5;

    /// Whether its interpreter has compiled code beside it, which shares the interpreter's frames.
    #[inline(always)]
    pub const fn is_hybrid(reader: u32) -> bool {
        reader == RUBY || reader == PHP
    }

    /// Whether its frames lie on the native stack, so that each entry goes with a frame of the walk.
    #[inline(always)]
    pub const fn is_jit(reader: u32) -> bool {
        reader == HOTSPOT || reader == V8
    }
}

/// How to read the runtime in one file, at the place where a process has that file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Description {
    /// One of [`reader`].
    pub reader: u32,
    /// The number of the file's table.
    pub table: u32,
    /// An address in the file's code.
    pub code: u64,
    /// The reader's own.
    pub detail: [u64; 12],
}

/// The thread whose frames are read.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Subject {
    pub description: Description,
    pub thread_pointer: u64,
    /// Not 0 if `thread_pointer` may be outdated, and the process has no other thread.
    pub is_alone: u64,
    /// Only if the reader [`is_hybrid`](reader::is_hybrid).
    pub registers: Registers,
}

impl Subject {
    #[inline(always)]
    pub fn pc(&self) -> u64 {
        self.registers[HOST.entry.word_of_pc() as usize]
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Reading {
    pub subject: Subject,
    /// See [`Section::process`].
    pub process: u64,
    /// What the reader left here for this thread last time, or 0. It must not be trusted.
    pub hint: u64,
    /// The number of entries so far. A reader may take some back.
    pub count: u64,
    /// The reader's own. Only the first word is reset, to 0.
    pub cursor: [u64; 24],
    pub blocks: [Block; 2],
    pub window: Window,
    /// The reader's own too.
    pub spare: [u64; 128],
    pub wanted: Wanted,
    pub memo: Memo,
    pub recall: Recall,
    /// A JIT compiler's reader's own. It is kept from one sample to the next.
    pub jit: [u64; 98],
}

const MEMO_SLOTS: usize = 128;

/// What this reading has learnt of functions. None can be freed while it has a frame.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Memo {
    /// Counts the readings.
    serial: u64,
    slots: [MemoSlot; MEMO_SLOTS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MemoSlot {
    identity: u64,
    serial: u64,
    facts: [u64; 2],
}

impl Memo {
    #[inline(always)]
    fn index(identity: u64) -> usize {
        opaque(mix(0, identity) >> 40) as usize % MEMO_SLOTS
    }

    #[inline(always)]
    pub fn get(&self, identity: u64) -> Option<[u64; 2]> {
        let slot = &self.slots[Self::index(identity)];
        (slot.identity == identity && slot.serial == self.serial).then_some(slot.facts)
    }

    #[inline(always)]
    pub fn put(&mut self, identity: u64, facts: [u64; 2]) {
        self.slots[Self::index(identity)] = MemoSlot { identity, serial: self.serial, facts };
    }
}

pub enum Outcome {
    Nothing,
    Found(Entry),
    End(WalkState),
}

impl Reading {
    #[inline(always)]
    pub fn begin(&mut self, hint: u64) {
        (self.hint, self.count, self.cursor[0]) = (hint, 0, 0);
        self.memo.serial += 1;
        self.window.clear();
    }

    /// Counts one more entry, and gives its index.
    #[inline(always)]
    pub fn next_index(&mut self) -> Result<usize, Stop> {
        let index = self.count as usize;
        if index >= MAX_ENTRIES {
            return Err(Stop::TooDeep);
        }
        self.count += 1;
        Ok(index)
    }

    #[inline(always)]
    pub fn section(&self, status: WalkState) -> Section {
        let Description { code, table, reader, .. } = self.subject.description;
        let words_a_frame = if reader::is_jit(reader) { 4 } else { 2 };
        Section { code, table, entries: self.count as u16, status, words_a_frame }
    }
}

impl Section {
    /// What [`Entry::key`] needs. With a secret `seed`, no program can claim another's keys.
    #[inline(always)]
    pub const fn process(seed: u64, pid: u32, stamp: u64, table: u32) -> u64 {
        mix(mix(seed, stamp), (pid as u64) << 32 | table as u64)
    }
}
