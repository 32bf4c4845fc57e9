//! The page's tables: functions, their calls, a label's values, and changes.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::selection::Selection;
use crate::{
    profile::{
        Profile, Ranking, Total,
        query::{Breakdown, Change, Comparison, Grain, Graph, Noise, Stacks},
    },
    sys::text::printable,
};

/// By self, and as many again by total.
const MAX_FUNCTIONS: usize = 1500;
const MAX_CALLS: usize = 20_000;
const MAX_VALUES: usize = 1000;
const MAX_NAME_BYTES: usize = 1000;

/// Of one range.
pub struct Sums<'a> {
    graph: Graph,
    by: Option<&'a str>,
    breakdown: Breakdown,
    weight_of_a_sample: f64,
    max_bytes: usize,
    is_pruned: bool,
}

impl<'a> Sums<'a> {
    pub fn new(selection: &'a Selection, max_bytes: usize) -> Self {
        let (graph, breakdown) = (Graph::with_calls(), Breakdown::default());
        Self {
            graph,
            by: selection.by.as_deref(),
            breakdown,
            weight_of_a_sample: 0.0,
            max_bytes,
            is_pruned: false,
        }
    }

    pub fn add(&mut self, profile: &Profile) {
        while self.graph.bytes() > self.max_bytes {
            self.graph.forget_lighter_half();
            self.is_pruned = true;
        }
        while self.breakdown.bytes() > self.max_bytes / 4 {
            self.breakdown.join_lighter_half();
        }
        self.graph.add(&Stacks::of(profile, Grain::Functions), &profile.samples);
        self.weight_of_a_sample = self.weight_of_a_sample.max(Noise::weight_of_a_sample(profile));
        if let Some(key) = self.by {
            self.breakdown = std::mem::take(&mut self.breakdown).and(&profile.samples, key);
        }
    }
}

#[derive(Serialize)]
pub struct Tables {
    functions: Vec<Total>,
    /// Caller and callee, as places in `functions`, and the weight.
    calls: Vec<(usize, usize, u64)>,
    lacks_light_functions: bool,
    values: Ranking,
    base: Option<Base>,
}

#[derive(Serialize)]
struct Base {
    range: [u128; 2],
    total: u64,
    scale: f64,
    functions: Vec<Change>,
    values: Vec<Change>,
}

impl Tables {
    pub fn of(sums: &Sums, base: Option<(Sums, [u128; 2])>, normalize: bool) -> Self {
        let mut functions = sums.graph.totals();
        let count = functions.len();
        functions[MAX_FUNCTIONS.min(count)..].sort_by_key(|it| Reverse(it.weight.total));
        functions.truncate(2 * MAX_FUNCTIONS);
        let places: HashMap<_, _> = functions.iter().map(|it| &*it.name).zip(0..).collect();
        let placed =
            |(caller, callee, weight)| Some((*places.get(caller)?, *places.get(callee)?, weight));
        let mut calls: Vec<_> = sums.graph.calls().filter_map(placed).collect();
        calls.sort_unstable_by_key(|&(caller, callee, weight)| (Reverse(weight), caller, callee));
        let lacks_light_functions =
            sums.is_pruned || count > functions.len() || calls.len() > MAX_CALLS;
        calls.truncate(MAX_CALLS);
        functions.iter_mut().for_each(|it| shorten(&mut it.name));

        let mut values = sums.breakdown.ranking();
        let base = base.map(|(base, range)| {
            let total = base.graph.total;
            let scale = if normalize { sums.graph.total as f64 / total.max(1) as f64 } else { 1.0 };
            let comparison =
                Comparison::new(Noise([base.weight_of_a_sample, sums.weight_of_a_sample]), scale);
            let cut = |mut changes: Vec<Change>| {
                changes.truncate(MAX_FUNCTIONS);
                changes.iter_mut().for_each(|it| shorten(&mut it.name));
                changes
            };
            let functions = cut(comparison.functions(&base.graph, &sums.graph));
            Base {
                range,
                total,
                scale,
                functions,
                values: cut(comparison.values(&base.breakdown.ranking(), &values)),
            }
        });
        values.truncate(MAX_VALUES);
        Self { functions, calls, lacks_light_functions, values, base }
    }
}

fn shorten(name: &mut String) {
    *name = printable(&name[..name.floor_char_boundary(MAX_NAME_BYTES)]);
}
