//! Finds the instructions with which libgcc lands an exception.
//!
//! It copies the target frame's registers over its own saved ones, the return address among them,
//! while its table still describes the old frame. The copying is the call before that of an empty
//! function, which is there for debuggers.

use std::{collections::BTreeMap, ops::Range};

use super::{decoder::Reader, instruction::Flow};

/// No longer function is searched.
const MAX_BYTES: u64 = 4096;
/// An empty function may have a landing mark and a probe's `nop` before its return.
const MAX_EMPTY_INSTRUCTIONS: usize = 4;

/// Ascending. `function` is one that saves the registers in which an exception is passed.
pub fn instructions(reader: &mut Reader, function: &Range<u64>) -> Vec<Range<u64>> {
    if function.end - function.start > MAX_BYTES {
        return Vec::new();
    }
    let code = reader.sweep(function.start).take_while(|(at, _)| function.contains(at));
    let calls = code.filter_map(|(at, instruction)| match instruction.flow {
        Flow::Call(target) => Some((at, target)),
        _ => None,
    });
    let calls: Vec<_> = calls.collect();
    let is_landing =
        |pair: &&[(u64, Option<u64>)]| pair[1].1.is_some_and(|it| is_empty(reader, it));
    let mut pending: Vec<_> = calls.windows(2).filter(is_landing).map(|pair| pair[0].0).collect();

    let mut ends = BTreeMap::new();
    while let Some(at) = pending.pop() {
        let is_new = function.contains(&at) && !ends.contains_key(&at);
        let Some(instruction) = reader.at(at).filter(|_| is_new) else { continue };
        let next = at + u64::from(instruction.length);
        ends.insert(at, next);
        pending.extend(instruction.successors(next));
    }
    ends.into_iter().map(|(start, end)| start..end).collect()
}

fn is_empty(reader: &mut Reader, function: u64) -> bool {
    let mut code = reader.sweep(function).take(MAX_EMPTY_INSTRUCTIONS).map(|(_, it)| it);
    code.find(|it| it.flow != Flow::Next || it.clobbers != 0 || it.effects().next().is_some())
        .is_some_and(|last| matches!(last.flow, Flow::Return(_)))
}
