//! A hit of a uprobe, a kprobe or a tracepoint, or the end of a system call.

use core::ffi::c_void;

use aya_ebpf::helpers::bpf_get_attach_cookie;
use sframe_common::{
    NoResult,
    probe::{Hit, action, context},
    record::trigger,
    scratch::Scratch,
};

use super::{
    blocks,
    calls::{self, Visit},
    claim::{fetch_add, with_scratch},
    fields,
    maps::{PROBES, as_loaded, config},
    processes::{self, Sampled},
    sample::{self, Cause},
    task::{Task, as_number},
};

#[inline(always)]
pub fn hit<const HAS_REGISTERS: bool>(context: *mut c_void, in_kernel: bool) {
    let Some(sampled) = processes::in_scope(Task::current()) else { return };
    // SAFETY: this is the program's context.
    let number = unsafe { bpf_get_attach_cookie(context) } as u32;
    let mut visit = Visit::new(as_number(context.cast()), number);
    if !HAS_REGISTERS || calls::follow(&mut visit, sampled.pid, sampled.task.tid()) {
        take(context, in_kernel, &sampled, &visit);
    }
}

#[inline(always)]
pub fn end_of_system_call(context: *mut c_void, result: u64) {
    let (task, mut visit) = (Task::current(), Visit::new(0, 0));
    if calls::close_system_call(task, result, &mut visit) {
        match processes::followed(task) {
            Some(sampled) => take(context, true, &sampled, &visit),
            None => calls::forget(&visit),
        }
    }
}

#[inline(always)]
fn take(context: *mut c_void, in_kernel: bool, sampled: &Sampled, visit: &Visit) {
    // Inlined, so that a tracepoint's program has no code that reads registers from its context.
    let had_state = with_scratch(
        #[inline(always)]
        |scratch| {
            let trigger = admit(visit, &mut scratch.hit);
            if trigger != 0 {
                let cause = Cause { trigger, value: scratch.hit.value, in_kernel };
                sample::fill::<{ sample::manner::OF_HIT }>(context, cause, sampled, scratch);
                send(scratch);
            }
        },
    );
    if !had_state {
        calls::forget(visit);
    }
}

/// The trigger of the hit's sample, or 0 if it gets none. Not inlined, so that the verifier follows
/// the walk once rather than once for each way to it.
#[inline(never)]
fn admit(visit: &Visit, hit: &mut Hit) -> u32 {
    (hit.number, hit.start.pc) = (visit.number.into(), 0);
    let ends_call = visit.ends_call();
    if ends_call && !calls::recall(visit, hit) {
        return 0;
    }
    let Some(probe) = PROBES.get_ptr_mut(as_loaded(&hit.number) as u32) else { return 0 };
    // SAFETY: only `hits` ever changes, and atomically.
    let (hits, probe) = unsafe { (&raw mut (*probe).hits, &*probe) };
    if !ends_call {
        fields::copy_context(visit.context, probe, hit);
    }
    if !fields::pass_filter(visit.context, probe, hit) {
        return 0;
    }
    if probe.actions & action::ALLOCATES != 0 && !blocks::is_allocated(hit) {
        return 0;
    }
    if probe.actions & action::IS_TIMED != 0 {
        let nanos = hit.context[usize::from(context::DURATION) / 8];
        calls::count(probe.label, nanos);
        if nanos < probe.slower {
            return 0;
        }
    }
    if config!(every) > 1 && fetch_add(hits, 1).checked_rem(config!(every).into()) != Some(0) {
        return 0;
    }
    let field = sframe_common::opaque(probe.value_field.into()) as usize;
    hit.value = hit.fields.values.get(field).copied().unwrap_or(0);
    trigger::PROBE + probe.label
}

#[inline(never)]
fn send(scratch: &mut Scratch) {
    let _verifier = NoResult;
    let Some(probe) = PROBES.get(as_loaded(&scratch.hit.number) as u32) else { return };
    if probe.actions & action::ALLOCATES != 0 {
        blocks::hold(scratch);
    } else if probe.actions & action::SHOWS_FIELDS == 0 || fields::send(scratch) {
        sample::send(scratch);
    }
}
