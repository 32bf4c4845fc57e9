//! Picks a profile's values by type, and scales them.

use std::fmt;

use anyhow::{Context as _, Result};

use super::{Profile, ValueType};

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

    pub fn is_off_cpu(&self) -> bool {
        matches!(&self.sample_types[..], [_, time] if time.name == "off_cpu")
    }

    /// 0 if it does not tell.
    pub fn cpu_time(&self) -> u64 {
        let Some(column) = self.sample_types.iter().position(|it| *it == ValueType::cpu()) else {
            return 0;
        };
        self.samples
            .iter()
            .filter_map(|it| u64::try_from(it.values[column]).ok())
            .fold(0, u64::saturating_add)
    }

    pub fn scale(&mut self, factor: f64) {
        // Rounding the running sum keeps many small samples from all rounding one way.
        let mut sums = vec![0.0_f64; self.sample_types.len()];
        for sample in &mut self.samples {
            for (value, sum) in sample.values.iter_mut().zip(&mut sums) {
                let before = sum.round();
                *sum += *value as f64 * factor;
                *value = (sum.round() - before) as i64;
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
