//! The benchmark's yardstick: the least that a frame pointer profiler does for a sample. It checks
//! the scope, has the kernel walk its own stack and the user's, and sends the frames.
#![cfg_attr(target_arch = "bpf", no_std, no_main)]

#[cfg(target_arch = "bpf")]
#[path = "../bpf/runtime.rs"]
mod runtime;

#[cfg(target_arch = "bpf")]
mod program {
    use aya_ebpf::{
        EbpfContext as _, Global,
        bindings::{BPF_F_USER_STACK, BPF_RB_NO_WAKEUP},
        helpers::bpf_get_stack,
        macros::{map, perf_event},
        maps::{PerCpuArray, RingBuf},
        programs::PerfEventContext,
    };

    use sframe_common::arch::HOST;

    /// The kernel's default limit, `kernel.perf_event_max_stack`.
    const STACK_BYTES: usize = 127 * 8;

    #[unsafe(no_mangle)]
    static PID: Global<u32> = Global::new(0);

    #[map]
    static STACK: PerCpuArray<[u8; 2 * STACK_BYTES]> = PerCpuArray::with_max_entries(1, 0);

    #[map]
    static RECORDS: RingBuf = RingBuf::with_byte_size(4 << 20, 0);

    #[perf_event]
    pub fn on_timer(context: PerfEventContext) -> u32 {
        if context.tgid() == PID.load()
            && let Some(stack) = STACK.get_ptr_mut(0)
        {
            // SAFETY: the verifier checks the offset.
            let pc =
                unsafe { *context.as_ptr().cast::<i64>().add(HOST.entry.word_of_pc() as usize) };
            let walk = |at: usize, flags: u32| {
                // SAFETY: the element is this CPU's, and has room for two stacks.
                let bytes = unsafe {
                    let room = stack.byte_add(at).cast();
                    bpf_get_stack(context.as_ptr(), room, STACK_BYTES as u32, flags.into())
                };
                at + bytes.clamp(0, STACK_BYTES as i64) as usize
            };
            let bytes = walk(if pc < 0 { walk(0, 0) } else { 0 }, BPF_F_USER_STACK);
            // SAFETY: as above.
            let stack = unsafe { &*stack };
            if let Some(frames) = stack.get(..bytes) {
                let _ = RECORDS.output::<[u8]>(frames, BPF_RB_NO_WAKEUP.into());
            }
        }
        0
    }
}

#[cfg(not(target_arch = "bpf"))]
fn main() {}
