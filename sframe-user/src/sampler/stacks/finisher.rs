//! Finishes a walk on a copy of the stack, with the kernel's own step function.

use sframe_common::{
    address::CodeAddress,
    arch::HOST,
    frame::FrameWord,
    packed::PackedRule,
    record::CHUNK_BYTES,
    step::ThreadReader,
    stop::{Stop, WalkState},
};

use crate::sampler::kernel::events::StackCopy;

/// Appends the remaining frames and their SPs, up to `max_frames`. `rule_at` gives `None` where nothing is mapped.
pub fn finish(
    copy: &StackCopy,
    signature_mask: u64,
    max_frames: usize,
    (frames, pointers): (&mut Vec<FrameWord>, &mut Vec<u64>),
    mut rule_at: impl FnMut(CodeAddress) -> Option<PackedRule>,
) -> Option<Stop> {
    let mut cursor = copy.handover.cursor;
    let mut target = CopiedThread { copy, signature_mask, ran_out: false };
    while frames.len() < max_frames {
        let Some(rule) = rule_at(cursor.lookup_address()) else {
            return Some(if cursor.is_interrupted() {
                Stop::UnknownMapping
            } else {
                Stop::BadReturnAddress
            });
        };
        target.ran_out = false;
        pointers.push(cursor.sp);
        let (frame, status) = cursor.leave(&HOST, &rule, &mut target);
        frames.push(frame);
        match status {
            WalkState::WALKING => {}
            WalkState::COMPLETE => return None,
            _ if target.ran_out => return Some(Stop::StackCopyShort),
            status => return status.stop(),
        }
    }
    Some(Stop::TooDeep)
}

struct CopiedThread<'a> {
    copy: &'a StackCopy,
    signature_mask: u64,
    /// Whether the last read failed only because the copy does not reach that far.
    ran_out: bool,
}

impl CopiedThread<'_> {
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
        let copied =
            self.copy.chunks.first().map_or(u64::MAX, |(start, _)| *start)..handover.copy_end;
        let skipped = handover.skipped[0]..handover.skipped[1];
        self.ran_out = word.is_none() && (!copied.contains(&address) || skipped.contains(&address));
        word
    }

    fn entry_word(&self, index: u64) -> u64 {
        self.copy.handover.registers.get(index as usize).copied().unwrap_or(0)
    }

    fn signature_mask(&self) -> u64 {
        self.signature_mask
    }
}
