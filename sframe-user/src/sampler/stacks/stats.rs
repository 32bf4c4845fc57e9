//! What a run has counted.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use sframe_common::{rule::Source, stop::Stop};

use super::Sample;

/// `--stats` writes this. Fields may be added, but never renamed or removed.
#[derive(Clone, Default, Serialize)]
pub struct Stats {
    pub samples: u64,
    pub complete: u64,
    /// Not among `samples`.
    pub lost: u64,
    pub finished_in_userspace: u64,
    pub frames: FrameCounts,
    pub kernel_frames: u64,
    /// Not among `frames`.
    pub script_frames: u64,
    pub stops: BTreeMap<&'static str, u64>,
    pub table_rows: u64,
    pub table_bytes: u64,
    pub map_bytes: u64,
    pub evicted_pages: u64,
    /// Functions whose SFrame rows `.eh_frame` overruled.
    pub sframe_disagreements: u64,
    /// How often process events were lost, and all mappings checked.
    pub resynchronisations: u64,
    /// New processes that the kernel's process map had no room for.
    pub untracked_processes: u64,
    /// Calls and blocks that the kernel's tables had no room for.
    pub untracked_calls: u64,
}

impl Stats {
    pub(super) fn count_sample(&mut self, sample: &Sample, stop: Option<Stop>, effort: &Effort) {
        self.frames.0.iter_mut().zip(effort.frames.0).for_each(|(total, more)| *total += more);
        self.kernel_frames += effort.kernel_frames;
        self.script_frames += effort.script_frames;
        self.finished_in_userspace += u64::from(sample.finished_in_userspace);
        self.samples += 1;
        match stop {
            None => self.complete += 1,
            Some(stop) => *self.stops.entry(stop.name()).or_default() += 1,
        }
    }
}

/// User frames, by the source of their rules.
#[derive(Clone, Default)]
pub struct FrameCounts([u64; Source::ALL.len()]);

impl FrameCounts {
    pub(super) fn count(&mut self, source: Source) {
        self.0[source as usize] += 1;
    }

    pub fn from(&self, source: Source) -> u64 {
        self.0[source as usize]
    }
}

impl Serialize for FrameCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Source::ALL.map(|source| (source.name(), self.from(source))))
    }
}

/// How a stack was walked.
#[derive(Default)]
pub struct Effort {
    pub frames: FrameCounts,
    pub kernel_frames: u64,
    pub script_frames: u64,
}
