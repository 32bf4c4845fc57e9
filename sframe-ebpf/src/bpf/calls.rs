//! Pairs the starts of calls with their ends.
//!
//! A call is known by its SP, which is the same at both. So recursion, threads and coroutines need
//! no care, and a call that `longjmp` or an exception leaves is never taken for another.

use aya_ebpf::helpers::{bpf_ktime_get_ns, generated::bpf_probe_read_kernel};
use bytemuck::Zeroable as _;
use sframe_common::{
    arch::{HOST, Machine, Registers},
    probe::{
        Hit, Probe, action,
        calls::{Block, Call, CallKey, FIRST_ARGUMENT_WORD, Start, bucket_of},
        context,
    },
    rule::Register,
    time::Time,
};

use super::{
    blocks,
    claim::fetch_add,
    maps::{self, CALLS, PROBES, SYSTEM_CALLS, TIMES, as_loaded, config},
    memory::{read_kernel_word, read_word},
    processes,
    task::Task,
};

/// The registers of C's first argument and of Go's goroutine, and what a call pushes.
const CONVENTION: (Register, Register, u64) = match HOST.machine {
    Machine::X86_64 => (5, 14, 8),
    Machine::Aarch64 => (0, 28, 0),
};
/// Where a goroutine has the top of its stack.
const STACK_TOP: u64 = 8;

/// A thread at a probe.
pub struct Visit {
    /// The address of the program's context.
    pub context: u64,
    pub number: u32,
    /// 0 unless a call ends here, which the rest describes.
    ended: u64,
    key: CallKey,
    sp: u64,
    result: u64,
}

impl Visit {
    #[inline(always)]
    pub fn new(context: u64, number: u32) -> Self {
        Self { context, number, ended: 0, key: CallKey::zeroed(), sp: 0, result: 0 }
    }

    #[inline(always)]
    pub fn ends_call(&self) -> bool {
        as_loaded(&self.ended) != 0
    }

    #[inline(always)]
    fn word(&self, word: u64) -> u64 {
        read_kernel_word(self.context.wrapping_add(8 * word))
    }

    #[inline(always)]
    fn register(&self, register: Register) -> u64 {
        self.word(HOST.entry.word_of(register))
    }
}

#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

/// Does what the probe does to calls and blocks. True if there is a hit.
#[inline(never)]
pub fn follow(visit: &mut Visit, pid: u32, tid: u32) -> bool {
    let Some(probe) = PROBES.get(visit.number) else { return false };
    let does = |actions| as_loaded(&probe.actions) & actions != 0;
    let mut call = Call::zeroed();
    if does(action::RELEASES) {
        blocks::release(visit.register(CONVENTION.0), &mut call.released);
    }
    if !does(action::OPENS | action::CLOSES) {
        return !does(action::RELEASES);
    }
    locate(visit, probe, pid, &mut call.start);
    if does(action::OPENS) {
        // SAFETY: only this thread uses the element.
        if let Some(earlier) = unsafe { CALLS.get(&visit.key) } {
            let is_inside = does(action::OUTERMOST) && call.start.sp < earlier.start.sp;
            let is_same = earlier.start.return_address == call.start.return_address;
            if is_inside || (does(action::LOOPS) && is_same) {
                return false;
            }
            if let Some(times) = TIMES.get_ptr_mut(probe.label) {
                // SAFETY: the field is only ever changed atomically.
                fetch_add(unsafe { &raw mut (*times).abandoned }, 1);
            }
        }
        (call.label, call.pid, call.tid) = (probe.label, pid, tid);
        open(visit, &mut call);
    }
    // SAFETY: only this thread uses the element.
    let opened = does(action::CLOSES).then(|| unsafe { CALLS.get(&visit.key) }).flatten();
    if !opened.is_some_and(|opened| {
        opened.start.return_address == call.start.return_address
            && (does(action::IN_GO) || opened.start.sp == call.start.sp)
    }) {
        return false;
    }
    (visit.ended, visit.sp) = (now(), call.start.sp);
    visit.result = visit.word(probe.result_word.into());
    true
}

/// Finds the call's key, and its registers as they were at its start.
#[inline(always)]
fn locate(visit: &mut Visit, probe: &Probe, pid: u32, start: &mut Start) {
    let does = |actions| as_loaded(&probe.actions) & actions != 0;
    (start.pc, start.sp) = (visit.word(HOST.entry.word_of_pc()), visit.register(HOST.sp));
    if does(action::HAS_RETURNED) {
        (start.sp, start.return_address) = (start.sp.wrapping_sub(CONVENTION.2), start.pc);
    } else {
        start.return_address = match HOST.machine {
            Machine::X86_64 => read_word(start.sp).unwrap_or(0),
            Machine::Aarch64 => visit.register(HOST.ra) & !config!(signature_mask),
        };
    }
    // In the kernel, the return probe replaces the address, and the user's stack needs no rewinding.
    if (start.pc as i64) < 0 {
        (start.pc, start.return_address) = (0, 0);
    }
    visit.key = CallKey { owner: pid, label: probe.label, goroutine: 0, place: start.sp };
    if does(action::OUTERMOST) {
        visit.key = key_of_thread(Task::current());
    } else if does(action::IN_GO) {
        visit.key.goroutine = visit.register(CONVENTION.1);
        let top = read_word(visit.key.goroutine.wrapping_add(STACK_TOP)).unwrap_or(0);
        visit.key.place = top.wrapping_sub(start.sp);
    }
}

#[inline(always)]
fn key_of_thread(task: Task) -> CallKey {
    CallKey { owner: task.kernel_tid(), ..CallKey::zeroed() }
}

#[inline(always)]
fn open(visit: &Visit, call: &mut Call) {
    let first = visit.context.wrapping_add(8 * FIRST_ARGUMENT_WORD as u64);
    let bytes = size_of_val(&call.arguments) as u32;
    // SAFETY: there is that much room, and the helper checks the address.
    unsafe { bpf_probe_read_kernel(call.arguments.as_mut_ptr().cast(), bytes, first as _) };
    call.number = visit.number;
    call.since = Time::from_nanos(now());
    if CALLS.insert(&visit.key, &*call, 0).is_err() {
        count_untracked();
    }
}

#[inline(always)]
pub fn count_untracked() {
    if let Some(timers) = maps::timer_scratch() {
        fetch_add(&mut timers.counters.untracked_calls, 1);
    }
}

/// `registers` is their address.
#[inline(always)]
pub fn open_system_call(registers: u64, number: u64) {
    let Some(number) = SYSTEM_CALLS.get(number as u32).and_then(|it| it.checked_sub(1)) else {
        return;
    };
    let task = Task::current();
    let (Some(sampled), Some(probe)) = (processes::in_scope(task), PROBES.get(number)) else {
        return;
    };
    let visit = Visit { key: key_of_thread(task), ..Visit::new(registers, number) };
    // 32-bit programs number their calls differently.
    let mut mode = Registers::zeroed();
    mode[HOST.word_of_mode()] = visit.word(HOST.word_of_mode() as u64);
    if !HOST.runs_32_bit_code(&mode) {
        open(
            &visit,
            &mut Call { label: probe.label, pid: sampled.pid, tid: task.tid(), ..Call::zeroed() },
        );
    }
}

/// True if there is a hit.
#[inline(always)]
pub fn close_system_call(task: Task, result: u64, visit: &mut Visit) -> bool {
    visit.key = key_of_thread(task);
    if CALLS.get_ptr(&visit.key).is_none() {
        return false;
    }
    (visit.ended, visit.result) = (now(), result);
    true
}

/// Moves the call that has ended into the hit, as if its context were that of the start.
#[inline(always)]
pub fn recall(visit: &Visit, hit: &mut Hit) -> bool {
    // SAFETY: only this thread uses the element.
    let Some(call) = (unsafe { CALLS.get(&visit.key) }) else { return false };
    for (word, argument) in hit.context[FIRST_ARGUMENT_WORD..].iter_mut().zip(&call.arguments) {
        *word = as_loaded(argument);
    }
    hit.context[usize::from(context::RESULT) / 8] = visit.result;
    hit.context[usize::from(context::DURATION) / 8] = visit.ended.wrapping_sub(call.since.nanos);
    hit.number = call.number.into();
    hit.start = Start { sp: visit.sp, ..call.start };
    hit.released = as_loaded::<Block>(&call.released);
    forget(visit);
    true
}

#[inline(always)]
pub fn forget(visit: &Visit) {
    if visit.ends_call() {
        let _ = CALLS.remove(&visit.key);
    }
}

#[inline(always)]
pub fn count(label: u32, nanos: u64) {
    let Some(times) = TIMES.get_ptr_mut(label) else { return };
    // SAFETY: the bucket is one of them, and the sums change atomically. Two calls that end at once
    // can leave the shorter as the longest, which userspace checks against the buckets.
    unsafe {
        fetch_add((&raw mut (*times).buckets).cast::<u64>().add(bucket_of(nanos)), 1);
        fetch_add(&raw mut (*times).total, nanos);
        if nanos > (*times).longest {
            (*times).longest = nanos;
        }
    }
}
