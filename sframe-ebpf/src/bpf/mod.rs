//! The programs' entry points.

mod blocks;
#[expect(clippy::needless_borrows_for_generic_args, reason = "a copy would take room on the stack")]
mod calls;
mod claim;
mod crashes;
mod depth;
mod fields;
mod go;
mod handover;
mod jit;
mod maps;
mod memory;
mod outlines;
mod probes;
mod processes;
mod repeat;
mod rules;
mod runtime;
mod sample;
mod script;
mod standalone;
mod switches;
mod task;
mod walk;

use core::ffi::c_void;

use aya_ebpf::{
    EbpfContext as _,
    macros::{perf_event, raw_tracepoint, tracepoint, uprobe},
    programs::{PerfEventContext, ProbeContext, RawTracePointContext, TracePointContext},
};
use sframe_common::{arch::HOST, record::trigger};

use sample::Cause;
use task::Task;

#[perf_event]
pub fn on_timer(context: PerfEventContext) -> u32 {
    let task = Task::current();
    if let Some(sampled) = processes::in_scope(task)
        && let Some(scratch) = maps::timer_scratch()
    {
        // SAFETY: in a perf event's context, the period follows the registers.
        let period = unsafe { *context.as_ptr().byte_add(HOST.entry_bytes()).cast::<u64>() };
        let value = switches::time_on_cpu(task, period, &mut scratch.turn);
        let cause =
            Cause { trigger: trigger::COUNTER, value, in_kernel: is_in_kernel(context.as_ptr()) };
        sample::take(context.as_ptr(), cause, &sampled, scratch);
    }
    // 0 keeps perf from writing a sample of its own.
    0
}

/// For a context that starts with the interrupted registers.
#[inline(always)]
fn is_in_kernel(context: *mut c_void) -> bool {
    // SAFETY: the verifier checks the offset.
    unsafe { *context.cast::<i64>().add(HOST.entry.word_of_pc() as usize) < 0 }
}

/// Serves kprobes too, which have the same type of program.
#[uprobe]
pub fn on_probe(context: ProbeContext) -> u32 {
    // From Linux 6.13 a program can get one private stack a CPU, which uprobes that preempt each
    // other would share. A program with a tail call gets none. This one has no target.
    // SAFETY: the array is empty, so the call falls through.
    unsafe { maps::NO_PROGRAMS.tail_call(&context, 0) };
    probes::hit::<true>(context.as_ptr(), is_in_kernel(context.as_ptr()));
    0
}

#[tracepoint]
pub fn on_tracepoint(context: TracePointContext) -> u32 {
    probes::hit::<false>(context.as_ptr(), true);
    // 0 would hide the event from other tools.
    1
}

#[raw_tracepoint]
pub fn on_system_call(context: RawTracePointContext) -> i32 {
    calls::open_system_call(context.arg(0), context.arg(1));
    0
}

#[raw_tracepoint]
pub fn on_system_return(context: RawTracePointContext) -> i32 {
    probes::end_of_system_call(context.as_ptr(), context.arg(1));
    0
}

#[raw_tracepoint]
pub fn on_signal(context: RawTracePointContext) -> i32 {
    let signal = context.arg::<u64>(0) & 0xff;
    crashes::deliver(context.as_ptr(), signal, context.arg(1), context.arg(2));
    0
}

#[raw_tracepoint]
pub fn on_waking(context: RawTracePointContext) -> i32 {
    switches::wake(context.as_ptr(), Task::at(context.arg(0)));
    0
}

#[raw_tracepoint]
pub fn on_switch(context: RawTracePointContext) -> i32 {
    let (is_preempted, state): (u64, u64) = (context.arg(0), context.arg(3));
    let next = Task::at(context.arg(2));
    switches::resume(Task::current());
    switches::leave(context.as_ptr(), is_preempted as u8 == 0 && state as u32 != 0);
    switches::resume(next);
    switches::begin_turn(next);
    0
}

#[repr(C)]
pub struct TaskIteration {
    meta: *const *mut c_void,
    task: *const u8,
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
pub extern "C" fn each_task(iteration: &TaskIteration) -> i32 {
    if let Some(task) = Task::typed(iteration.task) {
        // SAFETY: the iterator's metadata starts with its output.
        switches::describe(task, unsafe { *iteration.meta });
    }
    0
}

#[raw_tracepoint]
pub fn on_fork(context: RawTracePointContext) -> i32 {
    processes::inherit(Task::current(), Task::at(context.arg(1)));
    0
}

#[raw_tracepoint]
pub fn on_exec(_context: RawTracePointContext) -> i32 {
    processes::announce_program(Task::current());
    0
}

#[raw_tracepoint]
pub fn on_exit(_context: RawTracePointContext) -> i32 {
    processes::forget(Task::current());
    0
}
