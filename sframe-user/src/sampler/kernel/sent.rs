//! What the kernel remembers of script functions.

use std::sync::atomic::Ordering::Relaxed;

use sframe_common::{
    record::{SampleHeader, SentBucket, sent_bucket},
    script::Section,
};

use super::maps::MappedArray;

pub struct SentFunctions {
    pub(super) buckets: MappedArray,
    pub(super) seed: u64,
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
