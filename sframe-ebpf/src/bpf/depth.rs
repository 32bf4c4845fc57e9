//! Ends the walk of a stack that has too many frames, or takes too long.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use sframe_common::{
    record::MAX_USER_FRAMES,
    scratch::{FRAME_SLOTS, SPARE_SLOTS, Scratch},
    stop::{Stop, WalkState},
};

use super::maps::config;

/// So many frames are walked however long they take. Most stacks never read the clock.
pub const UNTIMED_FRAMES: u64 = 1024;
/// The same for a script's frames. Some interpreters take several native ones for each.
pub const UNTIMED_SCRIPT_FRAMES: u64 = 2048;
const FRAMES_BETWEEN_CHECKS: u64 = 256;

/// For a loop over a script's frames, which has come to the one at `depth`.
#[inline(always)]
pub fn is_script_out_of_time(scratch: &Scratch, depth: u64) -> bool {
    depth >= UNTIMED_SCRIPT_FRAMES
        && depth.is_multiple_of(FRAMES_BETWEEN_CHECKS)
        && is_out_of_time(scratch)
}

#[inline(always)]
fn is_out_of_time(scratch: &Scratch) -> bool {
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    now.wrapping_sub(scratch.header.origin.time.nanos) > config!(walk_time)
}

/// Whether the walk may take another frame. If not, the status says why.
#[inline(always)]
pub fn allows_more(scratch: &mut Scratch) -> bool {
    scratch.frame_count < scratch.frame_limit || raise_limit(scratch)
}

#[inline(never)]
fn raise_limit(scratch: &mut Scratch) -> bool {
    let end = u64::from(scratch.leaf_slot) + MAX_USER_FRAMES as u64;
    let end = end.min((FRAME_SLOTS - SPARE_SLOTS) as u64);
    if scratch.frame_count >= end {
        scratch.header.status = WalkState::stopped(Stop::TooDeep);
        return false;
    }
    if is_out_of_time(scratch) {
        scratch.header.status = WalkState::stopped(Stop::OutOfTime);
        return false;
    }
    scratch.frame_limit = end.min(scratch.frame_count + FRAMES_BETWEEN_CHECKS);
    true
}
