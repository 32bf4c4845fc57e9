//! What the kernel is told of the frames of generated code.

use std::sync::atomic::Ordering::Relaxed;

use sframe_common::{
    outline::Keys,
    record::{SHAPE_BITS, SampleHeader, shape_slot},
};

use super::maps::MappedArray;

/// HotSpot's shapes, and the outlines of other code.
pub struct Shapes {
    pub(super) slots: MappedArray,
    pub(super) seed: u64,
}

impl Shapes {
    pub fn keys(&self, header: &SampleHeader) -> Keys {
        Keys::new(self.seed, header.origin.pid, header.stamp)
    }

    pub fn put(&self, key: u64, shape: u32) {
        let slot = self.slots.words().get(shape_slot(key) as usize);
        slot.inspect(|slot| slot.store(key & !SHAPE_BITS | u64::from(shape), Relaxed));
    }

    pub fn get(&self, key: u64) -> Option<u32> {
        let slot = self.slots.words().get(shape_slot(key) as usize)?.load(Relaxed);
        ((slot ^ key) & !SHAPE_BITS == 0).then_some(slot as u32)
    }
}
