//! Hands stacks to the sink and counts them. A wait is held back until its length is known.

use std::time::Duration;

use foldhash::HashMap;

use super::{OwnedSample, Sample, Stats, Trigger, stats::FrameCounts};

/// Bounds the ends of waits that are kept for a start that may yet come.
const MAX_EARLY_ENDS: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
pub struct Policy {
    /// If set, each wait that lasts at least this long becomes a sample, with its length in
    /// nanoseconds as its value. Otherwise a thread that is off its CPU is passed on at once.
    pub min_wait: Option<Duration>,
    /// No more samples than this are passed on.
    pub limit: Option<u64>,
    /// Whether a thread that a snapshot finds preempted counts as waiting.
    pub counts_preemption: bool,
}

/// How a stack was walked.
#[derive(Default)]
pub struct Effort {
    pub frames: FrameCounts,
    pub kernel_frames: u64,
}

pub struct Delivery<Sink> {
    pub stats: Stats,
    sink: Sink,
    policy: Policy,
    waiting: HashMap<u32, (OwnedSample, Effort)>,
    /// A snapshot's samples come late, perhaps after their waits have ended.
    early_ends: HashMap<u32, u64>,
}

impl<Sink: FnMut(&Sample)> Delivery<Sink> {
    pub fn new(policy: Policy, sink: Sink) -> Self {
        Self {
            stats: Stats::default(),
            sink,
            policy,
            waiting: HashMap::default(),
            early_ends: HashMap::default(),
        }
    }

    pub fn accept(&mut self, sample: &Sample, effort: Effort) {
        match (sample.trigger, self.policy.min_wait) {
            (Trigger::Running, Some(_)) => {}
            (Trigger::Preempted, Some(_)) if !self.policy.counts_preemption => {}
            (Trigger::Blocked | Trigger::Preempted, Some(_)) => {
                self.begin_wait(sample.to_owned(), effort)
            }
            _ => self.pass_on(sample, &effort),
        }
    }

    fn begin_wait(&mut self, sample: OwnedSample, effort: Effort) {
        let tid = sample.tid;
        match self.early_ends.remove(&tid) {
            Some(end) if end >= sample.time => self.close(sample, &effort, end),
            // A snapshot has found a wait that we saw begin.
            _ if sample.is_snapshot && self.waiting.contains_key(&tid) => {}
            // If there is an earlier wait, its end was lost.
            _ => self.stats.lost += u64::from(self.waiting.insert(tid, (sample, effort)).is_some()),
        }
    }

    pub fn end_wait(&mut self, tid: u32, time: u64) {
        if let Some((sample, effort)) = self.waiting.remove(&tid) {
            self.close(sample, &effort, time);
        } else if self.early_ends.len() < MAX_EARLY_ENDS {
            self.early_ends.entry(tid).or_insert(time);
        }
    }

    /// Ends the waits that outlast the run.
    pub fn end_all_waits(&mut self, time: u64) {
        for (sample, effort) in std::mem::take(&mut self.waiting).into_values() {
            self.close(sample, &effort, time);
        }
    }

    fn close(&mut self, mut sample: OwnedSample, effort: &Effort, end: u64) {
        let length = Duration::from_nanos(end.saturating_sub(sample.time));
        if Some(length) >= self.policy.min_wait {
            sample.value = length.as_nanos() as i64;
            sample.borrowed(|sample| self.pass_on(sample, effort));
        }
    }

    fn pass_on(&mut self, sample: &Sample, effort: &Effort) {
        if self.policy.limit.is_none_or(|limit| self.stats.samples < limit) {
            self.stats.count_sample(sample, effort);
            (self.sink)(sample);
        }
    }
}
