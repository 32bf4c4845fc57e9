//! Loops.

use aya_ebpf::helpers::bpf_loop;
use sframe_common::scratch::Scratch;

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

/// The same, for a body that takes the scratch and the turn's number.
#[inline(always)]
pub fn repeat_on<F: Fn(&mut Scratch, u64) -> Flow>(scratch: &mut Scratch, times: u32, body: F) {
    extern "C" fn turn<F: Fn(&mut Scratch, u64) -> Flow>(
        index: u64,
        (scratch, body): &mut (&mut Scratch, F),
    ) -> Flow {
        body(scratch, index)
    }
    repeat(times, turn::<F>, &mut (scratch, body));
}
