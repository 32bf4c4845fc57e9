//! Goes through a thread's copy of a file's thread-local variables. A stripped file does not say
//! which is which, so a reader tries each, and knows the right one by what it points at.

use bytemuck::{Pod, Zeroable};

use super::memory::{Block, Memory};
use crate::opaque;

/// Variables so near the thread pointer are at the same distance in every thread.
const NEAR_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadLocals {
    /// A word that the dynamic linker fills in, or 0.
    pub slot: u64,
    pub offset: i64,
    /// One of the constants below.
    pub kind: u32,
    pub bytes: u32,
}

impl ThreadLocals {
    /// They are at the thread pointer, plus the offset and what the slot holds.
    pub const NEAR: u32 = 0;
    /// The slot has the file's index in the C library's table, whose address is at the offset from
    /// the thread pointer. Each value is the size of an entry.
    pub const BY_GLIBC: u32 = 16;
    pub const BY_MUSL: u32 = 8;

    pub fn biased(self, bias: u64) -> Self {
        Self { slot: if self.slot == 0 { 0 } else { self.slot.wrapping_add(bias) }, ..self }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Search {
    next: u64,
    end: u64,
    /// Not 0 if only the variable that was right last time is tried.
    pub hint: u64,
}

impl Search {
    #[inline(always)]
    pub fn start(
        &mut self,
        &ThreadLocals { slot, offset, kind, bytes }: &ThreadLocals,
        [thread_pointer, hint]: [u64; 2],
        block: &mut Block,
        memory: &mut impl Memory,
    ) {
        let (first, bytes) = if hint != 0 {
            (thread_pointer.wrapping_add(hint), 8)
        } else {
            let filled = if slot == 0 { 0 } else { block.word_or_0(memory, slot) };
            let near = thread_pointer.wrapping_add_signed(offset);
            if kind == ThreadLocals::NEAR {
                (near.wrapping_add(filled), bytes)
            } else {
                let table = block.word_or_0(memory, near);
                let entry = table.wrapping_add(filled.wrapping_mul(kind.into()));
                (block.word_or_0(memory, entry), bytes)
            }
        };
        *self = Self { next: first, end: first.wrapping_add(bytes.into()), hint };
    }

    /// The value of the next variable.
    #[inline(always)]
    pub fn next(&mut self, block: &mut Block, memory: &mut impl Memory) -> Option<u64> {
        let variable = opaque(self.next);
        (variable < self.end).then_some(())?;
        self.next += 8;
        Some(block.word_or_0(memory, variable))
    }

    /// The hint that leads straight to the last variable, or 0.
    #[inline(always)]
    pub fn hint_for_last(&self, thread_pointer: u64) -> u64 {
        let distance = self.next.wrapping_sub(8).wrapping_sub(thread_pointer);
        if distance.wrapping_add(NEAR_BYTES) < 2 * NEAR_BYTES { distance } else { 0 }
    }
}
