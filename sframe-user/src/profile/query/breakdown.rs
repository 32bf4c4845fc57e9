//! A profile's weight by the values of a label, and by time.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use foldhash::HashMap;

use super::{Grain, Graph, Stacks};
use crate::profile::{Label, LabelValue, Merger, Profile, Ranking, Sample, totals::rank};

/// For the samples that lack the label.
const NONE: &str = "[none]";
/// The labels by which samples keep their time when profiles are added up, in milliseconds.
const PERIOD: [&str; 2] = ["sframe::start", "sframe::duration"];

/// It can add up any number of profiles.
#[derive(Default)]
pub struct Breakdown(HashMap<String, u64>);

impl Breakdown {
    pub fn and<'a>(mut self, samples: impl IntoIterator<Item = &'a Sample>, key: &str) -> Self {
        for sample in samples.into_iter().filter(|sample| sample.weight() > 0) {
            let label = sample.labels.iter().find(|label| label.key == key);
            let value = label.map_or(NONE.into(), |label| label.value.text());
            match self.0.get_mut(&*value) {
                Some(sum) => *sum = sum.saturating_add(sample.weight()),
                None => _ = self.0.insert(value.into_owned(), sample.weight()),
            }
        }
        self
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.0.len() * 128
    }

    /// Adds them up under one name.
    pub fn join_lighter_half(&mut self) {
        let mut values = self.ranking();
        let others = values.split_off(values.len() / 2).into_iter().map(|it| it.1);
        self.0 = values.into_iter().collect();
        let sum = self.0.entry("[others]".to_owned()).or_default();
        *sum = others.fold(*sum, u64::saturating_add);
    }

    pub fn ranking(&self) -> Ranking {
        rank(self.0.iter().map(|(value, weight)| (&**value, *weight)))
    }
}

/// A stretch of time, and what was in it.
pub struct Period {
    pub start: SystemTime,
    pub total: u64,
    /// A label's values, or else the function with the most weight of its own.
    pub parts: Ranking,
}

impl Period {
    /// Makes the samples keep this time when the profile is added to others.
    pub fn mark(profile: &mut Profile, start: SystemTime, duration: Duration) {
        let times = [start.duration_since(UNIX_EPOCH).unwrap_or_default(), duration];
        let added = PERIOD.iter().zip(times).map(|(key, time)| Label {
            key: (*key).to_owned(),
            value: LabelValue::Number(time.as_millis() as i64),
        });
        profile.relabel(|labels| labels.iter().cloned().chain(added.clone()).collect());
    }

    /// The marked start and duration, in milliseconds.
    pub fn of(sample: &Sample) -> Option<[i64; 2]> {
        Some([sample.number_label(PERIOD[0])?, sample.number_label(PERIOD[1])?])
    }

    pub fn other_labels(labels: &[Label]) -> Arc<[Label]> {
        labels.iter().filter(|label| !PERIOD.contains(&&*label.key)).cloned().collect()
    }

    pub fn unmark(mut profile: Profile) -> anyhow::Result<Profile> {
        profile.relabel(Self::other_labels);
        Merger::compact(&profile)
    }

    /// Those that have been marked, in order.
    pub fn all(profile: &Profile, key: Option<&str>) -> Vec<Self> {
        let mut periods = BTreeMap::<i64, Vec<_>>::new();
        for sample in &profile.samples {
            Self::of(sample).inspect(|[start, _]| periods.entry(*start).or_default().push(sample));
        }
        let stacks = Stacks::of(profile, Grain::Functions);
        let period = |(start, samples): (i64, Vec<&Sample>)| {
            let mut graph = Graph::default();
            graph.add(&stacks, samples.iter().copied());
            let parts = match key {
                Some(key) => Breakdown::default().and(samples, key).ranking(),
                None => {
                    graph.totals().into_iter().take(1).map(|it| (it.name, it.weight.own)).collect()
                }
            };
            Self {
                start: UNIX_EPOCH + Duration::from_millis(start as u64),
                total: graph.total,
                parts,
            }
        };
        periods.into_iter().map(period).collect()
    }
}
