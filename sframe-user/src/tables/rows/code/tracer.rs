//! Follows one function's control flow, and gives each instruction a state.
//!
//! Two kinds of edges are only assumed: that a call returns, and that an indirect jump leads to a
//! block which nothing else reaches. They are taken last. When one leads to a contradiction, it is
//! refuted and the function is traced again.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use sframe_common::{
    arch::Arch,
    rule::{Action, Rule},
};

use super::{
    instruction::{Flow, Instruction},
    region::{Origin, Region},
    state::State,
    trace::{Lessons, Trace},
};

pub enum Setback {
    Retry,
    Fail,
}

type Outcome = Result<(), Setback>;

/// An assumed edge.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Assumption {
    /// The end of the instruction before the block.
    from: u64,
    /// The block, after any padding.
    to: u64,
    /// SP was aligned here, so it is at the next call too. In another function it would seem 8 off.
    binds_alignment: bool,
    /// SP, if only another function would take it lower.
    final_sp: Option<i32>,
    /// The block lies where another function could start.
    could_start: bool,
    /// The trace's, when this was assumed.
    confirmations: usize,
}

struct Node {
    instruction: Instruction,
    state: State,
    /// The last assumption on the first path here.
    since: Option<Assumption>,
    /// For a call, that it returns.
    resumes: Option<Assumption>,
}

pub struct Tracer<'r, 'a> {
    arch: Arch,
    region: &'r mut Region<'a>,
    origin: Origin,
    /// Empty if no symbol tells the function's size.
    symbol: Range<u64>,
    lessons: &'r mut Lessons,
    /// Boxed, since the map would spend its time on moving them.
    nodes: BTreeMap<u64, Box<Node>>,
    changed: BTreeSet<u64>,
    waiting_calls: BTreeSet<u64>,
    /// The ends of instructions that nothing follows.
    dead_ends: BTreeSet<u64>,
    indirect_jumps: BTreeSet<u64>,
    /// Meeting the function's other blocks confirms a hole, but says nothing for its start.
    is_trying_hole: bool,
    trace: Trace,
}

impl<'r, 'a> Tracer<'r, 'a> {
    pub fn new(
        region: &'r mut Region<'a>,
        start: u64,
        origin: Origin,
        lessons: &'r mut Lessons,
    ) -> Self {
        let symbol = region.symbol_before(start).filter(|symbol| symbol.contains(&start));
        Self {
            arch: region.reader.arch,
            region,
            origin,
            symbol: symbol.unwrap_or_default(),
            lessons,
            nodes: BTreeMap::new(),
            changed: BTreeSet::new(),
            waiting_calls: BTreeSet::new(),
            dead_ends: BTreeSet::new(),
            indirect_jumps: BTreeSet::new(),
            is_trying_hole: false,
            trace: Trace::default(),
        }
    }

    pub fn run(&mut self, start: u64, state: &State) -> Outcome {
        let linked = self.lessons.starts_linked.then(|| State::linked(&self.arch));
        self.enter(start, linked.as_ref().unwrap_or(state), None)?;
        self.settle()?;
        let confirmed_start = self.trace.confirmations;
        self.is_trying_hole = true;
        while let Some((state, is_unique)) = self.switch_state()?
            && let Some((from, to)) = self.next_hole()
        {
            let confirmations = self.trace.confirmations;
            let assumption = self.assume(from, to, &state);
            let assumption =
                Some(Assumption { could_start: !self.symbol.contains(&to), ..assumption });
            self.enter(to, &state, assumption)?;
            self.settle()?;
            let is_certain = is_unique && self.symbol.contains(&to) && state.is_linked(&self.arch);
            if self.trace.confirmations == confirmations && !is_certain {
                return Err(self.refute(assumption));
            }
        }
        if !self.trace.returns {
            self.trace.confirmations = confirmed_start;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Trace {
        let rows = self.nodes.iter().map(|(start, node)| {
            (*start..start + u64::from(node.instruction.length), node.state.rule(&self.arch))
        });
        self.trace.rows = rows.collect();
        self.trace
    }

    fn settle(&mut self) -> Outcome {
        loop {
            if let Some(address) = self.changed.pop_first() {
                self.visit(address)?;
            } else if let Some(call) = self.waiting_calls.pop_first() {
                self.resume(call);
            } else {
                return Ok(());
            }
        }
    }

    fn refute(&mut self, assumption: Option<Assumption>) -> Setback {
        let is_new = assumption.is_some_and(|it| self.lessons.refuted.insert(it.from));
        if is_new && !self.region.is_exhausted() { Setback::Retry } else { Setback::Fail }
    }

    fn assume(&self, from: u64, to: u64, state: &State) -> Assumption {
        // With a frame pointer, generated code calls at any depth. There, alignment only counts
        // where another function could start.
        let could_start = !self.symbol.contains(&to) && (from != to || to.is_multiple_of(16));
        let is_aligned = state.can_call(&self.arch) == Some(true);
        let binds_alignment = is_aligned && (could_start || !state.is_linked(&self.arch));
        Assumption {
            from,
            to,
            binds_alignment,
            final_sp: state.final_sp(&self.arch),
            could_start,
            confirmations: self.trace.confirmations,
        }
    }

    fn visit(&mut self, address: u64) -> Outcome {
        self.region.spend().ok_or(Setback::Fail)?;
        let arch = self.arch;
        let Node { instruction, ref state, since, resumes } = *self.nodes[&address];
        let (mut state, end) = (state.clone(), address + u64::from(instruction.length));
        if since.is_some() && state.is_second_prologue(&arch, &instruction) {
            return Err(self.refute(since));
        }
        if since.is_none() && state.uses_callers_register(&instruction) {
            self.doubt_start()?;
        }
        if state.leaves_callers_frame(&arch, &instruction) {
            if self.is_trying_hole || self.origin == Origin::Guess || self.lessons.starts_linked {
                return Err(self.refute(since));
            }
            self.lessons.starts_linked = true;
            return Err(Setback::Retry);
        }
        if let Flow::Call(callee) = instruction.flow {
            // A call that is visited again to be resumed confirms nothing new.
            if resumes.is_none() {
                self.check_call(&state, since)?;
            }
            self.trace.callees.extend(callee.filter(|callee| *callee != end));
            // A call to the next instruction only pushes its address.
            if callee == Some(end) || (self.lessons.callees_pop && state.is_linked(&arch)) {
                state.forget_sp(&arch);
            }
        }
        let sp = state.sp(&arch);
        state.run(&arch, &instruction);
        let is_lowered = state.sp(&arch).is_some_and(|after| Some(after) < sp);
        if is_lowered && since.is_some_and(|it| it.final_sp == sp) {
            return Err(self.refute(since));
        }
        if state.is_linked(&arch) && !self.trace.links {
            self.trace.links = true;
            self.trace.confirmations += 1;
        }
        match instruction.flow {
            Flow::Next if self.origin_of(end) == Origin::Symbol => {
                self.leave(&state, state.can_leave(&arch, None), since)?;
            }
            Flow::Next => return self.follow(end, &state, since),
            Flow::Branch(target, _) => {
                self.follow(target, &state, since)?;
                return self.follow(end, &state, since);
            }
            Flow::Call(_) | Flow::SystemCall if resumes.is_some() => {
                return self.enter(end, &state, resumes);
            }
            Flow::Call(_) | Flow::SystemCall => _ = self.waiting_calls.insert(address),
            Flow::Jump(target) => {
                if self.region.gap_at(target).is_none() || self.origin_of(target) != Origin::Guess {
                    self.check_far_jump(&state, since)?;
                }
                self.follow(target, &state, since)?;
            }
            Flow::IndirectJump => {
                let is_first_sign =
                    since.is_some_and(|it| it.confirmations == self.trace.confirmations);
                if is_first_sign {
                    self.check_far_jump(&state, since)?;
                }
                self.check_popping(&state)?;
                self.indirect_jumps.insert(address);
            }
            Flow::Return(link) => {
                self.trace.returns |= self.leave(&state, state.can_leave(&arch, link), since)?;
            }
            Flow::Trap => {}
        }
        self.dead_ends.insert(end);
        Ok(())
    }

    /// With a frame, a jump leads to a case or a cold part. But where a function could start, it is
    /// as likely that function's tail call.
    fn check_far_jump(&mut self, state: &State, since: Option<Assumption>) -> Outcome {
        if since.is_some_and(|it| it.could_start)
            && state.can_leave(&self.arch, None) == Some(false)
        {
            return Err(self.refute(since));
        }
        Ok(())
    }

    fn doubt_start(&mut self) -> Outcome {
        if self.origin == Origin::Guess { Err(Setback::Fail) } else { Ok(()) }
    }

    fn check_call(&mut self, state: &State, since: Option<Assumption>) -> Outcome {
        let is_linked = state.is_linked(&self.arch);
        self.trace.calls_unlinked |= !is_linked;
        match state.can_call(&self.arch) {
            Some(true) => self.trace.confirmations += 1,
            Some(false) if since.is_some_and(|it| it.binds_alignment) => {
                return Err(self.refute(since));
            }
            Some(false) if !is_linked => {
                self.trace.is_suspect = true;
                if state.can_leave(&self.arch, None) == Some(true) {
                    self.doubt_start()?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A function that has taken its frame down and still finds SP too low has miscounted.
    fn check_popping(&mut self, state: &State) -> Outcome {
        let is_unlinked = state.was_linked && !state.is_linked(&self.arch);
        let is_off = is_unlinked && state.can_leave(&self.arch, None) == Some(false);
        if is_off && !std::mem::replace(&mut self.lessons.callees_pop, true) {
            return Err(Setback::Retry);
        }
        Ok(())
    }

    /// Checks a return or a tail call. True if it is known to be right.
    fn leave(
        &mut self,
        state: &State,
        is_balanced: Option<bool>,
        since: Option<Assumption>,
    ) -> Result<bool, Setback> {
        if is_balanced == Some(false) {
            self.check_popping(state)?;
            return Err(self.refute(since));
        }
        self.trace.confirmations += usize::from(is_balanced.is_some());
        Ok(is_balanced.is_some())
    }

    fn origin_of(&self, address: u64) -> Origin {
        let is_callee = self.trace.callees.contains(&address);
        if is_callee { Origin::Called } else { self.region.origin(address) }
    }

    /// Takes an edge that is certain, but may lead to another function.
    fn follow(&mut self, target: u64, state: &State, since: Option<Assumption>) -> Outcome {
        if self.nodes.contains_key(&target) {
            return self.merge(target, state, since);
        }
        let is_balanced = state.can_leave(&self.arch, None);
        match self.origin_of(target) {
            Origin::Guess => self.enter_anew(target, state, since),
            Origin::Symbol if is_balanced == Some(false) => self.enter_anew(target, state, since),
            Origin::Symbol | Origin::Called => self.leave(state, is_balanced, since).map(drop),
        }
    }

    fn enter(&mut self, address: u64, state: &State, since: Option<Assumption>) -> Outcome {
        if self.nodes.contains_key(&address) {
            return self.merge(address, state, since);
        }
        self.enter_anew(address, state, since)
    }

    fn enter_anew(&mut self, address: u64, state: &State, since: Option<Assumption>) -> Outcome {
        if self.region.may_be_settled(address)
            && let Some((_, settled)) = self.region.rows.get(&address)
        {
            let Action::Step(step) = settled.action else { return Ok(()) };
            let is_same = state.rule(&self.arch).action == Action::Step(step);
            if state.conflicts_with(&self.arch, &State::of(&self.arch, step)) {
                return Err(self.refute(since));
            }
            self.trace.confirmations += usize::from(is_same);
            return Ok(());
        }
        let Some(gap) = self.region.gap_at(address) else {
            self.trace.is_suspect = true;
            return Ok(());
        };
        self.trace.is_suspect |= !self.symbol.is_empty() && !self.symbol.contains(&address);
        let Some(instruction) = self.region.instruction(address) else {
            return Err(self.refute(since));
        };
        let last = address + u64::from(instruction.length) - 1;
        let before = self.nodes.range(..=last).next_back();
        let overlaps = before
            .is_some_and(|(at, it)| at + u64::from(it.instruction.length) > address)
            || (address..=last).any(|byte| self.region.settled_until(byte).is_some());
        if overlaps {
            return Err(self.refute(since));
        }
        if gap.contains(&last) {
            let node = Node { instruction, state: state.clone(), since, resumes: None };
            self.nodes.insert(address, Box::new(node));
            self.changed.insert(address);
        }
        Ok(())
    }

    fn merge(&mut self, address: u64, state: &State, since: Option<Assumption>) -> Outcome {
        let Some(node) = self.nodes.get_mut(&address) else { return Ok(()) };
        let earlier = node.since;
        if earlier != since && node.state != *state && node.state.conflicts_with(&self.arch, state)
        {
            let is_here = |assumption: &Assumption| assumption.to == address;
            return Err(match since.filter(is_here).or(earlier.filter(is_here)) {
                Some(culprit) => self.refute(Some(culprit)),
                // Either could be wrong, so both go.
                None => match [self.refute(earlier), self.refute(since)] {
                    [Setback::Fail, Setback::Fail] => Setback::Fail,
                    _ => Setback::Retry,
                },
            });
        }
        self.trace.confirmations += usize::from(earlier != since && self.is_trying_hole);
        if node.state == *state {
            return Ok(());
        }
        let joined = node.state.join(state);
        if joined != node.state {
            node.state = joined;
            self.changed.insert(address);
        }
        Ok(())
    }

    /// Assumes that a call returns, unless what follows it cannot be its continuation.
    fn resume(&mut self, call: u64) {
        let node = &self.nodes[&call];
        let from = call + u64::from(node.instruction.length);
        let (mut state, flow) = (node.state.clone(), node.instruction.flow);
        state.run(&self.arch, &node.instruction);
        let Some(to) = self.region.after_padding(from) else { return };
        let callee = if let Flow::Call(callee) = flow { callee } else { None };
        if self.lessons.refuted.contains(&from)
            || callee.is_some_and(|it| self.region.never_return.contains(&it))
        {
            return;
        }
        let assumption = self.assume(from, to, &state);
        let is_last = self.origin_of(to) != Origin::Guess
            || (self.symbol.contains(&call) && !self.symbol.contains(&to));
        if is_last {
            self.region.never_return.extend(callee);
        }
        let is_refuted = is_last
            || match self.nodes.get(&to) {
                Some(next) => next.state.conflicts_with(&self.arch, &state),
                None if !assumption.could_start || flow == Flow::SystemCall => false,
                None if self.lessons.is_probe => from != to,
                None => probe(self.region, to),
            };
        if let Some(node) = self.nodes.get_mut(&call).filter(|_| !is_refuted) {
            node.resumes = Some(assumption);
            self.changed.insert(call);
        }
    }

    /// The state in which indirect jumps enter the function's own blocks, and whether all such
    /// jumps have it. Those without a frame may be tail calls, so they give way to the others.
    fn switch_state(&mut self) -> Result<Option<(State, bool)>, Setback> {
        let mut joined: [Option<State>; 2] = [None, None];
        for jump in &self.indirect_jumps {
            self.region.spend().ok_or(Setback::Fail)?;
            let state = &self.nodes[jump].state;
            let is_frameless = state.can_leave(&self.arch, None) == Some(true);
            let kind = &mut joined[usize::from(is_frameless)];
            *kind = Some(kind.as_ref().map_or_else(|| state.clone(), |it| it.join(state)));
        }
        let [framed, frameless] = joined;
        let is_unique = framed.is_none() || frameless.is_none();
        // Without a symbol, a block that has no frame is found as a function of its own.
        let state = framed.or(frameless.filter(|_| !self.symbol.is_empty()));
        Ok(state.filter(|it| it.rule(&self.arch) != Rule::NONE).map(|it| (it, is_unique)))
    }

    /// Code after one of the function's instructions that nothing has reached.
    fn next_hole(&mut self) -> Option<(u64, u64)> {
        while let Some(from) = self.dead_ends.pop_first() {
            let Some(to) = self.region.after_padding(from) else { continue };
            let is_taken = self.lessons.refuted.contains(&from)
                || self.nodes.range(from..=to).next().is_some()
                || self.region.settled_until(to).is_some()
                || self.origin_of(to) != Origin::Guess
                || (!self.symbol.is_empty() && !self.symbol.contains(&to));
            if !is_taken {
                return Some((from, to));
            }
        }
        None
    }
}

pub fn trace(region: &mut Region, start: u64, state: &State, origin: Origin) -> Option<Trace> {
    attempt(region, start, state, origin, Lessons::default())
}

/// Whether the code at `start` works as a function, and returns.
pub fn probe(region: &mut Region, start: u64) -> bool {
    let (entry, lessons) =
        (State::entry(&region.reader.arch), Lessons { is_probe: true, ..Lessons::default() });
    attempt(region, start, &entry, Origin::Guess, lessons).is_some_and(|trace| trace.returns)
}

fn attempt(
    region: &mut Region,
    start: u64,
    state: &State,
    origin: Origin,
    mut lessons: Lessons,
) -> Option<Trace> {
    loop {
        let mut tracer = Tracer::new(region, start, origin, &mut lessons);
        match tracer.run(start, state) {
            Ok(()) => return Some(tracer.finish()),
            Err(Setback::Retry) => {}
            Err(Setback::Fail) => return None,
        }
    }
}
