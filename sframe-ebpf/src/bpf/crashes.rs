//! Threads that take a signal which kills their process.

use core::ffi::c_void;

use sframe_common::record::{Crash, trigger};

use super::{
    claim::with_scratch,
    memory::read_kernel_word,
    processes,
    sample::{self, Cause},
    task::Task,
};

/// SIGILL, SIGTRAP, SIGBUS, SIGFPE and SIGSEGV.
const FAULTS: u64 = 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 11;
/// With SIGQUIT, SIGABRT, SIGXCPU, SIGXFSZ and SIGSYS, those that dump core. For any other, the
/// kernel kills all threads alike.
const FATAL: u64 = FAULTS | 1 << 3 | 1 << 6 | 1 << 24 | 1 << 25 | 1 << 31;
const DEFAULT_HANDLER: u64 = 0;

/// `information` is the address of a `siginfo_t`, and `action` that of a `struct sigaction`.
#[inline(always)]
pub fn deliver(context: *mut c_void, signal: u64, information: u64, action: u64) {
    if signal >= 32 || FATAL >> signal & 1 == 0 || read_kernel_word(action) != DEFAULT_HANDLER {
        return;
    }
    let Some(sampled) = processes::in_scope(Task::current()) else { return };
    let cause =
        Cause { trigger: trigger::CRASH, value: describe(signal, information), in_kernel: true };
    with_scratch(
        #[inline(always)]
        |scratch| {
            sample::fill::<{ sample::manner::IN_USERSPACE }>(context, cause, &sampled, scratch);
            sample::send(scratch);
        },
    );
}

#[inline(never)]
fn describe(signal: u64, information: u64) -> u64 {
    const SI_KERNEL: i32 = 0x80;
    let code = read_kernel_word(information.wrapping_add(8)) as i32;
    let is_fault = FAULTS >> (signal % 32) & 1 != 0 && (1..SI_KERNEL).contains(&code);
    Crash::new(signal, is_fault.then(|| read_kernel_word(information.wrapping_add(16)))).0
}
