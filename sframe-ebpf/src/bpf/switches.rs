//! Threads that are off their CPU. A thread is walked as it leaves, while its memory is still in
//! reach, and userspace learns the wait's length when it is back.

use core::{ffi::c_void, mem::offset_of};

use aya_ebpf::{
    bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP},
    helpers::{bpf_get_prandom_u32, bpf_ktime_get_ns, generated::bpf_seq_write},
};
use sframe_common::{
    arch::HOST,
    record::{Origin, Resumed, ThreadState, Waiting, kind, trigger},
    scratch::{Scratch, Turn},
    script::reader,
    step::Cursor,
    stop::{Stop, WalkState},
    time::Time,
};

use super::{
    claim::with_scratch,
    handover,
    maps::{self, RECORDS, WAITING, config},
    processes::{self, Sampled},
    sample::{self, Cause},
    script,
    task::Task,
};

#[inline(always)]
pub fn leave(context: *mut c_void, is_blocked: bool) {
    let task = Task::current();
    // A thread that exits never comes back.
    if (!is_blocked && config!(samples_preemption) == 0) || task.is_exiting() {
        return;
    }
    let Some(sampled) = processes::in_scope(task) else { return };
    let weight = if config!(wait_period) == 0 { 1 } else { draw(task) };
    if weight == 0 {
        return;
    }
    let cause = Cause {
        trigger: if is_blocked { trigger::BLOCKED } else { trigger::PREEMPTED },
        value: weight,
        in_kernel: true,
    };
    with_scratch(|scratch| {
        if sample::take(context, cause, &sampled, scratch) {
            let waiting = Waiting { origin: scratch.header.origin, runtime: task.runtime() };
            // If the map is full, the wait's end is missed, which userspace counts as a loss.
            let _ = WAITING.insert(task.kernel_tid(), waiting, 0);
        }
    });
}

#[inline(always)]
fn draw(task: Task) -> u64 {
    let Some(scratch) = maps::timer_scratch() else { return 0 };
    // SAFETY: the helpers take no arguments.
    let (now, random) = unsafe { (bpf_ktime_get_ns(), bpf_get_prandom_u32()) };
    let usual = now.wrapping_sub(task.start_time()) / (task.context_switches() | 1);
    scratch.lottery.draw(usual, now, config!(wait_period), random)
}

/// Reports the end of a thread's wait, if it has one. Some switches never reach the hook, so this
/// also serves a thread that is leaving its CPU again: its wait ended as long ago as it has run.
#[inline(always)]
pub fn resume<const TYPED: bool>(task: Task<TYPED>) {
    let key = task.kernel_tid();
    // SAFETY: the value is copied at once.
    let Some(&Waiting { origin, runtime }) = (unsafe { WAITING.get(key) }) else { return };
    let _ = WAITING.remove(key);
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    let time = now.saturating_sub(task.runtime().saturating_sub(runtime)).max(origin.time.nanos);
    let (kind, began) = (kind::RESUMED.into(), origin.time);
    let record = Resumed { kind, origin: Origin { time: Time::from_nanos(time), ..origin }, began };
    // Userspace counts a wait whose end it never hears of as lost.
    let _ = RECORDS.output::<Resumed>(record, BPF_RB_NO_WAKEUP.into());
}

/// Samples the current thread, if `woken` is one whose wait was sampled. One that is out of scope
/// shows only what the kernel does for it.
#[inline(always)]
pub fn wake(context: *mut c_void, woken: Task<false>) {
    // SAFETY: the value is read at once.
    let Some(waiting) = (unsafe { WAITING.get(woken.kernel_tid()) }) else { return };
    let cause =
        Cause { trigger: trigger::WAKER, value: waiting.origin.tid.into(), in_kernel: true };
    let task = Task::current();
    with_scratch(
        #[inline(always)]
        |scratch| {
            if let Some(sampled) = processes::in_scope(task) {
                sample::fill::<{ sample::manner::PLAIN }>(context, cause, &sampled, scratch);
            } else {
                sample::begin(
                    cause,
                    &Sampled { task, pid: task.pid(), stamp: 0, process: None },
                    scratch,
                );
                sample::add_kernel_frames(context, scratch);
            }
            sample::send(scratch);
        },
    );
}

#[inline(always)]
pub fn begin_turn(task: Task<false>) {
    if config!(samples_preemption) != 0
        && let Some(scratch) = maps::timer_scratch()
    {
        // SAFETY: the helper takes no arguments.
        let since = unsafe { bpf_ktime_get_ns() };
        scratch.turn = Turn { since, tid: task.kernel_tid(), is_sampled: 0 };
    }
}

/// What a timer's sample stands for. Timers skip the periods that a hypervisor takes away, or in
/// which the kernel throttles them, but wall time must count those too.
#[inline(always)]
pub fn time_on_cpu(task: Task, period: u64, turn: &mut Turn) -> u64 {
    if config!(samples_preemption) == 0 {
        return period;
    }
    // SAFETY: the helper takes no arguments.
    let (now, tid) = (unsafe { bpf_ktime_get_ns() }, task.kernel_tid());
    let last = core::mem::replace(turn, Turn { since: now, tid, is_sampled: 1 });
    let passed = now.saturating_sub(last.since);
    match (last.tid == tid, last.is_sampled != 0) {
        (true, true) => passed,
        // A whole period makes up for the turns, and the ends of turns, that no sample falls in.
        (true, false) => passed.max(period),
        (false, _) => period,
    }
}

const _: () = assert!(
    offset_of!(Scratch, frames) - offset_of!(Scratch, handover)
        == offset_of!(ThreadState, kernel_frames)
);

/// Writes a [`ThreadState`] to a task iterator's output.
#[inline(always)]
pub fn describe(task: Task, output: *mut c_void) {
    let Some(sampled) = processes::followed(task).filter(|_| !task.is_exiting()) else { return };
    with_scratch(|scratch| {
        let trigger = match (task.is_on_cpu(), task.is_blocked()) {
            (true, _) => trigger::RUNNING,
            (false, true) => trigger::BLOCKED,
            (false, false) => trigger::PREEMPTED,
        };
        sample::begin(
            Cause { trigger, value: task.context_switches(), in_kernel: true },
            &sampled,
            scratch,
        );
        let Scratch { handover, header, frames, .. } = scratch;
        header.cgroup = 0;
        header.kernel_frames = task.read_kernel_frames(frames);
        if task.has_user_context() {
            task.read_user_registers(&mut handover.registers);
            handover.cursor = Cursor::new(&HOST, &handover.registers);
            handover::plan(task, handover);
            let is_32_bit = HOST.runs_32_bit_code(&handover.registers);
            header.status = if is_32_bit {
                WalkState::stopped(Stop::Compat32Bit)
            } else {
                WalkState::HANDED_OVER
            };
        }
        if trigger != trigger::RUNNING {
            let waiting = Waiting { origin: header.origin, runtime: task.runtime() };
            let _ = WAITING.insert(task.kernel_tid(), waiting, BPF_NOEXIST.into());
        }
        let state = core::ptr::from_mut(scratch).wrapping_byte_add(offset_of!(Scratch, handover));
        let subject = &mut scratch.script.reading.subject;
        subject.description.reader = reader::NONE;
        if let Some(process) = sampled.process.filter(|it| script::has_runtime(it)) {
            script::describe(task, process, &scratch.handover.registers, subject);
        }
        // SAFETY: those fields of the state are laid out as a `ThreadState`, up to its last.
        unsafe {
            bpf_seq_write(output.cast(), state.cast(), offset_of!(ThreadState, script) as u32);
            bpf_seq_write(output.cast(), (&raw mut *subject).cast(), size_of_val(subject) as u32);
        }
    });
}
