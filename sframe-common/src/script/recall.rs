//! What readers remember from one sample to the next.

use bytemuck::{Pod, Zeroable};

use crate::opaque;

const SLOTS: usize = 1024;

/// A key must be a hash that takes in the process, and whatever else the facts depend on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Recall([[u64; 3]; SLOTS]);

impl Recall {
    #[inline(always)]
    fn index(key: u64) -> usize {
        opaque(key >> 40) as usize % SLOTS
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<[u64; 2]> {
        let slot = &self.0[Self::index(key)];
        (slot[0] == key).then(|| [slot[1], slot[2]])
    }

    #[inline(always)]
    pub fn put(&mut self, key: u64, [first, second]: [u64; 2]) {
        self.0[Self::index(key)] = [key, first, second];
    }

    #[inline(always)]
    pub fn forget(&mut self, key: u64) {
        self.0[Self::index(key)][0] = 0;
    }
}
