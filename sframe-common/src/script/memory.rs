//! A process's memory, as readers see it.

use bytemuck::{Pod, Zeroable};

use super::entry::mix;
use crate::opaque;

pub const BLOCK_BYTES: u64 = 256;
const HASHED_BYTES: u64 = 128;

pub trait Memory {
    /// Copies at most as many bytes as fit. False if any cannot be read. `N` is a power of two.
    fn copy<const N: usize>(&mut self, address: u64, bytes: u64, into: &mut [u64; N]) -> bool;

    #[inline(always)]
    fn load(&mut self, address: u64, bytes: u64, block: &mut Block) -> bool {
        self.copy(address, bytes, &mut block.0)
    }
}

/// The start of an object. A read costs far more than its bytes, so fields are fetched together.
/// Offsets are bytes, which the verifier knows to lie inside.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Block(pub [u64; BLOCK_BYTES as usize / 8]);

impl Block {
    #[inline(always)]
    pub fn word(&self, offset: u8) -> u64 {
        self.0[usize::from(offset / 8)]
    }

    /// An aligned field of up to 4 bytes, in the low bits.
    #[inline(always)]
    pub fn field(&self, offset: u8) -> u32 {
        (self.word(offset) >> (offset % 8 * 8)) as u32
    }

    #[inline(always)]
    pub fn read_word(&mut self, memory: &mut impl Memory, address: u64) -> Option<u64> {
        memory.load(address, 8, self).then_some(self.0[0])
    }

    /// 0 if it cannot be read, so that the verifier has one path to follow.
    #[inline(always)]
    pub fn word_or_0(&mut self, memory: &mut impl Memory, address: u64) -> u64 {
        opaque(self.read_word(memory, address).unwrap_or(0))
    }

    /// Of a text's length and its end, where paths differ. Odd, or 0 if it cannot be read.
    #[inline(always)]
    pub fn hash_text(&mut self, memory: &mut impl Memory, text: Span) -> u64 {
        let taken = text.bytes.min(HASHED_BYTES);
        self.0[opaque(taken / 8) as usize % self.0.len()] = 0;
        let start = text.address.wrapping_add(text.bytes - taken);
        if taken != 0 && !memory.load(start, taken, self) {
            return 0;
        }
        let (mut hash, mut offset) = (text.bytes, 0);
        for _ in 0..HASHED_BYTES / 8 {
            if offset >= taken {
                break;
            }
            hash = mix(hash, self.word(opaque(offset) as u8));
            offset = opaque(offset + 8);
        }
        hash | 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}

const WINDOW_WORDS: usize = 128;
const WINDOW_BYTES: u64 = 8 * WINDOW_WORDS as u64;
pub const PAGE_BYTES: u64 = 4096;

/// Reads frames that an interpreter has stacked upward, several at once where they lie together.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    /// What the first half of `words` holds. The second is for a frame that lies alone.
    start: u64,
    end: u64,
    /// The frame at hand, as an index of `words`.
    first: u64,
    words: [[u64; WINDOW_WORDS]; 2],
}

impl Window {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.end = 0;
    }

    /// Turns to the frame at `address`, whose callee is at `callee`. False if it cannot be read.
    #[inline(always)]
    pub fn open(&mut self, memory: &mut impl Memory, address: u64, bytes: u8, callee: u64) -> bool {
        let (address, bytes) = (address & !7, u64::from(bytes));
        let end = address.saturating_add(bytes);
        if address < self.start || end > self.end {
            if callee.wrapping_sub(address) > WINDOW_BYTES / 2 {
                self.first = WINDOW_WORDS as u64;
                return memory.copy(address, bytes, &mut self.words[1]);
            }
            // The page before may not be there.
            self.start = end.saturating_sub(WINDOW_BYTES).max(address - address % PAGE_BYTES);
            self.end = 0;
            if !memory.copy(self.start, end - self.start, &mut self.words[0]) {
                return false;
            }
            self.end = end;
        }
        self.first = (address - self.start) / 8;
        true
    }

    #[inline(always)]
    pub fn word(&self, offset: u8) -> u64 {
        let index = opaque(self.first.wrapping_add(u64::from(offset / 8))) as usize;
        self.words.as_flattened()[index % (2 * WINDOW_WORDS)]
    }

    /// An aligned field of up to 4 bytes, in the low bits.
    #[inline(always)]
    pub fn field(&self, offset: u8) -> u32 {
        (self.word(offset) >> (offset % 8 * 8)) as u32
    }
}
