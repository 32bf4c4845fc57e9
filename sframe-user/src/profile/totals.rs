//! A profile's first value, added up for summaries.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Kind, Profile, Sample, label};
use crate::names::{GENERATED_CODE, UNKNOWN_CODE};

/// Names with their weights, the heaviest first.
pub type Ranking = Vec<(String, u64)>;

impl Profile {
    /// The weight of the code that has no name, where it is the innermost user frame: by its file's
    /// path, or as [`GENERATED_CODE`] or [`UNKNOWN_CODE`].
    pub fn unnamed_code(&self) -> Ranking {
        rank(self.samples.iter().filter_map(|sample| {
            let mut stack = sample.locations.iter().map(|&at| &self.locations[at as usize]);
            let leaf = stack.find(|it| it.mapping.is_some() && self.kind_of(it) != Kind::Kernel)?;
            let name = &*self.functions[leaf.lines.last()?.function as usize].name;
            if [GENERATED_CODE, UNKNOWN_CODE].contains(&name) {
                return Some((name, sample.weight()));
            }
            let path = &*self.mapping_of(leaf)?.path;
            let offset = name.strip_prefix(path.rsplit_once('/')?.1)?;
            offset.starts_with("+0x").then(|| (path, sample.weight()))
        }))
    }

    /// How many hits of a recording had a value below 0.
    pub fn negative_hits(&self) -> u64 {
        self.samples
            .iter()
            .filter(|it| it.text_label(label::SIGN).is_some())
            .map(Sample::weight)
            .sum()
    }

    /// The weight of each thread name.
    pub fn threads(&self) -> Ranking {
        rank(
            self.samples.iter().filter_map(|it| Some((it.text_label(label::THREAD)?, it.weight()))),
        )
    }
}

pub(super) fn rank<'a>(weights: impl IntoIterator<Item = (&'a str, u64)>) -> Ranking {
    let mut sums = HashMap::<&str, u64>::default();
    for (name, weight) in weights {
        let sum = sums.entry(name).or_default();
        *sum = sum.saturating_add(weight);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by_key(|&(name, sum)| (Reverse(sum), name));
    sums.into_iter().map(|(name, sum)| (name.to_owned(), sum)).collect()
}
