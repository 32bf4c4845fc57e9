//! Picks samples by label, and values by type.

use std::{collections::BTreeSet, fmt};

use anyhow::{Context as _, Result, bail};

use super::{LabelValue, Profile, Sample, ValueType};

/// Passes samples that have, for every key, one of the values given for it.
pub struct LabelFilter<'a> {
    wanted: &'a [(String, String)],
    keys_seen: BTreeSet<String>,
}

impl<'a> LabelFilter<'a> {
    pub fn new(wanted: &'a [(String, String)]) -> Self {
        Self { wanted, keys_seen: BTreeSet::new() }
    }

    pub fn apply(&mut self, profile: &mut Profile) {
        for label in profile.samples.iter().flat_map(|sample| sample.labels.iter()) {
            if !self.keys_seen.contains(&label.key) {
                self.keys_seen.insert(label.key.clone());
            }
        }
        profile
            .samples
            .retain(|sample| self.wanted.iter().all(|(key, _)| self.allows(sample, key)));
    }

    /// Fails if a key was on no sample at all, which is most likely a typing error.
    pub fn check_keys(&self) -> Result<()> {
        match self.wanted.iter().find(|(key, _)| !self.keys_seen.contains(key)) {
            None => Ok(()),
            Some((key, _)) if self.keys_seen.is_empty() => {
                bail!("no sample has the label {key:?}, or any other")
            }
            Some((key, _)) => {
                let keys: Vec<_> = self.keys_seen.iter().map(String::as_str).collect();
                bail!("no sample has the label {key:?}; the labels are {}", keys.join(", "))
            }
        }
    }

    fn allows(&self, sample: &Sample, key: &str) -> bool {
        let Some(label) = sample.labels.iter().find(|label| label.key == key) else { return false };
        self.wanted.iter().filter(|(it, _)| it == key).any(|(_, wanted)| match &label.value {
            LabelValue::Text(text) => text == wanted,
            LabelValue::Number(number) => wanted.parse() == Ok(*number),
        })
    }
}

impl Profile {
    /// Gives bare counts of a CPU timer their time, by which other rates can be compared.
    pub fn add_cpu_time(&mut self) {
        let is_count = matches!(&self.sample_types[..], [only] if only.counts_samples());
        if is_count && self.period_type == ValueType::cpu() && self.period > 0 {
            self.sample_types.push(ValueType::cpu());
            for sample in &mut self.samples {
                sample.values.push(sample.values[0].saturating_mul(self.period));
            }
        }
    }

    /// Puts the type first that is to be shown: the file's default, or else its last, as in pprof.
    /// But CPU time stays behind its count of samples.
    pub fn lead_with(&mut self, default: Option<usize>) {
        let is_cpu = matches!(&self.sample_types[..], [count, it] if count.counts_samples() && it.name == "cpu");
        if default.is_none() {
            self.drop_count();
        }
        let shown = default.unwrap_or(if is_cpu { 0 } else { self.sample_types.len() - 1 });
        self.sample_types[..=shown].rotate_right(1);
        self.samples.iter_mut().for_each(|sample| sample.values[..=shown].rotate_right(1));
    }

    /// Keeps only the type called `name` or `name/unit`, and the samples that have some of it.
    pub fn keep_sample_type(&mut self, name: &str) -> Result<()> {
        let types = &self.sample_types;
        let column = types.iter().position(|it| it.name == name || it.to_string() == name);
        let column = column.with_context(|| {
            let types: Vec<_> = types.iter().map(ValueType::to_string).collect();
            format!("it has no sample type {name:?}, only {}", types.join(", "))
        })?;
        self.sample_types = vec![self.sample_types.swap_remove(column)];
        self.samples.retain_mut(|sample| {
            sample.values = vec![sample.values[column]];
            sample.values[0] != 0
        });
        Ok(())
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.name, self.unit)
    }
}
