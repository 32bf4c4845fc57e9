//! What has changed between two profiles, and which function explains it.

use foldhash::{HashMap, fast::RandomState};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::{Graph, Weight};
use crate::profile::{Profile, Ranking, ValueType};

/// In standard deviations. One function in 370 gets beyond this by chance.
const NOISE: f64 = 3.0;
/// So many are taken off a change before it is ranked.
const DOUBT: f64 = 2.0;

/// The weight of one sample, in the base and in the profile. 0 where values are not sampled.
#[derive(Clone, Copy, Serialize)]
pub struct Noise(pub [f64; 2]);

impl Noise {
    pub fn weight_of_a_sample(profile: &Profile) -> f64 {
        match &profile.sample_types[0] {
            count if count.name == "samples" => 1.0,
            cpu if *cpu == ValueType::cpu() && *cpu == profile.period_type => profile.period as f64,
            _ => 0.0,
        }
    }

    /// Counts of samples vary by their square roots.
    fn deviation(self, [old, new]: [f64; 2]) -> f64 {
        (self.0[0] * old + self.0[1] * new).sqrt()
    }

    fn covers(self, values: [u64; 2]) -> bool {
        let [old, new] = values.map(|value| value as f64);
        old != new && (new - old).abs() <= NOISE * self.deviation([old, new])
    }

    fn certain_part(self, [old, new]: [f64; 2]) -> f64 {
        (new - old).abs() - DOUBT * self.deviation([old, new])
    }
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub base: Weight,
    #[serde(flatten)]
    pub new: Weight,
    pub self_is_noise: bool,
    pub total_is_noise: bool,
}

pub struct Comparison {
    /// What the base's weights are multiplied by.
    scale: f64,
    noise: Noise,
}

impl Comparison {
    pub fn new(Noise([base, new]): Noise, scale: f64) -> Self {
        Self { scale, noise: Noise([base * scale, new]) }
    }

    fn change(&self, name: &str, base: Weight, new: Weight) -> Change {
        let scaled = |value: u64| {
            if self.scale == 1.0 { value } else { (value as f64 * self.scale).round() as u64 }
        };
        let base = Weight { own: scaled(base.own), total: scaled(base.total) };
        Change {
            name: name.to_owned(),
            base,
            new,
            self_is_noise: self.noise.covers([base.own, new.own]),
            total_is_noise: self.noise.covers([base.total, new.total]),
        }
    }

    /// Those that have changed, led by the one that explains the most. A function explains the change
    /// in its own weight, or the change in its total that no single callee accounts for.
    pub fn functions(&self, base: &Graph, new: &Graph) -> Vec<Change> {
        let names: IndexSet<_, RandomState> = new.names().chain(base.names()).collect();
        let changes =
            names.iter().map(|name| self.change(name, base.weight(name), new.weight(name)));
        let mut changes: Vec<_> = changes.collect();
        let (drift, callees) = (drift(&changes), self.callees(base, new));
        let explained = |change: &Change| {
            let own =
                self.noise.certain_part([change.base.own, change.new.own].map(|it| it as f64));
            let [old, new] = [change.base.total as f64 * drift, change.new.total as f64];
            let alike =
                |[before, after]: &[f64; 2]| (after - before * drift) * (new - old).signum();
            let calls = callees.get(&*change.name).into_iter().flat_map(HashMap::values);
            let Some(call) = calls.max_by(|a, b| alike(a).total_cmp(&alike(b))) else { return own };
            let rest = [(old - call[0] * drift).max(0.0), (new - call[1]).max(0.0)];
            let is_left = alike(call) < (new - old).abs();
            if is_left {
                own.max(self.noise.certain_part(rest).min(self.noise.certain_part([old, new])))
            } else {
                own
            }
        };
        changes.retain(|change| change.base != change.new);
        changes.sort_by_cached_key(|it| {
            let sizes = (it.base.own.abs_diff(it.new.own), it.base.total.abs_diff(it.new.total));
            (std::cmp::Reverse((explained(it).round() as u64, sizes)), it.name.clone())
        });
        changes
    }

    fn callees<'a>(
        &self,
        base: &'a Graph,
        new: &'a Graph,
    ) -> HashMap<&'a str, HashMap<&'a str, [f64; 2]>> {
        let mut all = HashMap::<_, HashMap<_, [f64; 2]>>::default();
        for (side, (graph, scale)) in [(base, self.scale), (new, 1.0)].into_iter().enumerate() {
            for (caller, callee, weight) in graph.calls() {
                all.entry(caller).or_default().entry(callee).or_default()[side] =
                    weight as f64 * scale;
            }
        }
        all
    }

    /// Of a label's values, the largest change first.
    pub fn values(&self, base: &Ranking, new: &Ranking) -> Vec<Change> {
        let mut values = IndexMap::<&str, [Weight; 2], RandomState>::default();
        for (side, ranking) in [base, new].into_iter().enumerate() {
            for (value, total) in ranking {
                values.entry(value).or_default()[side] = Weight { own: *total, total: *total };
            }
        }
        let changes = values.into_iter().map(|(value, [base, new])| self.change(value, base, new));
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_cached_key(|it| {
            (std::cmp::Reverse(it.base.total.abs_diff(it.new.total)), it.name.clone())
        });
        changes
    }
}

/// By what factor the bulk of the functions has changed, as on a slower machine: the median over
/// the base's weight. No caller is blamed for that much.
fn drift(changes: &[Change]) -> f64 {
    let ratio = |it: &Change| (it.new.own as f64 / it.base.own as f64, it.base.own as f64);
    let mut ratios: Vec<_> = changes.iter().filter(|it| it.base.own > 0).map(ratio).collect();
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = ratios.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let is_median = |(_, weight): &&(f64, f64)| {
        left -= weight;
        left <= 0.0
    };
    ratios.iter().find(is_median).map_or(1.0, |(ratio, _)| *ratio)
}
