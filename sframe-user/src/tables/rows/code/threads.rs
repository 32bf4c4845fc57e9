//! Finds where threads and coroutines begin, whatever the tables say of that code.

use std::ops::Range;

use memchr::memmem;
use sframe_common::rule::{Action, Cfa, RESULT_REGISTER, Rule, Source};

use super::{
    decoder::Reader,
    instruction::{Condition, Convention, Effect, Flow},
    state::State,
};
use crate::tables::rows::{normal::ROOT, spans::Spans};

/// No part of a thread's start has more instructions.
const MAX_STEPS: usize = 16;
/// Nor do its parts lie further apart.
pub const REACH: u64 = 256;

type Marks = Vec<(Range<u64>, Rule)>;

/// The places in `code` that load the number of `clone`, and go on to the call.
pub fn clone_numbers(reader: &mut Reader, code: &[Range<u64>]) -> Vec<u64> {
    let mut found = Vec::new();
    for code in code {
        let bytes = reader.binary.bytes_at(code.start);
        let bytes = bytes.get(..(code.end - code.start) as usize).unwrap_or(bytes);
        for needle in Convention::of(&reader.arch).clone_numbers {
            found.extend(memmem::find_iter(bytes, needle).map(|at| code.start + at as u64));
        }
    }
    found.retain(|start| system_call(reader, *start).is_some());
    found
}

/// The instruction that takes the number which is loaded at `start`.
fn system_call(reader: &mut Reader, start: u64) -> Option<Range<u64>> {
    let number = Convention::of(&reader.arch).system_call_number;
    let mut setup = reader.sweep(start).take(MAX_STEPS).skip(1);
    let (at, call) = setup.find(|(_, it)| it.flow != Flow::Next || it.writes(number))?;
    (call.flow == Flow::SystemCall).then_some(at..at + u64::from(call.length))
}

/// The rules that replace those of `spans`.
pub fn marks(
    reader: &mut Reader,
    clone_numbers: &[u64],
    functions: &[Range<u64>],
    spans: &Spans,
) -> Spans {
    let mut marks = Marks::new();
    for start in clone_numbers {
        marks.extend(clone(reader, *start, spans).unwrap_or_default());
    }
    for function in functions {
        if reader.starts_with_prologue(function.start) {
            continue;
        }
        marks.extend(coroutine(reader, function, spans).unwrap_or_default());
    }
    marks.sort_by_key(|(addresses, _)| addresses.start);
    let mut spans = Spans::default();
    marks.into_iter().for_each(|(addresses, rule)| spans.push(addresses, rule));
    spans
}

/// The code after a `clone`, whose number is loaded at `start`, if the child is on a new stack.
/// It is if it calls a function without making a frame, which a child of `fork` would never do.
fn clone(reader: &mut Reader, start: u64, spans: &Spans) -> Option<Marks> {
    let arch = reader.arch;
    let Range { start: at, end: shared } = system_call(reader, start)?;
    let (decided, child) = fork_in_the_road(reader, shared)?;

    let Action::Step(step) = spans.rule_at(at)?.action else { return None };
    let mut state = State::of(&arch, step);
    let mut path = reader.sweep(child).take(MAX_STEPS);
    let (entered, first) = path.find(|(_, instruction)| {
        instruction.flow != Flow::Next || {
            state.run(&arch, instruction);
            false
        }
    })?;
    let had_no_frame = State::of(&arch, step).can_leave(&arch, None) == Some(true);
    let made_none =
        state.sp(&arch).is_none_or(|sp| sp >= State::entry(&arch).sp(&arch).unwrap_or(0));
    let is_root = spans.rule_at(entered).is_some_and(|rule| rule.action == Action::Root);
    if !matches!(first.flow, Flow::Call(_)) || !(is_root || (had_no_frame && made_none)) {
        return None;
    }
    // The thread's function returns to a system call that ends it.
    let exit =
        path.find(|(_, it)| it.flow != Flow::Next).filter(|it| it.1.flow == Flow::SystemCall);
    let (last, instruction) = exit.unwrap_or((entered, first));

    let mut marks = vec![(child..last + u64::from(instruction.length), ROOT)];
    for (addresses, rule) in spans.pieces(shared..decided) {
        if let Some(Rule { action: Action::Step(step), source }) = rule
            && matches!(step.cfa, Cfa::Register(..))
        {
            marks.push((addresses, Rule { action: Action::AfterClone(step), source }));
        }
    }
    Some(marks)
}

/// The end of the instructions that test a system call's result, and where they go if it is 0.
fn fork_in_the_road(reader: &mut Reader, start: u64) -> Option<(u64, u64)> {
    let mut is_compared = false;
    for (at, instruction) in reader.sweep(start).take(MAX_STEPS) {
        let end = at + u64::from(instruction.length);
        let compares = instruction.effects().eq([Effect::CompareWithZero(RESULT_REGISTER)]);
        is_compared = compares || (is_compared && instruction.effects().next().is_none());
        match instruction.flow {
            Flow::Next if compares => {}
            Flow::Branch(_, Condition::Less) if is_compared => {}
            Flow::Branch(target, Condition::Equal) if is_compared => return Some((end, target)),
            Flow::Branch(_, Condition::NotEqual) if is_compared => return Some((end, end)),
            _ => break,
        }
    }
    None
}

/// A function that a coroutine returns to, as `makecontext` plants it. It starts by taking its
/// stack, or the context to test and go on with, from a register that no caller could have set.
fn coroutine(reader: &mut Reader, function: &Range<u64>, spans: &Spans) -> Option<Marks> {
    let arch = reader.arch;
    let convention = Convention::of(&arch);
    let before = function.start.checked_sub(1)?;
    let is_idle =
        |flow, clobbers, effect: Option<_>| flow == Flow::Next && clobbers == 0 && effect.is_none();
    let code = reader.sweep(function.start).take(3).map(|(_, instruction)| instruction);
    let mut code = code.skip_while(|it| is_idle(it.flow, it.clobbers, it.effects().next()));
    let Effect::Copy { to, from, offset: 0 } = code.next()?.effects().next()? else { return None };
    if convention.preserved >> from & 1 == 0 || from == arch.sp || from == arch.fp {
        return None;
    }
    let tests = code.next()?.effects().eq([Effect::CompareWithZero(to)]);
    drop(code);
    let is_frameless = match spans.rule_at(function.start)?.action {
        Action::Step(step) => State::of(&arch, step).can_leave(&arch, None) == Some(true),
        action => action == Action::Root,
    };
    if !is_frameless || !(to == arch.sp || (to == convention.first_argument && tests)) {
        return None;
    }
    // The byte before must not be needed for an instruction's rule, or for a true call's.
    let is_free = spans.rule_at(before).is_none()
        || (convention.link.is_some()
            && !matches!(reader.at(function.start.checked_sub(4)?)?.flow, Flow::Call(_)));
    let planted = Rule { action: Action::PlantedRoot, source: Source::Code };
    let planted = is_free.then_some((before..function.start, planted));
    Some(planted.into_iter().chain([(function.clone(), ROOT)]).collect())
}
