//! Finds the functions of a region, from the most certain to the least.

use std::ops::Range;

use sframe_common::rule::{Action, Rule};

use super::{
    instruction::{Convention, Flow},
    region::{Origin, Region},
    state::State,
    trace::Trace,
    tracer::{probe, trace},
};
use crate::tables::rows::spans::intersection;

/// From this much code on, a gap is a library that was built without tables.
const LONG_STRETCH_BYTES: u64 = 1024;
/// How much of a function is read to learn whether it ends after its table does.
const MAX_RUN_ON_BYTES: u64 = 1024;

impl Region<'_> {
    pub(super) fn accept(&mut self, trace: Trace) {
        trace.rows.into_iter().for_each(|(instruction, rule)| self.settle(instruction, rule));
    }

    fn trace_from(&mut self, start: u64, origin: Origin) -> Option<Trace> {
        if self.gap_at(start).is_none() || self.settled_until(start).is_some() {
            return None;
        }
        trace(self, start, &State::entry(&self.reader.arch), origin)
            .filter(|it| it.bears_out(origin))
    }

    /// Whether the code at `address` works as a function, and returns.
    pub fn is_function(&mut self, address: u64) -> bool {
        self.gap_at(address).is_some() && probe(self, address)
    }

    /// Adds a function, and those that it calls up to `depth` calls away. False if it is none.
    pub fn add_function(&mut self, start: u64, origin: Origin, depth: usize) -> bool {
        let mut waiting = vec![(start, origin, depth)];
        while let Some((start, origin, depth)) = waiting.pop() {
            let Some(trace) = self.trace_from(start, origin) else { continue };
            for &callee in &trace.callees {
                if self.called.insert(callee) && depth > 0 {
                    waiting.push((callee, Origin::Called, depth - 1));
                }
            }
            self.accept(trace);
        }
        self.settled_until(start).is_some()
    }

    /// In a PLT, every run of instructions is a stub.
    pub fn add_plt(&mut self, plt: &Range<u64>) {
        let parts = self.gaps.iter().map(|gap| intersection(gap, plt));
        let parts = parts.filter(|part| !part.is_empty()).collect();
        let gaps = std::mem::replace(&mut self.gaps, parts);
        let mut starts = Vec::new();
        for part in self.gaps.clone() {
            let mut next = self.after_padding(part.start);
            while let Some(start) = next {
                starts.push(start);
                next = self.after_run(start);
            }
        }
        // The first stub comes last, since on x86_64 the others push a word before they go there.
        for start in starts.into_iter().rev() {
            self.add_function(start, Origin::Called, 0);
        }
        self.gaps = gaps;
    }

    /// Carries a function on into the gap after it, if its table ends before its code does.
    pub fn add_run_on(&mut self, function: &Range<u64>, rule_at: impl Fn(u64) -> Option<Rule>) {
        if function.end - function.start > MAX_RUN_ON_BYTES
            || self.after_padding(function.end) != Some(function.end)
        {
            return;
        }
        let own = self.reader.sweep(function.start).take_while(|(at, _)| *at < function.end);
        let Some((at, last)) = own.last() else { return };
        let runs_on = matches!(last.flow, Flow::Next | Flow::Branch(..))
            && at + u64::from(last.length) == function.end
            && self.reader.skip_padding(at, function.end) == at;
        if let Some(Rule { action: Action::Step(step), .. }) = rule_at(at).filter(|_| runs_on) {
            let mut state = State::of(&self.reader.arch, step);
            state.run(&self.reader.arch, &last);
            if let Some(trace) = trace(self, function.end, &state, Origin::Called) {
                self.accept(trace);
            }
        }
    }

    /// Whether a gap has much code besides padding and what is settled already.
    pub fn is_long(&mut self, gap: &Range<u64>) -> bool {
        let (mut bytes, mut address) = (0, gap.start);
        while bytes < LONG_STRETCH_BYTES
            && let Some(start) = self.next_unsettled(address).filter(|it| *it < gap.end)
        {
            address = self.end_of(start).0;
            bytes += address - start;
        }
        bytes >= LONG_STRETCH_BYTES
    }

    /// Adds the functions that start in `part` of a long stretch.
    pub fn add_stretch(&mut self, part: &Range<u64>) {
        let symbols = self.symbols;
        let first = symbols.partition_point(|symbol| symbol.start < part.start);
        let depth = if symbols.is_empty() { usize::MAX } else { 2 };
        for symbol in symbols[first..].iter().take_while(|symbol| symbol.start < part.end) {
            self.add_function(symbol.start, self.origin(symbol.start), depth);
        }
        self.guess(part, |region, start| region.add_function(start, region.origin(start), depth));
    }

    /// Adds the routines of a short gap that keep a frame pointer or leave the stack alone, or that
    /// call into one of the `long` stretches and so belong to it, as a `main` does that the linker
    /// has set apart.
    pub fn add_isolated(&mut self, gap: &Range<u64>, long: &[Range<u64>]) {
        let untouched = State::entry(&self.reader.arch).rule(&self.reader.arch);
        let is_leaf = |trace: &Trace| {
            trace.returns
                && !trace.is_suspect
                && trace.rows.iter().all(|(_, rule)| *rule == untouched)
        };
        let is_wanted = |trace: &Trace| {
            ((trace.links || is_leaf(trace)) && !trace.calls_unlinked)
                || long.iter().any(|stretch| trace.callees.range(stretch.clone()).next().is_some())
        };
        self.guess(gap, |region, start| {
            let trace = region.trace_from(start, region.origin(start)).filter(is_wanted);
            trace.map(|trace| region.accept(trace)).is_some()
        });
    }

    /// Offers `add` each place in `part` where code starts after other code has ended.
    fn guess(&mut self, part: &Range<u64>, add: impl Fn(&mut Self, u64) -> bool) {
        let mut next = Some(part.start);
        // A part that starts inside its gap may start inside an instruction.
        if self.gap_at(part.start).is_some_and(|gap| gap.start != part.start) {
            next = self.after_run(part.start).and_then(|second| self.after_run(second));
        }
        while let Some(start) =
            next.and_then(|it| self.next_unsettled(it)).filter(|it| *it < part.end)
        {
            next = match self.symbol_before(start).filter(|symbol| symbol.contains(&start)) {
                Some(symbol) if symbol.start != start => Some(symbol.end),
                _ if add(self, start) => Some(start),
                _ => self.after_run(start),
            };
        }
    }

    fn next_unsettled(&mut self, mut address: u64) -> Option<u64> {
        loop {
            self.spend()?;
            if self.settled_until(address).is_none() {
                address = self.after_padding(address)?;
            }
            match self.settled_until(address) {
                Some(end) => address = end,
                None => return Some(address),
            }
        }
    }

    /// Where the instruction or the junk at `address` ends, and whether its run ends with it.
    fn end_of(&mut self, address: u64) -> (u64, bool) {
        let Some(instruction) = self.instruction(address) else {
            let alignment = Convention::of(&self.reader.arch).instruction_alignment;
            return ((address | (alignment - 1)).saturating_add(1), false);
        };
        let end = address + u64::from(instruction.length);
        let ends_run = match instruction.flow {
            Flow::Next | Flow::Branch(..) => false,
            Flow::Call(_) | Flow::SystemCall => self.after_padding(end) != Some(end),
            Flow::Jump(_) | Flow::IndirectJump | Flow::Return(_) | Flow::Trap => true,
        };
        (end, ends_run)
    }

    /// The start of the next run of instructions in the same gap.
    fn after_run(&mut self, mut address: u64) -> Option<u64> {
        let gap = self.gap_at(address)?;
        while address < gap.end && !self.is_exhausted() {
            let (end, ends_run) = self.end_of(address);
            if ends_run || self.origin(end) != Origin::Guess || self.rows.contains_key(&end) {
                return self.after_padding(end);
            }
            address = end;
        }
        None
    }
}
