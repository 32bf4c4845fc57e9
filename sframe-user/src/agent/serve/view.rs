//! All that the page shows of a selection, from one pass over the store.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use super::{
    flame::{Flame, Tree},
    labels::Tally,
    selection::{Reader, Selection},
    tables::{Sums, Tables},
};
use crate::profile::{Profile, query::Kept};

/// The chart has no more pixels than this.
const PEAKS: u128 = 2000;

/// Times are in milliseconds since 1970, and CPU time is in nanoseconds.
#[derive(Serialize)]
struct View {
    since: u128,
    until: u128,
    /// From when to when the store has anything.
    stored: Option<[u128; 2]>,
    /// Of the zone in which typed times are read, at the end of the range.
    utc_offset_seconds: i32,
    intervals: Vec<Interval>,
    /// The busiest of the unread intervals, each among its neighbours.
    peaks: Vec<Interval>,
    unread_intervals: usize,
    damaged_intervals: usize,
    samples: u64,
    #[serde(flatten)]
    kept: Kept,
    unknown_key: Option<String>,
    labels: BTreeMap<String, Vec<(String, u64)>>,
    flame: Flame,
    #[serde(flatten)]
    tables: Tables,
}

#[derive(Serialize)]
struct Interval {
    start: u128,
    duration: u128,
    cpu: u64,
    unfiltered_cpu: u64,
}

pub fn encode(selection: &Selection, mut reader: Reader, max_bytes: usize) -> Result<Vec<u8>> {
    let (filter, mut kept) = (&selection.filter, Kept::default());
    let (mut labels, mut sums) = (Tally::new(&filter.conditions), Sums::new(selection));
    let (mut tree, mut intervals, mut samples) = (Tree::default(), Vec::new(), 0_u64);
    while sums.bytes() <= max_bytes / 2
        && let Some(mut profile) = reader.next().map(by_time)
    {
        let unfiltered_cpu = profile.total_samples();
        filter.apply_patterns(&mut profile, &mut kept);
        labels.add(&profile);
        filter.apply_conditions(&mut profile, &mut kept);
        tree.add(&profile, max_bytes);
        sums.add(&profile);
        let counts = profile.samples.iter().filter_map(|it| u64::try_from(*it.values.last()?).ok());
        samples = counts.fold(samples, u64::saturating_add);
        intervals.push(Interval {
            start: milliseconds(profile.start),
            duration: profile.duration.as_millis(),
            cpu: profile.total_samples(),
            unfiltered_cpu,
        });
    }
    intervals.sort_by_key(|interval| interval.start);
    let flame = tree.finish();
    let base = selection.base.clone().map(|range| {
        let (mut reader, mut sums) = (reader.over(&range), Sums::new(selection));
        while sums.bytes() <= max_bytes / 2
            && let Some(mut profile) = reader.next().map(by_time)
        {
            filter.apply(&mut profile, &mut Kept::default());
            sums.add(&profile);
        }
        (sums, [range.start, range.end].map(milliseconds), reader.share_read())
    });
    let tables = Tables::of(&sums, reader.share_read(), base, selection.normalize);
    let mut keys = filter.conditions.iter().map(|it| &it.key).chain(&selection.by);
    let end = Timestamp::try_from(selection.range.end).unwrap_or(Timestamp::MAX);
    Ok(serde_json::to_vec(&View {
        since: milliseconds(selection.range.start),
        until: milliseconds(selection.range.end),
        stored: reader.stored.map(|ends| ends.map(milliseconds)),
        utc_offset_seconds: TimeZone::system().to_offset(end).seconds(),
        intervals,
        unread_intervals: reader.unread(),
        damaged_intervals: reader.damaged,
        peaks: peaks(selection, reader),
        samples,
        unknown_key: keys.find_map(|key| Some(kept.check_key(key).err()?.to_string())),
        kept,
        labels: labels.finish(),
        flame,
        tables,
    })?)
}

/// A stored sample's last value is its CPU time.
fn by_time(mut profile: Profile) -> Profile {
    profile.lead_with(Some(profile.sample_types.len() - 1));
    profile
}

fn peaks(selection: &Selection, reader: Reader) -> Vec<Interval> {
    let [since, until] = [selection.range.start, selection.range.end].map(milliseconds);
    let mut peaks = BTreeMap::<u128, Interval>::new();
    for (entry, cpu) in reader.cpu_of_unread() {
        let start = milliseconds(entry.start);
        let slot = start.saturating_sub(since) * PEAKS / (until - since).max(1);
        if peaks.get(&slot).is_none_or(|peak| peak.unfiltered_cpu < cpu) {
            let kept = if selection.filter.is_empty() { cpu } else { 0 };
            peaks.insert(
                slot,
                Interval {
                    start,
                    duration: entry.duration.as_millis(),
                    cpu: kept,
                    unfiltered_cpu: cpu,
                },
            );
        }
    }
    peaks.into_values().collect()
}

fn milliseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
}
