//! Follows code that has no caller, and so needs no states.

use std::{collections::BTreeMap, ops::Range};

use super::{
    instruction::Flow,
    region::{Origin, Region},
};

/// Start-up code has a few dozen.
const MAX_INSTRUCTIONS: usize = 4096;

/// The code that runs from an address without a call.
#[derive(Default)]
pub struct Reach {
    /// Ascending and disjoint.
    pub code: Vec<Range<u64>>,
    pub callees: Vec<u64>,
    /// Whether it has a return, as a function would.
    pub returns: bool,
}

impl Reach {
    pub(super) fn from(region: &mut Region, entry: u64) -> Self {
        let own = region.symbol_before(entry).filter(|it| it.contains(&entry)).unwrap_or_default();
        let (mut reach, mut ends) = (Self::default(), BTreeMap::new());
        let mut waiting = vec![entry];
        while let Some(address) = waiting.pop().filter(|_| ends.len() < MAX_INSTRUCTIONS) {
            if ends.contains_key(&address) || region.gap_at(address).is_none() {
                continue;
            }
            let Some(instruction) = region.instruction(address) else { continue };
            let end = address + u64::from(instruction.length);
            ends.insert(address, end);
            if let Flow::Call(Some(callee)) = instruction.flow {
                reach.callees.push(callee);
                region.called.insert(callee);
            }
            match instruction.flow {
                Flow::Next => waiting.push(end),
                Flow::Branch(target, _) => waiting.extend([target, end]),
                // A function that returns has other callers, for whom it is no root.
                Flow::Jump(target) if own.contains(&target) || !region.is_function(target) => {
                    waiting.push(target);
                }
                // The last call never returns, and any function can come after it.
                Flow::Call(_) | Flow::SystemCall => {
                    let goes_on = region.after_padding(end).is_some_and(|next| {
                        own.contains(&next)
                            || (!own.contains(&address)
                                && region.origin(next) == Origin::Guess
                                && !region.is_function(next))
                    });
                    waiting.extend(goes_on.then_some(end));
                }
                Flow::Return(_) => reach.returns = true,
                Flow::Jump(_) | Flow::IndirectJump | Flow::Trap => {}
            }
        }
        for (start, end) in ends {
            match reach.code.last_mut() {
                Some(last) if last.end >= start => last.end = last.end.max(end),
                _ => reach.code.push(start..end),
            }
        }
        reach
    }
}
