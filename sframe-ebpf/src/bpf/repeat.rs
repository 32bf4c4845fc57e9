//! Loops.

use aya_ebpf::helpers::bpf_loop;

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
