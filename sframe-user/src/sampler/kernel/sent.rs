//! The kernel's set of the script functions whose excerpts it has sent.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
        let (memory, ways) = (&self.buckets.memory, size_of::<SentBucket>() / 8);
        // SAFETY: the mapping is aligned and lives as long as `self`, and we use only atomics on it.
        let words: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), memory.len() / 8) };
        for word in words.iter().skip(sent_bucket(key) as usize * ways).take(ways) {
            let _another = word.compare_exchange(key, 0, Relaxed, Relaxed);
        }
    }
}
