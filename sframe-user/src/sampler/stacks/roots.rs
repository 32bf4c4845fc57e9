//! Finds the root of a fiber, in a stack whose walk has gone wrong there.
//!
//! A fiber's first function has no caller. In the place of one, libraries put 0 or the address of code
//! that ends the process. Either could be garbage too, so the code must bear it out.

use std::sync::Arc;

use foldhash::HashMap;
use sframe_common::{address::CodeAddress, frame::FrameWord, packed::action, rule::Source};

use super::{pager::Pager, walked::Walked};
use crate::{sampler::process::Image, sys::patience, tables::rows::Tables};

/// The walk may take so many false steps from a planted address before it fails.
const MAX_FALSE_STEPS: usize = 2;
const MAX_ANSWERS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    IsPlanted,
    NeverReturns,
}

/// What files have answered, by table and address.
#[derive(Default)]
pub struct Roots(HashMap<(u32, u64, Question), bool>);

impl Roots {
    /// True if `frames` now end at a root. `ends_at_null` says that the last one's return address is 0.
    /// `locate` gives the file that has an address, and its own address for that.
    pub fn find(
        &mut self,
        frames: &mut Vec<Walked>,
        ends_at_null: bool,
        pager: &mut Pager,
        mut locate: impl FnMut(CodeAddress) -> Option<(Arc<Image>, u64)>,
    ) -> bool {
        let (mut callee_has_rule, first) =
            (false, frames.len().saturating_sub(MAX_FALSE_STEPS + 2));
        for depth in first..frames.len() {
            let call = frames[depth].word.address();
            let found = locate(call).filter(|(image, address)| pager.has_page(image, *address));
            let Some((image, address)) = found else {
                callee_has_rule = false;
                continue;
            };
            if callee_has_rule && self.ask(&image, address + 1, Question::IsPlanted) {
                frames.truncate(depth + 1);
                frames[depth].word = FrameWord::new(CodeAddress(call.0 + 1), Source::Code as u8);
                return true;
            }
            callee_has_rule = pager.rule(&image, address).cfa.kind() == action::CFA_REGISTER;
            if ends_at_null && callee_has_rule && depth + 1 == frames.len() {
                return self.ask(&image, address, Question::NeverReturns);
            }
        }
        false
    }

    fn ask(&mut self, image: &Arc<Image>, address: u64, question: Question) -> bool {
        if self.0.len() >= MAX_ANSWERS {
            self.0.clear();
        }
        *self.0.entry((image.table, address, question)).or_insert_with(|| {
            let answer = match question {
                Question::IsPlanted => Tables::is_planted,
                Question::NeverReturns => Tables::never_returns,
            };
            let theirs = Arc::clone(image);
            let read =
                move || theirs.file().while_unchanged(|| Some(answer(&theirs.tables, address)));
            patience::attempt(image.file().subject(), read).flatten() == Some(true)
        })
    }
}
