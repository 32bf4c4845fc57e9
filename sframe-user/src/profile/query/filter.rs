//! Picks samples by their labels, and by the functions on their stacks.

use std::{collections::BTreeSet, str::FromStr, sync::Arc};

use anyhow::{Result, bail};
use foldhash::HashMap;
use regex::{Regex, RegexBuilder};
use serde::Serialize;

use super::{Condition, function_name};
use crate::profile::{Location, Profile, Sample};

/// Once compiled.
const MAX_PATTERN_BYTES: usize = 2 << 20;

/// A regular expression. A name that is pasted from a table matches itself too.
#[derive(Clone)]
pub struct Pattern(Regex);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        RegexBuilder::new(text).size_limit(MAX_PATTERN_BYTES).build().map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            let plain = regex::escape(text);
            format!("{text:?} is no regular expression: {cause}. For that very text, give {plain}")
        })
    }
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name) || self.text() == name
    }

    pub fn text(&self) -> &str {
        self.0.as_str()
    }

    /// Whether it matches each of the profile's locations.
    fn marks(&self, profile: &Profile) -> Vec<bool> {
        let mut known = HashMap::default();
        let matches = |location: &Location| {
            location.lines.iter().any(|line| {
                *known.entry((line.function, location.mapping)).or_insert_with(|| {
                    Filter::texts(profile, location, line.function)
                        .iter()
                        .any(|it| self.matches(it))
                })
            })
        };
        profile.locations.iter().map(matches).collect()
    }
}

#[derive(Clone, Default)]
pub struct Filter {
    pub conditions: Vec<Condition>,
    /// A stack must match all of these, and none of `ignore`.
    pub focus: Vec<Pattern>,
    pub ignore: Vec<Pattern>,
}

/// What a filter has seen, in all the profiles that it was applied to.
#[derive(Default, Serialize)]
pub struct Kept {
    pub total: u64,
    pub unfiltered: u64,
    #[serde(skip)]
    keys: BTreeSet<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.focus.is_empty() && self.ignore.is_empty()
    }

    /// What a pattern is tried on. As in pprof, that includes the source file and the binary.
    pub fn texts(profile: &Profile, location: &Location, function: u32) -> [String; 4] {
        let function = &profile.functions[function as usize];
        let kind = profile.kind_of(location);
        [
            function_name(function, kind) + kind.mark(),
            function.name.clone(),
            function.source_file.clone(),
            profile.mapping_of(location).map(|it| it.path.clone()).unwrap_or_default(),
        ]
    }

    pub fn apply(&self, profile: &mut Profile, kept: &mut Kept) {
        self.apply_patterns(profile, kept);
        self.apply_conditions(profile, kept);
    }

    /// The first half of `apply`.
    pub fn apply_patterns(&self, profile: &mut Profile, kept: &mut Kept) {
        kept.unfiltered = kept.unfiltered.saturating_add(profile.total_samples());
        for labels in profile.label_sets() {
            for label in labels.iter() {
                if !kept.keys.contains(&label.key) {
                    kept.keys.insert(label.key.clone());
                }
            }
        }
        for (patterns, is_wanted) in [(&self.focus, true), (&self.ignore, false)] {
            for pattern in patterns {
                let marks = pattern.marks(profile);
                let matches = |it: &Sample| it.locations.iter().any(|at| marks[*at as usize]);
                profile.samples.retain(|sample| matches(sample) == is_wanted);
            }
        }
    }

    pub fn apply_conditions(&self, profile: &mut Profile, kept: &mut Kept) {
        if !self.conditions.is_empty() {
            let mut known = HashMap::default();
            profile.samples.retain(|Sample { labels, .. }| {
                let passes = || Condition::failures(&self.conditions, labels).next().is_none();
                *known.entry(Arc::as_ptr(labels)).or_insert_with(passes)
            });
        }
        kept.total = kept.total.saturating_add(profile.total_samples());
    }
}

impl Kept {
    /// For a profile whose counts have become times.
    pub fn rescale(&mut self, total: u64) {
        let unfiltered =
            (u128::from(self.unfiltered) * u128::from(total)).checked_div(self.total.into());
        self.unfiltered =
            unfiltered.map_or(self.unfiltered, |it| it.try_into().unwrap_or(u64::MAX));
        self.total = total;
    }

    /// Fails if a key was on no sample at all, which is most likely a typing error.
    pub fn check_key(&self, key: &str) -> Result<()> {
        let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
        match keys[..] {
            _ if self.unfiltered == 0 || keys.contains(&key) => Ok(()),
            [] => bail!("no sample has the label {key:?}, or any other"),
            _ => bail!("no sample has the label {key:?}; the labels are {}", keys.join(", ")),
        }
    }
}
