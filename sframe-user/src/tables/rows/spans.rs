//! Rules over ranges of addresses, and ways to layer them.

use std::{iter, mem, ops::Range};

use sframe_common::rule::Rule;

/// Ascending, disjoint and none empty.
#[derive(Default)]
pub(super) struct Spans(Vec<(Range<u64>, Rule)>);

impl Spans {
    pub fn with_capacity(spans: usize) -> Self {
        Self(Vec::with_capacity(spans))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn of(addresses: Range<u64>, rule: Rule) -> Self {
        let mut spans = Self::default();
        spans.push(addresses, rule);
        spans
    }

    pub fn join<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mut spans = Self::with_capacity(parts.clone().map(Self::len).sum());
        parts.for_each(|part| spans.append(part));
        spans
    }

    /// Adds the part of `addresses` that lies after all spans so far.
    #[inline]
    pub fn push(&mut self, addresses: Range<u64>, rule: Rule) {
        let start = self.0.last().map_or(0, |(last, _)| last.end).max(addresses.start);
        match self.0.last_mut() {
            _ if start >= addresses.end => {}
            Some((last, same)) if last.end == start && *same == rule => last.end = addresses.end,
            _ => self.0.push((start..addresses.end, rule)),
        }
    }

    pub fn append(&mut self, later: &Self) {
        self.extend(&later.0);
    }

    /// `later` is a part of other spans, so once one of them is in, the rest need no checks.
    fn extend(&mut self, later: &[(Range<u64>, Rule)]) {
        for (index, (addresses, rule)) in later.iter().enumerate() {
            self.push(addresses.clone(), *rule);
            if self.0.last().is_some_and(|(last, own)| last.end == addresses.end && own == rule) {
                return self.0.extend_from_slice(&later[index + 1..]);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Range<u64>, Rule)> {
        self.0.iter().cloned()
    }

    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        self.pieces(address..address.checked_add(1)?).next()?.1
    }

    /// Cuts `range` into pieces that have one rule, or none.
    pub fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Option<Rule>)> {
        let mut next = self.0.partition_point(|(addresses, _)| addresses.end <= range.start);
        let mut rest = range;
        iter::from_fn(move || {
            let (end, rule) = match self.0.get(next) {
                _ if rest.is_empty() => return None,
                Some((addresses, _)) if addresses.start > rest.start => (addresses.start, None),
                Some((addresses, rule)) => (addresses.end, Some(*rule)),
                None => (rest.end, None),
            };
            next += usize::from(rule.is_some());
            let piece = intersection(&rest, &(0..end));
            rest.start = piece.end;
            Some((piece, rule))
        })
    }

    /// The parts of `range` that have no rule.
    pub fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let spans = self.overlapping(&range).iter().map(|(addresses, _)| addresses.clone());
        let mut start = range.start;
        spans.chain(iter::once(range.end..range.end)).filter_map(move |next| {
            Some(mem::replace(&mut start, next.end)..next.start).filter(|gap| !gap.is_empty())
        })
    }

    fn overlapping(&self, range: &Range<u64>) -> &[(Range<u64>, Rule)] {
        let rest = &self.0[self.0.partition_point(|(addresses, _)| addresses.end <= range.start)..];
        &rest[..rest.partition_point(|(addresses, _)| addresses.start < range.end)]
    }

    /// These rules, and those of `below` in the gaps.
    pub fn over(self, below: Self) -> Self {
        match (self.0.is_empty(), below.0.is_empty()) {
            (true, _) => below,
            (_, true) => self,
            _ => self.layered(&below, |above, _| above),
        }
    }

    /// These rules, replaced by `marks` wherever they do not already have the same action.
    pub fn marked(self, marks: &Self) -> Self {
        if marks.0.is_empty() {
            return self;
        }
        marks.layered(&self, |mark, own| if own.action == mark.action { own } else { mark })
    }

    fn layered(&self, below: &Self, choose: impl Fn(Rule, Rule) -> Rule) -> Self {
        let mut spans = Self(Vec::with_capacity(self.0.len().max(below.0.len())));
        for (range, above) in self.pieces(0..u64::MAX) {
            let Some(above) = above else {
                spans.copy(below, &range);
                continue;
            };
            for (piece, below) in below.pieces(range) {
                spans.push(piece, below.map_or(above, |below| choose(above, below)));
            }
        }
        spans
    }

    /// Adds what `other` has in `range`.
    fn copy(&mut self, other: &Self, range: &Range<u64>) {
        let Some((last, rest)) = other.overlapping(range).split_last() else { return };
        if let Some((first, inner)) = rest.split_first() {
            self.push(intersection(&first.0, range), first.1);
            self.extend(inner);
        }
        self.push(intersection(&last.0, range), last.1);
    }

    pub fn rows(&self, page: &Range<u64>) -> Vec<Row> {
        let spans = self.overlapping(page);
        let mut rows = Vec::with_capacity(2 * spans.len() + 1);
        let (mut end, mut is_after_none) = (page.start, false);
        // Spans that touch differ already, so only gaps can repeat a neighbour's rule.
        let mut add = |start: u64, rule: &Rule| {
            let is_none = *rule == Rule::NONE;
            if !(mem::replace(&mut is_after_none, is_none) && is_none) {
                rows.push(Row { offset: (start.max(page.start) - page.start) as u16, rule: *rule });
            }
        };
        for (addresses, rule) in spans {
            if end < addresses.start {
                add(end, &Rule::NONE);
            }
            add(addresses.start, rule);
            end = addresses.end;
        }
        if end < page.end {
            add(end, &Rule::NONE);
        }
        rows
    }
}

/// A rule that holds from `offset` in its page up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u16,
    pub rule: Rule,
}

pub(super) fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

#[cfg(test)]
mod tests {
    use sframe_common::rule::{Action, Source};

    use super::*;

    const END: u64 = 24;
    const RULES: [Rule; 3] = [
        Rule::NONE,
        Rule { action: Action::Root, source: Source::Code },
        Rule { action: Action::Signal, source: Source::Code },
    ];

    fn random(rng: &mut fastrand::Rng) -> Spans {
        let mut spans = Spans::default();
        for start in 0..rng.u64(..END) {
            if let Some(rule) = RULES.get(rng.usize(..5)) {
                spans.push(start..start + 1, *rule);
            }
        }
        spans
    }

    fn by_address(rule_at: impl Fn(u64) -> Option<Rule>) -> Spans {
        let mut spans = Spans::default();
        for (at, rule) in (0..END).filter_map(|at| Some((at, rule_at(at)?))) {
            spans.push(at..at + 1, rule);
        }
        spans
    }

    #[test]
    fn bulk_operations_agree_with_going_address_by_address() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (a, b) = (random(&mut rng), random(&mut rng));
            let range = rng.u64(..END / 2)..rng.u64(END / 2..END);

            let gaps = a.pieces(range.clone()).filter(|(_, rule)| rule.is_none());
            assert!(a.gaps(range.clone()).eq(gaps.map(|(gap, _)| gap)));

            let row = |at: u64| Row {
                offset: (at - range.start) as u16,
                rule: a.rule_at(at).unwrap_or(Rule::NONE),
            };
            let mut rows: Vec<_> = range.clone().map(row).collect();
            rows.dedup_by_key(|row| row.rule);
            assert_eq!(a.rows(&range), rows);

            let a_end = a.0.last().map_or(0, |(last, _)| last.end);
            let joined = by_address(|at| if at < a_end { a.rule_at(at) } else { b.rule_at(at) });
            assert_eq!(Spans::join([&a, &b].into_iter()).0, joined.0);

            let layered = by_address(|at| a.rule_at(at).or(b.rule_at(at)));
            assert_eq!(a.over(b).0, layered.0);
        }
    }
}
