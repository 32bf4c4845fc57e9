//! The loop over a stack's frames.

use sframe_common::{
    NoResult,
    arch::HOST,
    mappings::{FRAME_POINTER_TABLE, Process},
    opaque,
    packed::{PackedRule, action},
    record::MAX_USER_FRAMES,
    scratch::{FRAME_SLOTS, Found, Scratch},
    script::{hotspot, reader},
    step::Cursor,
    stop::{Stop, WalkState},
};

use super::{
    depth, jit,
    maps::as_loaded,
    memory::Stack,
    outlines,
    repeat::{Flow, repeat},
    rules,
    standalone::standalone,
};

/// The verifier follows each of them.
const FRAMES_A_CALL: u64 = 8;

struct Walk<'a> {
    scratch: &'a mut Scratch,
    process: &'a Process,
}

/// Walks from the cursor on, appends the frames and sets the header's status.
#[inline(always)]
pub fn walk(scratch: &mut Scratch, process: &Process) {
    scratch.header.status = WalkState::stopped(Stop::TooDeep);
    scratch.leaf_slot = scratch.frame_count as u32;
    let walk = &mut Walk { scratch, process };
    if as_loaded(&walk.scratch.jit_reader) == reader::HOTSPOT {
        repeat(MAX_USER_FRAMES as u32, visit_in_jvm, walk);
        // Keeps LLVM from merging the two calls. With a choice of bodies, the verifier takes the
        // whole stack to be in use, and merges no paths.
        drop(NoResult);
    } else {
        repeat(MAX_USER_FRAMES as u32, visit_frames, walk);
    }
    conclude(walk.scratch);
}

#[inline(never)]
fn conclude(scratch: &mut Scratch) {
    let _verifier = NoResult;
    outlines::hand_over_first_failure(scratch);
    if scratch.header.status == WalkState::stopped(Stop::BadReturnAddress)
        && scratch.handover.cursor.pc == 0
    {
        scratch.header.status = WalkState::AT_NULL;
    }
}

extern "C" fn visit_frames(_index: u64, walk: &mut Walk) -> Flow {
    let scratch = &mut *walk.scratch;
    if !depth::allows_more(scratch) {
        return Flow::Break;
    }
    let address = scratch.handover.cursor.lookup_address().0;
    if !rules::enter_mapping(scratch, walk.process, address) {
        scratch.header.status = WalkState::HANDED_OVER;
        return Flow::Break;
    }
    standalone!(visit_in_mapping(scratch, address))
}

/// A return costs as much as a step where the kernel guards against speculation. So each call takes
/// several frames of one mapping, until one has a rule that no granule holds.
#[inline(always)]
fn visit_in_mapping(scratch: &mut Scratch, address: u64) -> Flow {
    let frame_limit = scratch.frame_limit;
    let (mut trail, found) = Trail::of(scratch);
    let (mut address, mut left) = (address, FRAMES_A_CALL);
    while let Some(rule) = rules::find_quickly(&found.mapping, address) {
        if let Flow::Break = trail.visit(&rule.expand(&HOST)) {
            return Flow::Break;
        }
        // Kept as a loop: at each sample the CPU meets this code cold.
        (address, left) = (trail.cursor.lookup_address().0, opaque(left) - 1);
        if left == 0 || *trail.frame_count >= frame_limit || !found.mapping.contains(address) {
            return Flow::Continue;
        }
    }
    let mut has_rule = rules::find(scratch, address);
    if scratch.jit_reader == reader::V8 {
        jit::mend_v8_rule(scratch);
    } else if scratch.found.mapping.table == FRAME_POINTER_TABLE && has_rule {
        has_rule = outlines::choose_rule(scratch);
    }
    if !has_rule {
        scratch.header.status = WalkState::HANDED_OVER;
        return Flow::Break;
    }
    visit_found(scratch)
}

/// The JVM has the last word on code that is in no file. The parts are calls side by side, since the
/// frames of nested ones may take only 512 bytes together.
extern "C" fn visit_in_jvm(_index: u64, walk: &mut Walk) -> Flow {
    if !depth::allows_more(walk.scratch) {
        return Flow::Break;
    }
    let address = walk.scratch.handover.cursor.lookup_address().0;
    if !hotspot::claims(&mut walk.scratch.script.reading, address) {
        if !find_in_files(walk.scratch, walk.process, address) {
            walk.scratch.header.status = WalkState::HANDED_OVER;
            return Flow::Break;
        }
        if walk.scratch.found.rule.cfa.kind() != action::FRAME_POINTER {
            return visit_found(walk.scratch);
        }
    }
    if !jit::choose_hotspot_rule(walk.scratch) {
        walk.scratch.header.status = WalkState::HANDED_OVER;
        return Flow::Break;
    }
    visit_found(walk.scratch)
}

#[inline(never)]
fn find_in_files(scratch: &mut Scratch, process: &Process, address: u64) -> bool {
    rules::enter_mapping(scratch, process, address) && rules::find(scratch, address)
}

#[inline(always)]
fn visit_found(scratch: &mut Scratch) -> Flow {
    standalone!(visit_by_any_rule(scratch))
}

#[inline(always)]
fn visit_by_any_rule(scratch: &mut Scratch) -> Flow {
    let (mut trail, found) = Trail::of(scratch);
    trail.visit(&found.rule)
}

struct Trail<'a> {
    cursor: &'a mut Cursor,
    stack: Stack<'a>,
    frames: &'a mut [u64; FRAME_SLOTS],
    frame_count: &'a mut u64,
    slots_a_frame: &'a u32,
    status: &'a mut WalkState,
}

impl<'a> Trail<'a> {
    #[inline(always)]
    fn of(scratch: &'a mut Scratch) -> (Self, &'a mut Found) {
        let Scratch { window_start, frame_count, slots_a_frame, handover, frames, window, .. } =
            scratch;
        let stack = Stack { window_start, window, registers: &handover.registers };
        let (cursor, status) = (&mut handover.cursor, &mut scratch.header.status);
        let trail = Self { cursor, stack, frames, frame_count, slots_a_frame, status };
        (trail, &mut scratch.found)
    }

    /// Notes the cursor's frame, and steps to its caller.
    #[inline(always)]
    fn visit(&mut self, rule: &PackedRule) -> Flow {
        // Loaded anew each time, or the verifier tracks the count and cannot merge paths.
        let count = as_loaded(self.frame_count);
        if count > FRAME_SLOTS as u64 - 2 {
            return Flow::Break;
        }
        let [slot, sp_slot, ..] = &mut self.frames[count as usize..] else { return Flow::Break };
        *sp_slot = self.cursor.sp;
        *self.frame_count = count + u64::from(*self.slots_a_frame);
        let (frame, status) = self.cursor.leave(&HOST, rule, &mut self.stack);
        *slot = bytemuck::must_cast(frame);
        match status {
            WalkState::WALKING => Flow::Continue,
            end => {
                *self.status = end;
                Flow::Break
            }
        }
    }
}
