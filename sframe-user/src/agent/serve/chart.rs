//! A range's values over time, in no more pieces than a chart can show.

use std::ops::Range;

use serde::Serialize;

/// The chart has no more pixels than this.
const SLOTS: u128 = 2000;

/// Times are in milliseconds since 1970, and values in nanoseconds.
#[derive(Clone, Copy, Serialize)]
pub struct Interval {
    pub start: u128,
    pub duration: u128,
    pub cpu: u64,
    pub unfiltered_cpu: u64,
}

#[derive(Serialize)]
pub struct Chart {
    #[serde(skip)]
    range: Range<u128>,
    /// If there are too many, neighbours are added up.
    intervals: Vec<Interval>,
    /// Then this has the busiest in each sum.
    peaks: Vec<Interval>,
}

impl Chart {
    pub fn new(range: Range<u128>) -> Self {
        Self { range, intervals: Vec::new(), peaks: Vec::new() }
    }

    pub fn add(&mut self, interval: Interval) {
        self.intervals.push(interval);
        if self.intervals.len() - self.peaks.len() > SLOTS as usize {
            self.thin();
        }
    }

    pub fn finish(mut self) -> Self {
        if !self.peaks.is_empty() {
            self.thin();
        }
        self.intervals.sort_by_key(|it| it.start);
        self
    }

    /// The intervals that are sums already come first, in the order of their peaks.
    fn thin(&mut self) {
        let Range { start, end } = self.range;
        let slot = |it: &Interval| it.start.saturating_sub(start) * SLOTS / (end - start).max(1);
        self.peaks.extend_from_slice(&self.intervals[self.peaks.len()..]);
        self.intervals.sort_by_key(|it| it.start);
        self.intervals.dedup_by(|next, sum| {
            let is_same = slot(next) == slot(sum);
            if is_same {
                sum.duration += next.duration;
                sum.cpu = sum.cpu.saturating_add(next.cpu);
                sum.unfiltered_cpu = sum.unfiltered_cpu.saturating_add(next.unfiltered_cpu);
            }
            is_same
        });
        let rate = |it: &Interval| u128::from(it.cpu) * 1000 / it.duration.max(1);
        self.peaks.sort_by_key(|it| (slot(it), std::cmp::Reverse(rate(it))));
        self.peaks.dedup_by_key(|it| slot(it));
    }
}
