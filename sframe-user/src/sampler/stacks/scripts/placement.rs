//! Works out which native frame runs which script frames.

use std::ops::Range;

use sframe_common::script::Entry;

/// What a native frame is to the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Interpreter,
    /// Any other function in the runtime's file.
    Runtime,
    Generated,
    Other,
}

/// Script frames, by their numbers from the leaf, and the depth of the native frame that runs them.
pub type Run = (Range<usize>, usize);

/// So near the leaf, a call of the interpreter may be starting or ending, and have no frame.
const EDGE_FRAMES: usize = 2;

#[derive(Default)]
pub struct Placement {
    /// Ascending in both. The frames after the last have found no place.
    pub runs: Vec<Run>,
    /// Whether a call of the interpreter lacks frames that it must have.
    pub has_gap: bool,
    /// Whether the one run is at a frame that is no call of the interpreter, and stands for none.
    pub has_no_call: bool,
}

impl Placement {
    /// How many frames have a place.
    pub fn placed(&self) -> usize {
        self.runs.last().map_or(0, |(frames, _)| frames.end)
    }
}

/// Each run belongs to the frame that holds its anchor. `pointers` are the frames' SPs.
pub fn by_address(entries: &[Entry], roles: &[Role], pointers: &[u64]) -> Placement {
    let (mut runs, mut start, mut unsearched) = (Vec::new(), 0, 0);
    let pointers = &pointers[..pointers.len().min(roles.len())];
    for run in entries.split_inclusive(|entry| entry.is_anchor()) {
        let [frames @ .., anchor] = run else { break };
        let holds =
            |depth: &usize| (pointers[*depth]..pointers[depth + 1]).contains(&anchor.address());
        let holder = (unsearched..pointers.len().saturating_sub(1)).find(holds);
        match holder.filter(|depth| anchor.is_anchor() && roles[*depth] != Role::Other) {
            Some(depth) => {
                runs.push((start..start + frames.len(), depth));
                (start, unsearched) = (start + frames.len(), depth + 1);
            }
            // The base of a chain can have an anchor that is no frame's.
            None if anchor.is_anchor() && frames.is_empty() => {}
            None => break,
        }
    }
    let is_bare = |depth: &usize| runs.binary_search_by_key(depth, |(_, at)| *at).is_err();
    let has_gap = calls(roles).any(|depth| depth >= EDGE_FRAMES && is_bare(&depth));
    Placement { runs, has_gap, has_no_call: false }
}

/// Runs and calls are paired from the root, since the innermost of either may be starting or ending,
/// and lack the other. `is_whole` says that both stacks reach their roots.
pub fn by_count(entries: &[Entry], roles: &[Role], is_whole: bool) -> Placement {
    let (mut ends, mut count) = (Vec::new(), 0);
    for entry in entries {
        if entry.is_anchor() { ends.push(count) } else { count += 1 }
    }
    let mut calls: Vec<usize> = calls(roles).collect();
    let mut has_no_call = false;
    if is_whole {
        if calls.len().abs_diff(ends.len()) > 1 {
            return Placement { has_gap: true, ..Placement::default() };
        }
        let pairs = calls.len().min(ends.len());
        calls.drain(..calls.len() - pairs);
        ends.drain(..ends.len() - pairs);
        // Beyond the last anchor are functions in C, or those that have resumed a fiber.
        ends.pop();
        ends.push(count);
        has_no_call = calls.is_empty();
        calls.extend(roles.iter().rposition(|it| *it == Role::Runtime).filter(|_| has_no_call));
    }
    let runs = [0].iter().chain(&ends).zip(&ends).map(|(start, end)| *start..*end).zip(calls);
    Placement { runs: runs.collect(), has_gap: false, has_no_call }
}

/// For a runtime that leaves no address, and calls its interpreter once for each of `count` frames.
/// `is_whole` says that both stacks reach their roots.
pub fn in_pairs(count: usize, roles: &[Role], is_whole: bool) -> Placement {
    let calls: Vec<usize> = calls(roles).collect();
    // A chain can end before the calls do, where a library has switched stacks.
    let fits = |skipped: usize| match calls.get((skipped + count).wrapping_sub(1)..) {
        Some([_]) => true,
        Some([last, next, ..]) => roles[*last..*next].contains(&Role::Other),
        _ => count == 0 && calls.len() == skipped,
    };
    let may_be_bare = is_at_edge(roles);
    let has_one_more = calls.len() == count + 1;
    let skipped = match is_whole {
        true if has_one_more && (may_be_bare || !fits(0)) => 1,
        true if !fits(0) && may_be_bare && fits(1) => 1,
        true if !fits(0) => return Placement { has_gap: true, ..Placement::default() },
        _ => 0,
    };
    let runs = (0..count).map(|frame| frame..frame + 1).zip(calls.into_iter().skip(skipped));
    Placement { runs: runs.collect(), ..Placement::default() }
}

pub fn is_at_edge(roles: &[Role]) -> bool {
    roles.iter().take(EDGE_FRAMES).any(|role| *role == Role::Interpreter)
}

fn calls(roles: &[Role]) -> impl Iterator<Item = usize> {
    (0..roles.len()).filter(|depth| roles[*depth] == Role::Interpreter)
}
