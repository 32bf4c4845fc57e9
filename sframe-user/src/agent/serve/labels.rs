//! The values that each label has, and their CPU time, for choosing filters from.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::profile::{LabelValue, Profile, query::Condition};

const MAX_KEYS: usize = 64;
/// A key keeps this many of its heaviest values, and up to twice as many while counting.
const MAX_VALUES: usize = 200;

type Values = IndexMap<String, u64, RandomState>;

pub struct Tally<'a> {
    wanted: &'a [Condition],
    keys: BTreeMap<String, Values>,
}

impl<'a> Tally<'a> {
    pub fn new(wanted: &'a [Condition]) -> Self {
        Self { wanted, keys: BTreeMap::new() }
    }

    /// A key's own filter does not hide its other values, so that they can be added to it.
    pub fn add(&mut self, profile: &Profile) {
        for sample in &profile.samples {
            let mut failed = Condition::failures(self.wanted, &sample.labels);
            let only_key = failed.next();
            if failed.any(|key| Some(key) != only_key) {
                continue;
            }
            for label in sample.labels.iter().filter(|it| only_key.is_none_or(|key| it.key == key))
            {
                if let LabelValue::Text(value) = &label.value {
                    self.count(&label.key, value, sample.weight());
                }
            }
        }
    }

    /// The heaviest value of each key comes first.
    pub fn finish(self) -> BTreeMap<String, Vec<(String, u64)>> {
        let list = |(key, mut values)| {
            keep_heaviest(&mut values);
            (key, values.into_iter().collect())
        };
        self.keys.into_iter().map(list).collect()
    }

    fn count(&mut self, key: &str, value: &str, weight: u64) {
        if self.keys.len() < MAX_KEYS && !self.keys.contains_key(key) {
            self.keys.insert(key.to_owned(), Values::default());
        }
        let Some(values) = self.keys.get_mut(key) else { return };
        if let Some(sum) = values.get_mut(value) {
            *sum = sum.saturating_add(weight);
            return;
        }
        if values.len() >= 2 * MAX_VALUES {
            keep_heaviest(values);
        }
        values.insert(value.to_owned(), weight);
    }
}

fn keep_heaviest(values: &mut Values) {
    values.sort_by_key(|_, weight| Reverse(*weight));
    values.truncate(MAX_VALUES);
}
