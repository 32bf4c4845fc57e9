//! Finds the root of a fiber's stack or a virtual machine's, where a walk has gone wrong.
//!
//! The first function there has no caller. In the place of one, it is given 0 or the address of code
//! that ends the fiber. Either could be garbage too, so the code must bear it out.

use std::sync::Arc;

use foldhash::HashMap;
use sframe_common::{
    address::CodeAddress, arch::HOST, frame::FrameWord, packed::action, record::Origin,
    rule::Source,
};

use super::{pager::Pager, walked::Walked};
use crate::{
    sampler::process::{Image, generated::CodeReader},
    sys::patience::{self, Subject},
    tables::rows::{self, Tables},
};

/// The walk may take so many false steps from a planted address before it fails.
const MAX_FALSE_STEPS: usize = 2;
const MAX_ANSWERS: usize = 1 << 14;
/// Generated code can be replaced, so its answers last about a second.
const LIFETIME_BITS: u32 = 30;

/// Where a frame's code is.
pub enum Home {
    /// With the file's own address.
    File(Arc<Image>, u64),
    Generated,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    IsPlanted,
    NeverReturns,
    EndsStack { period: u64 },
}

/// The answers so far, by a file's table or a PID, and by address.
#[derive(Default)]
pub struct Roots(HashMap<(u32, u64, Question), bool>);

impl Roots {
    /// True if `frames` now end at a root. `ends_at_null` says that the last one's return address is 0.
    pub fn find(
        &mut self,
        (origin, ends_at_null): (Origin, bool),
        frames: &mut Vec<Walked>,
        pager: &mut Pager,
        mut locate: impl FnMut(CodeAddress) -> Option<Home>,
    ) -> bool {
        if self.0.len() >= MAX_ANSWERS {
            self.0.clear();
        }
        let mut is_returned_to = false;
        for depth in frames.len().saturating_sub(MAX_FALSE_STEPS + 2)..frames.len() {
            let call = frames[depth].word.address();
            let (is_root, has_rule) = match locate(call) {
                Some(Home::File(image, address)) if pager.has_page(&image, address) => {
                    let has_rule = pager.rule(&image, address).cfa.kind() == action::CFA_REGISTER;
                    let is_root =
                        is_returned_to && self.ask(&image, address + 1, Question::IsPlanted);
                    if !is_root && ends_at_null && has_rule && depth + 1 == frames.len() {
                        return self.ask(&image, address, Question::NeverReturns);
                    }
                    (is_root, has_rule)
                }
                // A step by FP from here is checked afterwards.
                Some(Home::Generated) => {
                    (is_returned_to && self.ends_stack(origin, call.0 + 1), true)
                }
                _ => (false, false),
            };
            if is_root {
                frames.truncate(depth + 1);
                frames[depth].word = FrameWord::new(CodeAddress(call.0 + 1), Source::Code as u8);
                return true;
            }
            is_returned_to = has_rule;
        }
        false
    }

    fn ask(&mut self, image: &Arc<Image>, address: u64, question: Question) -> bool {
        *self.0.entry((image.table, address, question)).or_insert_with(|| {
            let answer = match question {
                Question::NeverReturns => Tables::never_returns,
                _ => Tables::is_planted,
            };
            let theirs = Arc::clone(image);
            let read =
                move || theirs.file().while_unchanged(|| Some(answer(&theirs.tables, address)));
            patience::attempt(image.file().subject(), read).flatten() == Some(true)
        })
    }

    fn ends_stack(&mut self, origin: Origin, address: u64) -> bool {
        let question = |period| (origin.pid, address, Question::EndsStack { period });
        let period = origin.time.nanos >> LIFETIME_BITS;
        // The code of a process that is gone keeps its last answer.
        let last = self.0.get(&question(period.wrapping_sub(1))) == Some(&true);
        *self.0.entry(question(period)).or_insert_with(|| {
            let read = move || {
                let mut code = CodeReader::new([origin.tid, origin.pid]);
                code.read::<1>(address)?;
                Some(rows::ends_stack(&HOST, address, |at| code.read(at).unwrap_or_default()))
            };
            patience::attempt(Subject::Process(origin.pid), read).flatten().unwrap_or(last)
        })
    }
}
