//! All that the page shows of a selection, from one pass over the store.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use super::{
    chart::{Chart, Interval},
    flame::{Flame, Tree},
    labels::Tally,
    selection::Selection,
    source::Source,
    tables::{Sums, Tables},
};
use crate::profile::{
    Profile,
    query::Kept,
    roll::{Coverage, Fineness},
};

/// Times are in milliseconds since 1970, and CPU time is in nanoseconds.
#[derive(Serialize)]
struct View {
    since: u128,
    until: u128,
    /// From when to when the store has anything.
    stored: Option<[u128; 2]>,
    /// Of the zone in which typed times are read, at the end of the range.
    utc_offset_seconds: i32,
    #[serde(flatten)]
    chart: Chart,
    /// From when to when the answer counts, which is a little more than was asked for.
    counted: Option<[u128; 2]>,
    /// The longest step that stands for several intervals, or 0.
    coarsest_step: u128,
    damaged_files: usize,
    samples: u64,
    #[serde(flatten)]
    kept: Kept,
    unknown_key: Option<String>,
    labels: BTreeMap<String, Vec<(String, u64)>>,
    flame: Flame,
    #[serde(flatten)]
    tables: Tables,
}

pub fn encode(selection: &Selection, source: Source) -> Result<Vec<u8>> {
    let (filter, mut kept, max_bytes) = (&selection.filter, Kept::default(), source.max_bytes);
    let [since, until] = [selection.range.start, selection.range.end].map(milliseconds);
    let (mut labels, mut sums) = (Tally::new(&filter.conditions), Sums::new(selection, max_bytes));
    let (mut tree, mut chart, mut samples) = (Tree::default(), Chart::new(since..until), 0_u64);
    let (mut reading, mut coverage) =
        (source.read(&selection.range, Fineness::AsItIs), Coverage::default());
    for batch in reading.by_ref() {
        coverage.add(batch.roll.coverage.clone());
        let (mut profile, steps) = batch.roll.into_profile()?;
        lead_with_time(&mut profile);
        let unfiltered = steps.totals(&profile);
        filter.apply_patterns(&mut profile, &mut kept);
        labels.add(&profile);
        filter.apply_conditions(&mut profile, &mut kept);
        tree.add(&profile, max_bytes);
        sums.add(&profile);
        let counts = profile.samples.iter().filter_map(|it| u64::try_from(*it.values.last()?).ok());
        samples = counts.fold(samples, u64::saturating_add);
        let filtered = (!filter.is_empty()).then(|| steps.totals(&profile));
        let totals = filtered.as_ref().unwrap_or(&unfiltered).iter().zip(&unfiltered);
        for (times, (&cpu, &unfiltered_cpu)) in steps.times().zip(totals) {
            let [start, end] = [times.start, times.end].map(milliseconds);
            chart.add(Interval { start, duration: end - start, cpu, unfiltered_cpu });
        }
    }
    let (flame, damaged_files) = (tree.finish(), reading.damaged);
    let base = selection.base.as_ref().map(|range| {
        let mut sums = Sums::new(selection, max_bytes);
        for batch in source.read(range, Fineness::Totals) {
            coverage.coarsest = coverage.coarsest.max(batch.roll.coverage.coarsest);
            let mut profile = batch.roll.into_profile()?.0;
            lead_with_time(&mut profile);
            filter.apply(&mut profile, &mut Kept::default());
            sums.add(&profile);
        }
        anyhow::Ok((sums, [range.start, range.end].map(milliseconds)))
    });
    let tables = Tables::of(&sums, base.transpose()?, selection.normalize);
    let mut keys = filter.conditions.iter().map(|it| &it.key).chain(&selection.by);
    let end = Timestamp::try_from(selection.range.end).unwrap_or(Timestamp::MAX);
    Ok(serde_json::to_vec(&View {
        since,
        until,
        stored: source.stored().map(|ends| ends.map(milliseconds)),
        utc_offset_seconds: TimeZone::system().to_offset(end).seconds(),
        chart: chart.finish(),
        counted: coverage.times.map(|it| [it.start, it.end].map(milliseconds)),
        coarsest_step: coverage.coarsest.as_millis(),
        damaged_files,
        samples,
        unknown_key: keys.find_map(|key| Some(kept.check_key(key).err()?.to_string())),
        kept,
        labels: labels.finish(),
        flame,
        tables,
    })?)
}

/// A stored sample's last value is its time.
fn lead_with_time(profile: &mut Profile) {
    profile.lead_with(Some(profile.sample_types.len() - 1));
}

fn milliseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
}
