//! The weights of functions, and of the calls between them.

use std::cmp::Reverse;

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use serde::Serialize;

use super::{Grain, Stacks};
use crate::profile::{Profile, Ranking, Sample, label};

const NO_FRAMES: &str = "[no frames]";
/// What a function besides its name, or a call, takes in its table, roughly.
const ENTRY_BYTES: usize = 56;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Weight {
    /// Where the function is the leaf.
    #[serde(rename = "self")]
    pub own: u64,
    /// Where it is anywhere on the stack, once however deep it recurses.
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Total {
    /// Empty unless totals are by process.
    #[serde(skip)]
    pub process: String,
    /// With its kind's mark.
    pub name: String,
    #[serde(flatten)]
    pub weight: Weight,
}

/// Takes each sample once, however often it is offered.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: u64,
    last_sample: u64,
}

impl Sum {
    fn add(&mut self, sample: u64, weight: u64) {
        if std::mem::replace(&mut self.last_sample, sample) != sample {
            self.value = self.value.saturating_add(weight);
        }
    }
}

/// It can add up any number of profiles, and holds none.
#[derive(Default)]
pub struct Graph {
    pub total: u64,
    /// Their own weights and their totals.
    functions: IndexMap<String, (u64, Sum), RandomState>,
    /// By caller and callee. They take most of the time, so they are counted only on request.
    calls: Option<HashMap<(u32, u32), Sum>>,
    samples: u64,
    name_bytes: usize,
}

impl Graph {
    pub fn with_calls() -> Self {
        Self { calls: Some(HashMap::default()), ..Self::default() }
    }

    pub fn and(mut self, profile: &Profile, grain: Grain) -> Self {
        self.add(&Stacks::of(profile, grain), &profile.samples);
        self
    }

    /// One for each process, by its PID and name.
    pub fn by_process(profile: &Profile) -> Vec<(String, Self)> {
        let mut processes = IndexMap::<_, Vec<_>, RandomState>::default();
        for sample in &profile.samples {
            let key = (sample.number_label(label::PID), sample.text_label(label::PROCESS));
            processes.entry(key).or_default().push(sample);
        }
        let stacks = Stacks::of(profile, Grain::Functions);
        let graph = |((pid, name), samples): ((Option<i64>, Option<&str>), Vec<_>)| {
            let mut graph = Self::with_calls();
            graph.add(&stacks, samples);
            let pid = pid.map_or("-".to_owned(), |pid| pid.to_string());
            (format!("{pid} {}", name.unwrap_or_default()), graph)
        };
        processes.into_iter().map(graph).collect()
    }

    pub fn add<'a>(&mut self, stacks: &Stacks, samples: impl IntoIterator<Item = &'a Sample>) {
        let mut ours = vec![None; stacks.names.len()];
        for sample in samples.into_iter().filter(|sample| sample.weight() > 0) {
            let (weight, mut callee) = (sample.weight(), None);
            (self.samples, self.total) = (self.samples + 1, self.total.saturating_add(weight));
            for name in stacks.frames(sample).map(|name| name as usize) {
                let function = *ours[name].get_or_insert_with(|| self.number(&stacks.names[name]));
                self.count(function, callee.replace(function), weight);
            }
            if callee.is_none() {
                let function = self.number(NO_FRAMES);
                self.count(function, None, weight);
            }
        }
    }

    fn number(&mut self, name: &str) -> u32 {
        self.functions.get_index_of(name).unwrap_or_else(|| {
            self.name_bytes += name.len();
            self.functions.insert_full(name.to_owned(), Default::default()).0
        }) as u32
    }

    fn count(&mut self, function: u32, callee: Option<u32>, weight: u64) {
        let (own, total) = &mut self.functions[function as usize];
        total.add(self.samples, weight);
        match (callee, &mut self.calls) {
            (None, _) => *own = own.saturating_add(weight),
            (Some(callee), Some(calls)) if callee != function => {
                calls.entry((function, callee)).or_default().add(self.samples, weight)
            }
            _ => {}
        }
    }

    pub fn bytes(&self) -> usize {
        let calls = self.calls.as_ref().map_or(0, HashMap::len);
        (self.functions.len() + calls) * ENTRY_BYTES + self.name_bytes
    }

    /// Of the functions by their totals, and of the calls. The graph's total stays.
    pub fn forget_lighter_half(&mut self) {
        let mut order = Vec::from_iter(0..self.functions.len());
        order.sort_by_key(|at| Reverse(self.functions[*at].1.value));
        let (mut moved_to, mut old) =
            (vec![None; order.len()], std::mem::take(&mut self.functions));
        order[..order.len() / 2].iter().for_each(|at| moved_to[*at] = Some(0));
        for ((name, weights), place) in old.drain(..).zip(&mut moved_to) {
            *place = place.map(|_| self.functions.insert_full(name, weights).0 as u32);
        }
        self.name_bytes = self.names().map(str::len).sum();
        if let Some(calls) = &mut self.calls {
            let moved = |((caller, callee), sum): ((u32, u32), Sum)| {
                Some(((moved_to[caller as usize]?, moved_to[callee as usize]?), sum))
            };
            let (count, mut kept) = (calls.len(), Vec::from_iter(calls.drain().filter_map(moved)));
            kept.sort_by_key(|(ends, sum)| (Reverse(sum.value), *ends));
            *calls = kept.into_iter().take(count / 2).collect();
        }
    }

    pub fn weight(&self, name: &str) -> Weight {
        let weight = |(own, total): &(u64, Sum)| Weight { own: *own, total: total.value };
        self.functions.get(name).map(weight).unwrap_or_default()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().map(String::as_str)
    }

    /// Sorted by own weight, and then by total.
    pub fn totals(&self) -> Vec<Total> {
        let mut weights: Vec<_> = self.names().map(|name| (name, self.weight(name))).collect();
        weights.sort_unstable_by_key(|(name, it)| (Reverse((it.own, it.total)), *name));
        let total = |(name, weight): (&str, _)| Total {
            process: String::new(),
            name: name.to_owned(),
            weight,
        };
        weights.into_iter().map(total).collect()
    }

    /// Caller, callee and weight. A function's calls of itself are left out.
    pub fn calls(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        let name = |at: u32| self.functions.get_index(at as usize).map_or("", |(name, _)| name);
        let calls = self.calls.iter().flatten();
        calls.map(move |(&(caller, callee), sum)| (name(caller), name(callee), sum.value))
    }

    /// The direct callers and callees of each of these functions.
    pub fn neighbours(&self, names: &[&str]) -> Vec<[Ranking; 2]> {
        let mut all: IndexMap<_, [Ranking; 2], RandomState> =
            names.iter().map(|name| (*name, Default::default())).collect();
        for (caller, callee, weight) in self.calls() {
            for (side, (own, other)) in [(callee, caller), (caller, callee)].into_iter().enumerate()
            {
                if let Some(sides) = all.get_mut(own) {
                    sides[side].push((other.to_owned(), weight));
                }
            }
        }
        for side in all.values_mut().flatten() {
            side.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        }
        all.into_values().collect()
    }
}
