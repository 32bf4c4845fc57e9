//! The loop over a stack's frames.

use aya_ebpf::helpers::bpf_loop;
use sframe_common::{
    arch::HOST,
    mappings::Process,
    packed::PackedRule,
    record::MAX_SCRIPTED_USER_FRAMES,
    scratch::{FRAME_SLOTS, Scratch},
    step::Cursor,
    stop::{Stop, WalkState},
};

use super::{maps::as_loaded, memory::Stack, rules};

struct Walk<'a> {
    scratch: &'a mut Scratch,
    process: &'a Process,
}

/// Walks from the cursor on, appends the frames and sets the header's status.
#[inline(always)]
pub fn walk(scratch: &mut Scratch, process: &Process) {
    scratch.header.status = WalkState::stopped(Stop::TooDeep);
    scratch.leaf_slot = scratch.frame_count as u32;
    repeat(MAX_SCRIPTED_USER_FRAMES as u32, visit_frames, &mut Walk { scratch, process });
}

/// A return costs as much as a step where the kernel guards against speculation. So each call takes
/// several frames, until one is not in the cache of short rules.
extern "C" fn visit_frames(_index: u64, walk: &mut Walk) -> Flow {
    let (version, process) = (walk.scratch.header.version, walk.process);
    let Scratch {
        window_start,
        frame_count,
        frame_limit,
        slots_a_frame,
        handover,
        header,
        frames,
        window,
        cache,
        ..
    } = walk.scratch;
    let stack = Stack { window_start, window, registers: &handover.registers };
    let mut trail = Trail {
        cursor: &mut handover.cursor,
        stack,
        frames,
        frame_count,
        slots_a_frame,
        status: &mut header.status,
    };
    let is_full = |trail: &Trail| *trail.frame_count >= *frame_limit;

    'cached: {
        // Written out, since the verifier would follow a loop's every path.
        macro_rules! visit_cached {
            ($($_frame:literal)*) => {$(
                let _ = $_frame;
                if is_full(&trail) {
                    return Flow::Break;
                }
                let Some(rule) = rules::cached(cache, version, trail.cursor.lookup_address().0) else {
                    break 'cached;
                };
                if let Flow::Break = trail.visit(&rule.expand(&HOST)) {
                    return Flow::Break;
                }
            )*};
        }
        visit_cached!(1 2 3 4);
        return Flow::Continue;
    }
    match rules::find(cache, process, version, trail.cursor.lookup_address().0) {
        Some(rule) => trail.visit(rule),
        None => {
            *trail.status = WalkState::HANDED_OVER;
            Flow::Break
        }
    }
}

struct Trail<'a> {
    cursor: &'a mut Cursor,
    stack: Stack<'a>,
    frames: &'a mut [u64; FRAME_SLOTS],
    frame_count: &'a mut u64,
    slots_a_frame: &'a u32,
    status: &'a mut WalkState,
}

impl Trail<'_> {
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

#[repr(u64)]
pub enum Flow {
    Continue = 0,
    Break = 1,
}

/// A loop whose body the verifier checks once rather than once a turn.
#[inline(always)]
pub fn repeat<T>(times: u32, body: extern "C" fn(u64, &mut T) -> Flow, state: &mut T) {
    // SAFETY: the kernel calls `body` with `state`, and only during this call.
    unsafe { bpf_loop(times, body as *mut _, core::ptr::from_mut(state).cast(), 0) };
}
