//! A profile's first value, added up by function.

use std::cmp::Reverse;

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;

use super::{Kind, Line, Profile, Sample, label};
use crate::names::{GENERATED_CODE, UNKNOWN_CODE};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Total {
    /// Empty unless totals are by process.
    pub process: String,
    /// With its kind's mark.
    pub name: String,
    /// Where the function is the leaf.
    pub own: u64,
    /// Where it is anywhere on the stack, once however deep it recurses.
    pub total: u64,
}

/// Names with their weights, the heaviest first.
pub type Ranking = Vec<(String, u64)>;

/// A profile's stacks as function names. Functions of one name are one.
pub struct Calls<'a> {
    profile: &'a Profile,
    names: IndexSet<String, RandomState>,
    by_location: Vec<Vec<usize>>,
}

impl<'a> Calls<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let mut names = IndexSet::default();
        let mut by_function = HashMap::default();
        let by_location = profile.locations.iter().map(|location| {
            let kind = profile.kind_of(location);
            let number = |line: &Line| {
                let function = &profile.functions[line.function as usize];
                let insert = || names.insert_full(function.title(kind) + kind.mark()).0;
                *by_function.entry((line.function, kind)).or_insert_with(insert)
            };
            location.lines.iter().map(number).collect()
        });
        let by_location = by_location.collect();
        Self { profile, names, by_location }
    }

    /// Sorted by own weight, and then by total.
    pub fn totals(&self, by_process: bool) -> Vec<Total> {
        let mut processes = IndexSet::<_, RandomState>::default();
        // The last member is the sample that was last counted towards the total.
        let mut sums = HashMap::<(usize, Option<usize>), (u64, u64, Option<usize>)>::default();
        for (index, sample) in self.profile.samples.iter().enumerate() {
            let process = if by_process { process(sample) } else { String::new() };
            let process = processes.insert_full(process).0;
            let mut frames = self.frames(sample);
            let leaf = frames.next();
            let own = &mut sums.entry((process, leaf)).or_default().0;
            *own = own.saturating_add(sample.weight());
            for name in [leaf].into_iter().chain(frames.map(Some)) {
                let (_, total, last) = sums.entry((process, name)).or_default();
                if last.replace(index) != Some(index) {
                    *total = total.saturating_add(sample.weight());
                }
            }
        }
        let totals = sums.into_iter().map(|((process, name), (own, total, _))| Total {
            process: processes[process].clone(),
            name: name.map_or("[no frames]", |name| &self.names[name]).to_owned(),
            own,
            total,
        });
        let mut totals: Vec<_> = totals.filter(|it| it.total > 0).collect();
        totals.sort_by(|a, b| {
            (b.own, b.total, &a.name, &a.process).cmp(&(a.own, a.total, &b.name, &b.process))
        });
        totals
    }

    /// The direct callers and callees of a function, in one process or, with "", in all.
    pub fn neighbours(&self, name: &str, in_process: &str) -> [Ranking; 2] {
        let target = self.names.get_index_of(name);
        let mut sides = [Vec::new(), Vec::new()];
        let samples = self.profile.samples.iter();
        for sample in samples.filter(|it| in_process.is_empty() || process(it) == in_process) {
            let frames: Vec<_> = self.frames(sample).collect();
            for (side, (own, other)) in sides.iter_mut().zip([(0, 1), (1, 0)]) {
                let calls = frames.windows(2).filter(|call| Some(call[own]) == target);
                let others: IndexSet<_, RandomState> = calls.map(|call| call[other]).collect();
                side.extend(others.into_iter().map(|it| (&*self.names[it], sample.weight())));
            }
        }
        sides.map(rank)
    }

    /// Leaf first.
    fn frames(&self, sample: &Sample) -> impl Iterator<Item = usize> {
        sample.locations.iter().flat_map(|&at| &self.by_location[at as usize]).copied()
    }
}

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

fn rank<'a>(weights: impl IntoIterator<Item = (&'a str, u64)>) -> Ranking {
    let mut sums = HashMap::<&str, u64>::default();
    for (name, weight) in weights {
        let sum = sums.entry(name).or_default();
        *sum = sum.saturating_add(weight);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by_key(|&(name, sum)| (Reverse(sum), name));
    sums.into_iter().map(|(name, sum)| (name.to_owned(), sum)).collect()
}

fn process(sample: &Sample) -> String {
    let name = sample.text_label(label::PROCESS).unwrap_or_default();
    match sample.number_label(label::PID) {
        Some(pid) => format!("{pid} {name}"),
        None => format!("- {name}"),
    }
}
