//! Hands stacks to the sink and counts them. A wait is held back until its length is known.

mod wakers;

use std::time::Duration;

use foldhash::HashMap;
use sframe_common::{
    record::{Origin, Resumed},
    stop::Stop,
    time::Time,
};

pub use self::wakers::WOKEN_BY;
use self::wakers::Wakers;
use super::{OwnedSample, Sample, Sink, Stats, Taken, Trigger, stats::Effort};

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

pub struct Delivery<S> {
    pub stats: Stats,
    pub sink: S,
    policy: Policy,
    waiting: HashMap<u32, (OwnedSample, Effort)>,
    /// A snapshot's samples come late, perhaps after their waits have ended.
    early_ends: HashMap<u32, Resumed>,
    wakers: Wakers,
}

impl<S: Sink> Delivery<S> {
    pub fn new(policy: Policy, sink: S) -> Self {
        Self {
            stats: Stats::default(),
            sink,
            policy,
            waiting: HashMap::default(),
            early_ends: HashMap::default(),
            wakers: Wakers::default(),
        }
    }

    pub fn accept(&mut self, sample: &Sample, effort: Effort) {
        match (sample.trigger, self.policy.min_wait) {
            (Trigger::Crash, _) => self.sink.take_crash(sample),
            (Trigger::Waker, _) => {
                if let Some((waiter, _)) = self.waiting.get_mut(&(sample.value as u32)) {
                    self.wakers.join(waiter, sample);
                }
            }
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
            Some(end) if (end.began..=end.origin.time).contains(&sample.time) => {
                self.close(sample, &effort, end.origin.time);
            }
            // A snapshot has found a wait that we saw begin.
            _ if sample.is_snapshot && self.waiting.contains_key(&tid) => {}
            _ => {
                if let Some((earlier, _)) = self.waiting.insert(tid, (sample, effort)) {
                    self.lose(&earlier);
                }
            }
        }
    }

    pub fn end_wait(&mut self, end: Resumed) {
        match self.waiting.remove(&end.origin.tid) {
            Some((sample, effort)) if end.began <= sample.time => {
                self.close(sample, &effort, end.origin.time);
            }
            // This is the end of a later wait, whose sample was lost too.
            Some((earlier, _)) => self.lose(&earlier),
            None if self.early_ends.len() < MAX_EARLY_ENDS => {
                self.early_ends.entry(end.origin.tid).or_insert(end);
            }
            None => {}
        }
    }

    /// Ends the waits that outlast the run. `going_on` are the kernel's: any other has ended unheard.
    pub fn end_all_waits(&mut self, time: Time, going_on: &[Origin]) {
        for began in going_on {
            if self.waiting.contains_key(&began.tid) {
                self.end_wait(Resumed {
                    kind: 0,
                    origin: Origin { time, ..*began },
                    began: began.time,
                });
            }
        }
        std::mem::take(&mut self.waiting).values().for_each(|(sample, _)| self.lose(sample));
    }

    /// A wait of unknown length adds no time. One that a snapshot found may have been counted whole.
    fn lose(&mut self, sample: &OwnedSample) {
        self.stats.lost += u64::from(!sample.is_snapshot);
    }

    fn close(&mut self, mut sample: OwnedSample, effort: &Effort, end: Time) {
        let length = end.since(sample.time);
        if Some(length) >= self.policy.min_wait {
            let weight = if sample.is_snapshot { 1 } else { sample.value.max(1) };
            sample.value = (length.as_nanos() as i64).saturating_mul(weight);
            sample.borrowed(|sample| self.pass_on(sample, effort));
        }
    }

    fn pass_on(&mut self, sample: &Sample, effort: &Effort) {
        if self.policy.limit.is_none_or(|limit| self.stats.samples < limit) {
            let stop = match self.sink.take(sample) {
                Taken::Whole => sample.stop,
                Taken::Shortened => Some(Stop::MemoryLimit),
            };
            self.stats.count_sample(sample, stop, effort);
        }
    }
}

#[cfg(test)]
mod tests;
