//! A process's memory, as readers see it.

use bytemuck::{Pod, Zeroable};

pub const BLOCK_BYTES: u64 = 256;

pub trait Memory {
    /// Copies at most [`BLOCK_BYTES`] to the start of `block`. False if any cannot be read.
    fn load(&mut self, address: u64, bytes: u64, block: &mut Block) -> bool;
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}
