//! All that the page shows of a selection, from one pass over the store.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use super::{
    flame::{self, Flame, Tree},
    labels::Tally,
    selection::{Reader, Selection},
};
use crate::profile::{LabelFilter, Profile};

/// Times are in milliseconds since 1970, and CPU time is in nanoseconds.
#[derive(Serialize)]
struct View {
    since: u128,
    until: u128,
    oldest: Option<u128>,
    /// Of the zone in which typed times are read, at the end of the range.
    utc_offset_seconds: i32,
    intervals: Vec<Interval>,
    unread_intervals: usize,
    damaged_intervals: usize,
    samples: u64,
    labels: BTreeMap<String, Vec<(String, u64)>>,
    flame: Flame,
}

#[derive(Serialize)]
struct Interval {
    start: u128,
    duration: u128,
    cpu: u64,
    unfiltered_cpu: u64,
}

pub fn encode(selection: &Selection, mut reader: Reader, max_bytes: usize) -> Result<Vec<u8>> {
    let mut filter = LabelFilter::new(&selection.wanted);
    let mut labels = Tally::new(&selection.wanted);
    let (mut tree, mut intervals, mut samples) = (Tree::default(), Vec::new(), 0_u64);
    for mut profile in reader.by_ref() {
        labels.add(&profile);
        let unfiltered_cpu = cpu(&profile);
        filter.apply(&mut profile);
        tree.add(&profile, max_bytes);
        samples = samples.saturating_add(profile.total_samples());
        intervals.push(Interval {
            start: milliseconds(profile.start),
            duration: profile.duration.as_millis(),
            cpu: cpu(&profile),
            unfiltered_cpu,
        });
    }
    intervals.sort_by_key(|interval| interval.start);
    let end = Timestamp::try_from(selection.until).unwrap_or(Timestamp::MAX);
    Ok(serde_json::to_vec(&View {
        since: milliseconds(selection.since),
        until: milliseconds(selection.until),
        oldest: reader.oldest.map(milliseconds),
        utc_offset_seconds: TimeZone::system().to_offset(end).seconds(),
        intervals,
        unread_intervals: reader.unread(),
        damaged_intervals: reader.damaged,
        samples,
        labels: labels.finish(),
        flame: tree.finish(),
    })?)
}

fn cpu(profile: &Profile) -> u64 {
    profile.samples.iter().map(flame::nanoseconds).fold(0, u64::saturating_add)
}

fn milliseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
}
