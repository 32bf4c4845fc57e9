//! The code without tables around one page, and what has been found out about it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use sframe_common::rule::Rule;

use super::{decoder::Reader, instruction::Instruction};
use crate::tables::rows::spans::{Spans, intersection};

/// The instructions that one region may cost. What is left then gets no rules.
const WORK_LIMIT: usize = 1 << 20;

/// A bit for each of 256 KiB, which is more than a region spans.
const SETTLED_WORDS: usize = 4096;

/// Why a function is taken to start somewhere, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Other code ends before it.
    Guess,
    /// Compilers also give symbols to the cold parts that they split off.
    Symbol,
    Called,
}

pub struct Region<'a> {
    pub reader: Reader<'a>,
    /// Ascending and disjoint.
    pub gaps: Vec<Range<u64>>,
    /// Ascending by start.
    pub symbols: &'a [Range<u64>],
    /// The starts of functions that are certain.
    pub called: BTreeSet<u64>,
    /// Functions that a call has been seen not to return from.
    pub never_return: BTreeSet<u64>,
    /// Each instruction that has been settled: its end and its rule.
    pub rows: BTreeMap<u64, (u64, Rule)>,
    /// Which bytes `rows` have, by address modulo the length. It spares most searches of them.
    settled_bytes: Vec<u64>,
    work_left: usize,
}

impl<'a> Region<'a> {
    pub fn new(reader: Reader<'a>, gaps: Vec<Range<u64>>) -> Self {
        let (called, never_return, rows) = Default::default();
        let settled_bytes = vec![0; SETTLED_WORDS];
        Self {
            reader,
            gaps,
            symbols: &[],
            called,
            never_return,
            rows,
            settled_bytes,
            work_left: WORK_LIMIT,
        }
    }

    pub fn settle(&mut self, instruction: Range<u64>, rule: Rule) {
        self.rows.insert(instruction.start, (instruction.end, rule));
        for address in instruction {
            self.settled_bytes[(address / 64) as usize % SETTLED_WORDS] |= 1 << (address % 64);
        }
    }

    /// False only if no settled instruction has `address`.
    pub fn may_be_settled(&self, address: u64) -> bool {
        self.settled_bytes[(address / 64) as usize % SETTLED_WORDS] >> (address % 64) & 1 != 0
    }

    pub fn gap_at(&self, address: u64) -> Option<Range<u64>> {
        let gap = self.gaps.get(self.gaps.partition_point(|gap| gap.end <= address))?;
        gap.contains(&address).then(|| gap.clone())
    }

    /// The symbol that starts last, at or before `address`.
    pub fn symbol_before(&self, address: u64) -> Option<Range<u64>> {
        self.symbols[..self.symbols.partition_point(|it| it.start <= address)].last().cloned()
    }

    pub fn origin(&self, address: u64) -> Origin {
        if self.called.contains(&address) {
            Origin::Called
        } else if self.symbol_before(address).is_some_and(|symbol| symbol.start == address) {
            Origin::Symbol
        } else {
            Origin::Guess
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.work_left == 0
    }

    /// Counts one instruction's worth of work. `None` if there is none left.
    pub fn spend(&mut self) -> Option<()> {
        self.work_left = self.work_left.checked_sub(1)?;
        Some(())
    }

    pub fn instruction(&mut self, address: u64) -> Option<Instruction> {
        self.spend()?;
        self.reader.at(address)
    }

    /// The first address from `address` on that is not padding, if it is still in the same gap.
    pub fn after_padding(&mut self, address: u64) -> Option<u64> {
        let gap = self.gap_at(address)?;
        let next = self.reader.skip_padding(address, gap.end);
        self.work_left = self.work_left.saturating_sub((next - address) as usize / 16);
        // A function can start with what looks like padding.
        let called = self.called.range(address..next).next().copied();
        let symbol = self.symbol_before(next).map(|it| it.start).filter(|it| *it >= address);
        Some(called.or(symbol).unwrap_or(next)).filter(|next| *next < gap.end)
    }

    /// The end of the settled instruction that has `address`.
    pub fn settled_until(&self, address: u64) -> Option<u64> {
        if !self.may_be_settled(address) {
            return None;
        }
        let (_, (end, _)) = self.rows.range(..=address).next_back()?;
        Some(*end).filter(|end| *end > address)
    }

    pub fn spans(&self, window: &Range<u64>) -> Spans {
        let mut spans = Spans::default();
        for (start, (end, rule)) in self.rows.iter().filter(|(_, row)| row.1 != Rule::NONE) {
            spans.push(intersection(&(*start..*end), window), *rule);
        }
        spans
    }
}

/// What `covered`, in any order, leaves of `code`, which is ascending.
pub fn gaps(code: &[Range<u64>], mut covered: Vec<Range<u64>>) -> Vec<Range<u64>> {
    covered.sort_unstable_by_key(|range| range.start);
    let mut covered = covered.into_iter().peekable();
    let (mut gaps, mut start) = (Vec::new(), 0);
    for code in code {
        start = code.start.max(start);
        while let Some(next) = covered.next_if(|next| next.start < code.end) {
            gaps.extend(Some(start..next.start).filter(|gap| !gap.is_empty()));
            start = start.max(next.end);
        }
        gaps.extend(Some(start..code.end).filter(|gap| !gap.is_empty()));
        start = start.max(code.end);
    }
    gaps
}
