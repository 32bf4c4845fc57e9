//! What a roll's samples had in one stretch of its time.

use std::{
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Result, ensure};
use prost::Message;

/// `docs/store.md` describes it for other readers.
#[derive(Message)]
pub struct Step {
    /// In milliseconds since 1970.
    #[prost(uint64, tag = "1")]
    pub start: u64,
    #[prost(uint64, tag = "2")]
    pub milliseconds: u64,
    /// How long sampling went on in it.
    #[prost(uint64, tag = "3")]
    pub recorded_nanos: u64,
    /// Their ids.
    #[prost(uint64, repeated, tag = "4")]
    pub intervals: Vec<u64>,
    /// From one sample's place in the file to the next one's.
    #[prost(uint32, repeated, tag = "5")]
    gaps: Vec<u32>,
    /// One for each sample type.
    #[prost(message, repeated, tag = "6")]
    columns: Vec<Column>,
}

/// A [`Step`] that is quick to decode.
#[derive(Message)]
pub struct Heading {
    #[prost(uint64, tag = "1")]
    pub start: u64,
    #[prost(uint64, tag = "2")]
    pub milliseconds: u64,
    #[prost(uint64, tag = "3")]
    pub recorded_nanos: u64,
    #[prost(uint64, repeated, tag = "4")]
    pub intervals: Vec<u64>,
}

#[derive(Message)]
struct Column {
    #[prost(uint64, tag = "1")]
    unit: u64,
    /// Of the unit. Empty if they are the first column's, as those of CPU time are.
    #[prost(int64, repeated, tag = "2")]
    multiples: Vec<i64>,
}

impl Heading {
    pub fn times(&self) -> Range<SystemTime> {
        let time = |milliseconds| UNIX_EPOCH + Duration::from_millis(milliseconds);
        time(self.start)..time(self.start.saturating_add(self.milliseconds))
    }

    /// Makes it last until the end of `other` too.
    pub fn join(&mut self, other: &Self) {
        let end = |it: &Self| it.start.saturating_add(it.milliseconds);
        let (start, end) = (self.start.min(other.start), end(self).max(end(other)));
        (self.start, self.milliseconds) = (start, end - start);
        self.recorded_nanos = self.recorded_nanos.saturating_add(other.recorded_nanos);
        self.intervals.extend(&other.intervals);
    }
}

impl Step {
    /// `places` are sorted, and `values` has `width` for each sample of the roll.
    pub fn new(heading: Heading, places: &[u32], values: &[i64], width: usize) -> Self {
        let mut columns = Vec::<Column>::new();
        for column in 0..width {
            let values = places.iter().map(|at| values[*at as usize * width + column]);
            let unit = values.clone().fold(0, |unit, it| common_divisor(it.unsigned_abs(), unit));
            let unit = unit.clamp(1, i64::MAX as u64 + 1);
            let mut multiples: Vec<_> = values.map(|it| it.wrapping_div(unit as i64)).collect();
            if columns.first().is_some_and(|first| first.multiples == multiples) {
                multiples.clear();
            }
            columns.push(Column { unit, multiples });
        }
        let gaps = places.iter().scan(0, |last, &at| Some(at - std::mem::replace(last, at)));
        let Heading { start, milliseconds, recorded_nanos, intervals } = heading;
        Self { start, milliseconds, recorded_nanos, intervals, gaps: gaps.collect(), columns }
    }

    /// Whether it can belong to a file with so many samples and sample types.
    pub fn check(&self, samples: usize, width: usize) -> Result<()> {
        let fits = |(index, it): (usize, &Column)| {
            it.multiples.len() == self.gaps.len() || index > 0 && it.multiples.is_empty()
        };
        let last: u64 = self.gaps.iter().map(|gap| u64::from(*gap)).sum();
        ensure!(
            self.columns.len() == width
                && self.columns.iter().enumerate().all(fits)
                && (self.gaps.is_empty() || last < samples as u64),
            "a step of its time does not fit its samples"
        );
        Ok(())
    }

    /// The places of the samples that it has, each with its value. It must have been checked.
    pub fn values(&self, column: usize) -> impl Iterator<Item = (usize, i64)> {
        let Column { unit, multiples } = &self.columns[column];
        let multiples = if multiples.is_empty() { &self.columns[0].multiples } else { multiples };
        self.gaps.iter().zip(multiples).scan(0, |at, (gap, multiple)| {
            *at += *gap as usize;
            Some((*at, multiple.wrapping_mul(*unit as i64)))
        })
    }
}

fn common_divisor(mut a: u64, mut b: u64) -> u64 {
    while b > 1 {
        (a, b) = (b, a % b);
    }
    if b == 1 { 1 } else { a }
}
