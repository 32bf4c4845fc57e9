//! A hit of a uprobe, a kprobe or a tracepoint.

use core::ffi::c_void;

use aya_ebpf::helpers::{
    bpf_get_attach_cookie, bpf_probe_read_kernel, generated::bpf_probe_read_user,
};
use sframe_common::{config::Probe, opaque, record::trigger};

use super::{
    claim::{fetch_add, with_scratch},
    maps::{PROBES, config},
    processes,
    sample::{self, Cause},
    task::{Task, as_number},
};

#[inline(always)]
pub fn hit(context: *mut c_void, in_kernel: bool) {
    let Some(sampled) = processes::in_scope(Task::current()) else { return };
    // SAFETY: this is the program's context.
    let number = unsafe { bpf_get_attach_cookie(context) } as u32;
    let Some(probe) = PROBES.get_ptr_mut(number) else { return };
    // SAFETY: only `hits` ever changes, and atomically.
    let (hits, probe) = unsafe { (&raw mut (*probe).hits, &*probe) };
    if config!(every) > 1 && fetch_add(hits, 1).checked_rem(config!(every).into()) != Some(0) {
        return;
    }
    let cause = Cause { trigger: trigger::PROBE + number, value: value(context, probe), in_kernel };
    // Inlined, so that a tracepoint's program has no code that reads registers from its context.
    with_scratch(
        #[inline(always)]
        |scratch| {
            sample::take(context, cause, &sampled, scratch);
        },
    );
}

/// Not inlined, so that the verifier follows the walk once rather than once for each form.
#[inline(never)]
fn value(context: *mut c_void, probe: &Probe) -> u64 {
    let mut word = probe.addend;
    if probe.reads_context != 0 {
        let field = as_number(context.cast()) + u64::from(probe.context_offset);
        // SAFETY: the helper checks the address.
        word =
            word.wrapping_add(unsafe { bpf_probe_read_kernel(field as *const u64) }.unwrap_or(0));
    }
    let unused_bits = u32::from(probe.unused_bits % 64);
    if probe.is_address != 0 {
        let (address, bytes) = (word, opaque((7 - unused_bits / 8).into()) % 8 + 1);
        // SAFETY: at most 8 bytes are written, and zeros if the read fails.
        unsafe { bpf_probe_read_user((&raw mut word).cast(), bytes as u32, address as _) };
    }
    let high = word << unused_bits;
    if probe.is_signed != 0 { (high as i64 >> unused_bits) as u64 } else { high >> unused_bits }
}
