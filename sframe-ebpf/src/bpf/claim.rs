//! State for the programs that a timer can interrupt, or that can preempt each other.

use core::arch::asm;

use aya_ebpf::helpers::bpf_get_smp_processor_id;
use sframe_common::{config::SPARE_STATES, scratch::Scratch};

use super::{
    maps::{self, SCRATCH, config},
    repeat::{Flow, repeat},
};

const NONE: u64 = u32::MAX as u64;

/// Runs `work` with a state of its own, or counts a lost sample and gives false.
#[inline(always)]
pub fn with_scratch(work: impl FnOnce(&mut Scratch)) -> bool {
    let mut claimed = NONE;
    repeat(1 + SPARE_STATES, try_next, &mut claimed);
    if let Some(scratch) = SCRATCH.get_ptr_mut(claimed as u32) {
        // SAFETY: the claim keeps every other program away until it is given up.
        let scratch = unsafe { &mut *scratch };
        work(scratch);
        exchange(&mut scratch.claimed, 0);
        return true;
    }
    if let Some(timers) = maps::timer_scratch() {
        fetch_add(&mut timers.counters.lost, 1);
    }
    false
}

/// Tries this CPU's own, whose cache is warm, and then the spare ones.
extern "C" fn try_next(attempt: u64, claimed: &mut u64) -> Flow {
    let cpus = config!(possible_cpus);
    // SAFETY: the helper takes no arguments.
    let own = unsafe { bpf_get_smp_processor_id() };
    let index = cpus + if attempt == 0 { own } else { cpus + attempt as u32 - 1 };
    let Some(scratch) = SCRATCH.get_ptr_mut(index) else { return Flow::Break };
    // SAFETY: the field is only ever changed atomically.
    if exchange(unsafe { &raw mut (*scratch).claimed }, 1) != 0 {
        return Flow::Continue;
    }
    *claimed = index.into();
    Flow::Break
}

// `core` has no atomic read-modify-write for BPF.

#[inline(always)]
fn exchange(word: *mut u64, mut value: u64) -> u64 {
    // SAFETY: the verifier checks the pointer.
    unsafe {
        asm!("{value} = xchg_64({word} + 0, {value})", word = in(reg) word, value = inout(reg) value)
    };
    value
}

#[inline(always)]
pub fn fetch_add(word: *mut u64, mut value: u64) -> u64 {
    // SAFETY: the verifier checks the pointer.
    unsafe {
        asm!("{value} = atomic_fetch_add((u64 *)({word} + 0), {value})", word = in(reg) word, value = inout(reg) value)
    };
    value
}
