//! Compares two profilers' views of one program.

use std::collections::BTreeMap;

use crate::report::{self, Series, Targets};

const TOP_FUNCTIONS: usize = 10;

/// Percentages, by function.
pub type Shares = BTreeMap<String, f64>;

/// The share of each innermost frame that `name` accepts, among stacks that have any.
pub fn of_folded<'a>(folded: &'a str, name: impl Fn(&'a str) -> Option<String>) -> Shares {
    let leaf = |line: &'a str| {
        let (stack, count) = line.rsplit_once(' ')?;
        Some((stack.rsplit(';').find_map(&name)?, count.parse().ok()?))
    };
    of_counts(folded.lines().filter_map(leaf))
}

pub fn of_counts(counts: impl Iterator<Item = (String, f64)>) -> Shares {
    let mut shares = Shares::new();
    counts.for_each(|(name, count)| *shares.entry(name).or_default() += count);
    let total: f64 = shares.values().sum();
    shares.values_mut().for_each(|share| *share *= 100.0 / total);
    shares
}

pub fn compare(language: &str, peer: &str, theirs: &Shares, ours: &Shares, targets: &mut Targets) {
    let mut top: Vec<_> = theirs.iter().collect();
    top.sort_by(|left, right| right.1.total_cmp(left.1));
    report::start_table(
        &format!("Innermost {language} function, %"),
        &["Function", peer, "sframe"],
    );
    let mut widest = 0.0_f64;
    for (function, theirs) in top.into_iter().take(TOP_FUNCTIONS) {
        let ours = ours.get(function).copied().unwrap_or_default();
        println!("| `{function}` | {theirs:.1} | {ours:.1} |");
        widest = widest.max((ours - theirs).abs());
    }
    let mut difference = Series::default();
    difference.push(widest);
    targets.at_most(&format!("Points from {peer}, in its top 10"), 3.0, &difference);
}
