//! Works rules out from the instructions of code that no table covers. What cannot be shown gets
//! no rule.

mod aarch64;
mod calls;
mod decoder;
mod exit;
mod instruction;
pub(super) mod landing;
mod reach;
mod region;
mod resolver;
mod search;
mod state;
mod stubs;
mod threads;
mod trace;
mod tracer;
mod x86_64;

use std::{ops::Range, sync::OnceLock};

use sframe_common::arch::Arch;

use self::{
    region::{Origin, Region, gaps},
    stubs::Stubs,
};
use super::spans::{Spans, intersection};
use crate::{sys::memory::Held, tables::elf::Binary};

pub use self::calls::{CALL_BYTES, Call, call_ending, ends_stack};
pub use self::exit::{Exit, exit_from, look_ahead};
pub(super) use self::{
    decoder::Reader,
    instruction::{Convention, Effect, Flow, Instruction},
};
pub(super) use self::{reach::Reach, threads::REACH as CONTEXT_BYTES};

/// How far from a page the functions that reach into it are looked for.
const SEARCH_BYTES: u64 = 24 << 10;
/// How far from a page their jumps are followed.
const FOLLOW_BYTES: u64 = 64 << 10;

/// Gives the addresses of the tables' functions that overlap a range.
pub(super) type Bounds<'a> = &'a dyn Fn(&Range<u64>) -> Vec<Range<u64>>;

pub(super) struct Code {
    arch: Arch,
    /// Where the file has instructions, ascending.
    ranges: Vec<Range<u64>>,
    stubs: OnceLock<Stubs>,
    /// Ascending, and one for each start.
    symbols: OnceLock<Held<Range<u64>>>,
}

impl Code {
    pub fn find(binary: &Binary, arch: Arch) -> Self {
        // Segments often hold constants too, which only the sections tell apart.
        let mut ranges = binary.code_sections();
        if ranges.is_empty() {
            ranges.extend(binary.code_segments().into_iter().map(|segment| segment.addresses));
        }
        for range in &mut ranges {
            let in_file = binary.bytes_at(range.start).len() as u64;
            range.end = range.end.min(range.start.saturating_add(in_file));
        }
        ranges.sort_unstable_by_key(|range| range.start);
        Self {
            arch,
            ranges: gaps(&ranges, Vec::new()),
            stubs: OnceLock::new(),
            symbols: OnceLock::new(),
        }
    }

    /// Whether `tables` leave more of `window` than padding.
    pub fn has_gaps(&self, binary: &Binary, window: &Range<u64>, tables: &Spans) -> bool {
        let reader = Reader::new(binary, self.arch);
        let mut gaps = self.within(window).into_iter().flat_map(|code| tables.gaps(code));
        gaps.any(|gap| reader.skip_padding(gap.start, gap.end) < gap.end)
    }

    /// Rules for what `tables` and the code at the entry point, `start`, leave of `window`.
    pub fn fill(
        &self,
        binary: &Binary,
        window: &Range<u64>,
        tables: &Spans,
        start: &Reach,
        bounds: Bounds,
    ) -> Spans {
        if !self.has_gaps(binary, window, tables) {
            return Spans::default();
        }
        let mut reader = Reader::new(binary, self.arch);
        let stubs = self.stubs.get_or_init(|| Stubs::find(&mut reader));
        let (searched, followed) = (widened(window, SEARCH_BYTES), widened(window, FOLLOW_BYTES));
        let functions = bounds(&followed);
        let covered = functions.iter().chain(&start.code).cloned().collect();
        let mut region = Region::new(reader, gaps(&self.within(&followed), covered));

        for plt in &stubs.plts {
            region.add_plt(&intersection(plt, &widened(window, CONTEXT_BYTES)));
        }
        let entries = stubs.entries.iter().chain(&start.callees).copied();
        let entries: Vec<_> = entries.filter(|entry| region.gap_at(*entry).is_some()).collect();
        region.called.extend(&entries);
        for entry in entries {
            region.add_function(entry, Origin::Called, 1);
        }
        for function in functions.iter().filter(|function| window.contains(&function.end)) {
            region.add_run_on(function, |address| tables.rule_at(address));
        }

        // A file with no table at all, like arm64's vDSO, is one stretch however short it is.
        let is_bare = functions.is_empty();
        let mut near = region.gaps.clone();
        near.retain(|gap| !intersection(gap, &searched).is_empty());
        let (long, short): (Vec<_>, Vec<_>) =
            near.into_iter().partition(|gap| is_bare || region.is_long(gap));
        if !long.is_empty() {
            region.symbols = self.symbols(binary);
        }
        for gap in &long {
            let mut part = intersection(gap, &(searched.start..window.end));
            if let Some(symbol) =
                region.symbol_before(window.start).filter(|it| it.contains(&part.start))
            {
                part.start = symbol.start.max(gap.start);
            }
            region.add_stretch(&part);
        }
        for gap in short.iter().filter(|gap| !intersection(gap, window).is_empty()) {
            region.add_isolated(gap, &long);
        }
        region.spans(window)
    }

    /// The places in `window` where a thread may be asked for.
    pub fn clone_numbers(&self, binary: &Binary, window: &Range<u64>) -> Vec<u64> {
        threads::clone_numbers(&mut Reader::new(binary, self.arch), &self.within(window))
    }

    /// Rules for the starts of threads and coroutines, to replace those of `spans`.
    pub fn thread_marks(
        &self,
        binary: &Binary,
        clone_numbers: &[u64],
        functions: &[Range<u64>],
        spans: &Spans,
    ) -> Spans {
        threads::marks(&mut Reader::new(binary, self.arch), clone_numbers, functions, spans)
    }

    /// Rules for lazy resolvers whose tables are wrong, to replace those of `spans`.
    pub fn resolver_marks(
        &self,
        binary: &Binary,
        functions: &[Range<u64>],
        spans: &Spans,
    ) -> Spans {
        resolver::marks(Reader::new(binary, self.arch), functions, spans)
    }

    /// What runs from `entry`, which no table covers, without a call.
    pub fn reach(&self, binary: &Binary, entry: u64, bounds: Bounds) -> Reach {
        let followed = widened(&(entry..entry), FOLLOW_BYTES);
        let gaps = gaps(&self.within(&followed), bounds(&followed));
        let mut region = Region::new(Reader::new(binary, self.arch), gaps);
        region.symbols = self.symbols(binary);
        Reach::from(&mut region, entry)
    }

    pub fn within(&self, window: &Range<u64>) -> Vec<Range<u64>> {
        let first = self.ranges.partition_point(|range| range.end <= window.start);
        let ranges = self.ranges[first..].iter().take_while(|range| range.start < window.end);
        ranges.map(|range| intersection(range, window)).collect()
    }

    fn symbols(&self, binary: &Binary) -> &[Range<u64>] {
        self.symbols.get_or_init(|| {
            let bytes = binary.function_symbols().count() * size_of::<Range<u64>>();
            Held::for_stacks(bytes as u64, || {
                let mut symbols: Vec<_> = binary.function_symbols().collect();
                symbols.sort_unstable_by_key(|symbol| (symbol.start, u64::MAX - symbol.end));
                symbols.dedup_by_key(|symbol| symbol.start);
                symbols
            })
        })
    }
}

pub(super) fn widened(range: &Range<u64>, bytes: u64) -> Range<u64> {
    range.start.saturating_sub(bytes)..range.end.saturating_add(bytes)
}
