//! The names that a pattern selects, or else those nearest to it.

use std::collections::BTreeSet;

use super::wildcard::Wildcard;
use crate::sys::text::printable;

const SUGGESTIONS: usize = 5;
/// Comparing longer names costs much and helps nobody.
const MAX_BYTES: usize = 200;

/// At least one.
pub fn select<'a>(
    what: &str,
    pattern: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> anyhow::Result<BTreeSet<&'a str>> {
    let wildcard = Wildcard::new(pattern);
    let selected: BTreeSet<_> = names.clone().filter(|name| wildcard.matches(name)).collect();
    if selected.is_empty() {
        Err(not_found(what, pattern, names.map(str::to_owned)))
    } else {
        Ok(selected)
    }
}

pub fn not_found(what: &str, wanted: &str, names: impl Iterator<Item = String>) -> anyhow::Error {
    let score = |name: &str| {
        let bare = name.split('(').next().unwrap_or(name);
        strsim::normalized_damerau_levenshtein(wanted, bare)
            + if bare.contains(wanted) { 0.5 } else { 0.0 }
    };
    let mut scored: Vec<(f64, String)> =
        names.filter(|name| name.len() <= MAX_BYTES).map(|name| (score(&name), name)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup_by(|a, b| a.1 == b.1);
    let nearest: Vec<String> =
        scored.iter().take(SUGGESTIONS).map(|(_, name)| printable(name)).collect();
    match nearest[..] {
        [] => anyhow::anyhow!("there is no {what} {wanted:?}, nor any other"),
        _ => {
            anyhow::anyhow!("there is no {what} {wanted:?}; the nearest are {}", nearest.join(", "))
        }
    }
}
