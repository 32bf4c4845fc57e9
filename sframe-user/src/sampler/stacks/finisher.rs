//! Finishes a walk on a copy of the stack, with the kernel's own step function.

use sframe_common::{
    arch::HOST,
    packed::PackedRule,
    record::{CHUNK_BYTES, MAX_USER_FRAMES},
    script::Entry,
    step::{Cursor, ThreadReader},
    stop::{Stop, WalkState},
};

use super::walked::Walked;
use crate::sampler::kernel::events::StackCopy;

/// A walk that can be paused, and be taken up on another thread.
pub struct Walk {
    pub copy: StackCopy,
    pub cursor: Cursor,
    pub signature_mask: u64,
    pub frames: Vec<Walked>,
}

/// What is known of the cursor's frame.
pub enum Next {
    Rule(PackedRule, Entry),
    Unmapped,
    /// Another knows better.
    Pause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// With the reason, unless the stack is complete.
    Ended(Option<Stop>),
    Paused,
}

impl Walk {
    pub fn thread(&self) -> CopiedThread<'_> {
        CopiedThread { copy: &self.copy, signature_mask: self.signature_mask, ran_out: false }
    }

    /// Appends frames. `next` gets the cursor and the frames so far.
    pub fn go_on(
        &mut self,
        mut next: impl FnMut(&Cursor, &[Walked], &mut CopiedThread) -> Next,
    ) -> Ending {
        let Self { copy, cursor, frames, .. } = self;
        let mut target = CopiedThread { copy, signature_mask: self.signature_mask, ran_out: false };
        while frames.len() < MAX_USER_FRAMES {
            target.ran_out = false;
            let (rule, entry) = match next(cursor, frames, &mut target) {
                Next::Rule(rule, entry) => (rule, entry),
                Next::Unmapped if cursor.is_interrupted() => {
                    return Ending::Ended(Some(Stop::UnknownMapping));
                }
                Next::Unmapped => return Ending::Ended(Some(Stop::BadReturnAddress)),
                Next::Pause => return Ending::Paused,
            };
            let sp = cursor.sp;
            let (word, status) = cursor.leave(&HOST, &rule, &mut target);
            frames.push(Walked { word, sp, entry, is_late: true });
            match status {
                WalkState::WALKING => {}
                WalkState::COMPLETE => return Ending::Ended(None),
                _ if target.ran_out => return Ending::Ended(Some(Stop::StackCopyShort)),
                status => return Ending::Ended(status.stop()),
            }
        }
        Ending::Ended(Some(Stop::TooDeep))
    }
}

#[derive(Clone, Copy)]
pub struct CopiedThread<'a> {
    copy: &'a StackCopy,
    signature_mask: u64,
    /// Whether the last read failed only because the copy does not reach that far.
    pub ran_out: bool,
}

/// What a [`CopiedThread`] reads, for another thread of ours.
pub struct OwnedThread(StackCopy, u64);

impl OwnedThread {
    pub fn thread(&self) -> CopiedThread<'_> {
        CopiedThread { copy: &self.0, signature_mask: self.1, ran_out: false }
    }
}

impl CopiedThread<'_> {
    pub fn detached(&self) -> OwnedThread {
        OwnedThread(self.copy.clone(), self.signature_mask)
    }

    fn byte_slice(&self, address: u64) -> Option<&[u8]> {
        let offset = address % CHUNK_BYTES as u64;
        let index =
            self.copy.chunks.binary_search_by_key(&(address - offset), |(start, _)| *start).ok()?;
        Some(&self.copy.chunks[index].1.bytes[offset as usize..])
    }
}

impl ThreadReader for CopiedThread<'_> {
    fn read_ahead(&mut self, address: u64) -> Option<u64> {
        self.read(address)
    }

    fn read(&mut self, address: u64) -> Option<u64> {
        let handover = &self.copy.handover;
        if address == handover.cursor.pc {
            return Some(handover.code).filter(|code| *code != 0);
        }
        let word = self
            .byte_slice(address)
            .and_then(<[u8]>::first_chunk)
            .map(|word| u64::from_ne_bytes(*word));
        let is_copied = handover.copied.iter().any(|[start, end]| (start..end).contains(&&address));
        self.ran_out = word.is_none() && !is_copied;
        word
    }

    fn entry_word(&self, index: u64) -> u64 {
        self.copy.handover.registers.get(index as usize).copied().unwrap_or(0)
    }

    fn signature_mask(&self) -> u64 {
        self.signature_mask
    }
}
