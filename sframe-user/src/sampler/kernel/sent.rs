//! What the kernel remembers of script functions and their code.

use std::sync::atomic::Ordering::Relaxed;

use sframe_common::{
    outline::Keys,
    record::{SHAPE_BITS, SampleHeader, SentBucket, sent_bucket, shape_slot},
    script::Section,
};

use super::maps::MappedArray;

pub struct SentFunctions {
    pub(super) buckets: MappedArray,
    pub(super) seed: u64,
}

/// The frames of generated code that the kernel cannot tell by itself: HotSpot's shapes, and outlines.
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

impl SentFunctions {
    /// See [`Entry::key`](sframe_common::script::Entry::key).
    pub fn process(&self, header: &SampleHeader, table: u32) -> u64 {
        Section::process(self.seed, header.origin.pid, header.stamp, table)
    }

    /// Has a function sent again when it is next sampled.
    pub fn erase(&self, key: u64) {
        let (words, ways) = (self.buckets.words(), size_of::<SentBucket>() / 8);
        for word in words.iter().skip(sent_bucket(key) as usize * ways).take(ways) {
            let _another = word.compare_exchange(key, 0, Relaxed, Relaxed);
        }
    }
}
