//! Adds profiles up.

use std::{
    hash::Hash,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context as _, Result, ensure};
use foldhash::{HashMap, fast::RandomState};
use indexmap::{IndexMap, IndexSet};

use super::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};

/// What an entry of a table takes besides its text or frames, roughly.
const ENTRY_BYTES: usize = 160;

const TOO_MUCH: &str = "the values add up to more than 2^63";

type StackAndLabels = (Arc<[u32]>, Arc<[Label]>);

/// Keeps each function, location and stack once, however many profiles have it.
pub struct Merger {
    /// The sum, without its tables.
    head: Profile,
    /// The first values' magnitudes. While this fits, so does every sum that a writer makes.
    magnitude: i64,
    bytes: usize,
    samples: IndexMap<StackAndLabels, Vec<i64>, RandomState>,
    locations: IndexSet<Location, RandomState>,
    functions: IndexSet<Function, RandomState>,
    mappings: IndexSet<Mapping, RandomState>,
}

impl Merger {
    /// An empty sum, with the sample types and the period of `model`.
    pub fn like(model: &Profile) -> Self {
        let head = Profile {
            start: model.start,
            period: model.period,
            period_type: model.period_type.clone(),
            ..Profile::empty(model.sample_types.clone())
        };
        Self {
            head,
            magnitude: 0,
            bytes: 0,
            samples: IndexMap::default(),
            locations: IndexSet::default(),
            functions: IndexSet::default(),
            mappings: IndexSet::default(),
        }
    }

    /// A copy that has only what its samples refer to, and each of them once.
    pub fn compact(profile: &Profile) -> Result<Profile> {
        let mut merger = Self::like(profile);
        merger.add(profile).map(|()| merger.finish())
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The first sample types must agree, unless both have CPU time. Of the others, those that all
    /// profiles have are kept.
    pub fn add(&mut self, profile: &Profile) -> Result<()> {
        // The main program stays first.
        self.mappings.extend(profile.mappings.first().cloned());
        self.add_samples(profile, &profile.samples)
    }

    /// Adds samples that refer to the profile's tables, in place of its own.
    pub fn add_samples(&mut self, profile: &Profile, samples: &[Sample]) -> Result<()> {
        if self.head.compares_by_time_with(profile) {
            self.keep_types(|it| *it == ValueType::cpu());
            let mut values = self.samples.values().map(|values| values[0].checked_abs());
            self.magnitude =
                values.try_fold(0_i64, |sum, it| sum.checked_add(it?)).context(TOO_MUCH)?;
        } else {
            self.head.check_comparable(profile)?;
            self.keep_types(|it| profile.sample_types.contains(it));
        }
        let column = |ours| profile.sample_types.iter().position(|it| it == ours);
        let columns: Vec<_> = self.head.sample_types.iter().filter_map(column).collect();
        self.head.start = self.head.start.min(profile.start);
        self.head.duration = self.head.duration.saturating_add(profile.duration);

        let mut own = OwnIndices::default();
        for sample in samples {
            self.magnitude = (sample.values[columns[0]].checked_abs())
                .and_then(|value| self.magnitude.checked_add(value))
                .context(TOO_MUCH)?;
            let stack = sample.locations.iter().map(|&at| self.location(profile, at, &mut own));
            let key = (stack.collect(), Arc::clone(&sample.labels));
            let sums = self.samples.entry(key).or_insert_with(|| {
                self.bytes += ENTRY_BYTES + size_of_val(&*sample.locations);
                vec![0; columns.len()]
            });
            for (sum, &column) in sums.iter_mut().zip(&columns) {
                *sum = sum.saturating_add(sample.values[column]);
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Profile {
        let sample = |((locations, labels), values)| Sample { locations, values, labels };
        Profile {
            samples: self.samples.into_iter().map(sample).collect(),
            locations: self.locations.into_iter().collect(),
            functions: self.functions.into_iter().collect(),
            mappings: self.mappings.into_iter().collect(),
            ..self.head
        }
    }

    fn keep_types(&mut self, is_kept: impl Fn(&ValueType) -> bool) {
        let types = &mut self.head.sample_types;
        for index in (0..types.len()).rev() {
            if !is_kept(&types[index]) {
                types.remove(index);
                for values in self.samples.values_mut() {
                    values.remove(index);
                }
            }
        }
    }

    fn location(&mut self, profile: &Profile, at: u32, own: &mut OwnIndices) -> u32 {
        *own.locations.entry(at).or_insert_with(|| {
            let location = &profile.locations[at as usize];
            let line = |line: &Line| {
                let function = own.functions.entry(line.function).or_insert_with(|| {
                    let it = &profile.functions[line.function as usize];
                    let bytes = it.name.len() + it.system_name.len() + it.source_file.len();
                    intern(&mut self.functions, it, || self.bytes += ENTRY_BYTES + bytes)
                });
                Line { function: *function, line: line.line }
            };
            let lines: Vec<_> = location.lines.iter().map(line).collect();
            let mapping = location.mapping.map(|at| {
                let intern = || intern(&mut self.mappings, &profile.mappings[at as usize], || {});
                *own.mappings.entry(at).or_insert_with(intern)
            });
            let bytes = ENTRY_BYTES + size_of_val(&*lines);
            let (index, is_new) =
                self.locations.insert_full(Location { mapping, address: location.address, lines });
            self.bytes += if is_new { bytes } else { 0 };
            index as u32
        })
    }
}

/// From a profile's indices to the sum's. A few samples may be taken from a large profile.
#[derive(Default)]
struct OwnIndices {
    locations: HashMap<u32, u32>,
    functions: HashMap<u32, u32>,
    mappings: HashMap<u32, u32>,
}

fn intern<T: Clone + Eq + Hash>(
    set: &mut IndexSet<T, RandomState>,
    value: &T,
    on_new: impl FnOnce(),
) -> u32 {
    set.get_index_of(value).unwrap_or_else(|| {
        on_new();
        set.insert_full(value.clone()).0
    }) as u32
}

impl Profile {
    pub fn empty(sample_types: Vec<ValueType>) -> Self {
        Self {
            start: UNIX_EPOCH,
            duration: Duration::ZERO,
            period: 0,
            period_type: sample_types[0].clone(),
            sample_types,
            samples: Vec::new(),
            locations: Vec::new(),
            functions: Vec::new(),
            mappings: Vec::new(),
            timeline: None,
        }
    }

    /// Counts of samples are alike only at one rate. Otherwise, both must have their CPU time.
    pub fn compares_by_time_with(&self, other: &Self) -> bool {
        let is_alike = self.sample_types[0] == other.sample_types[0]
            && (self.period == other.period || self.shows_time());
        !is_alike && [self, other].iter().all(|it| it.sample_types.contains(&ValueType::cpu()))
    }

    /// While the first values' magnitudes fit, so does every sum that a writer makes.
    pub fn check_magnitude(&self) -> Result<()> {
        let mut values = self.samples.iter().map(|sample| sample.values[0].checked_abs());
        values.try_fold(0_i64, |sum, it| sum.checked_add(it?)).map(drop).context(TOO_MUCH)
    }

    pub fn check_comparable(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (&self.sample_types[0], &other.sample_types[0]);
        ensure!(ours == theirs, "the sample types {ours} and {theirs} measure different things");
        Ok(())
    }
}
