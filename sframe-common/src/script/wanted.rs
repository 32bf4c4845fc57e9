//! The objects from which a new function is named. A reader lists the first, and finds more in each.

use bytemuck::{Pod, Zeroable};

use super::memory::{Block, Memory, Span};
use crate::opaque;

/// The most of one span that is copied to name a script function.
pub const EXCERPT_BYTES: usize = 16 << 10;
/// A function is named from at most so many [`Span`]s.
pub const MAX_SPANS: u32 = 32;
/// Longer names and paths are cut.
pub const MAX_TEXT_BYTES: u64 = 4096;
/// The kind of an object that leads to no other.
pub const BYTES: u32 = 0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Wanted {
    count: u64,
    objects: [Object; MAX_SPANS as usize],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Object {
    pub address: u64,
    bytes: u32,
    /// The reader's own.
    pub kind: u32,
}

impl Wanted {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Nothing comes of a null pointer or of no bytes.
    #[inline(always)]
    pub fn add(&mut self, kind: u32, address: u64, bytes: u64) {
        // With no branch, which would double the verifier's paths. The last slot takes what is refused.
        let (count, bytes) = (self.count, bytes as u32);
        self.objects[opaque(count) as usize % MAX_SPANS as usize] = Object { address, bytes, kind };
        let is_not_zero = |word: u64| opaque(word | word.wrapping_neg()) >> 63;
        let room = u64::from(MAX_SPANS - 1).wrapping_sub(count);
        self.count += is_not_zero(address) & is_not_zero(bytes.into()) & is_not_zero(room);
    }

    /// Past the last, an empty one. Unless it is just [`BYTES`], it is loaded into `block`.
    #[inline(always)]
    pub fn take(
        &mut self,
        index: u64,
        memory: &mut impl Memory,
        block: &mut Block,
    ) -> Option<Object> {
        if index >= self.count {
            return Some(Object { address: 0, bytes: 0, kind: BYTES });
        }
        let object = self.objects[opaque(index) as usize % self.objects.len()];
        let (address, bytes) = (object.address, u64::from(object.bytes));
        if object.kind != BYTES {
            return memory.load(address, bytes, block).then_some(object);
        }
        let piece = EXCERPT_BYTES as u64;
        self.add(BYTES, address.wrapping_add(piece), bytes.saturating_sub(piece));
        Some(object)
    }
}

impl Object {
    #[inline(always)]
    pub fn span(self) -> Span {
        Span { address: self.address, bytes: self.bytes.into() }
    }
}
