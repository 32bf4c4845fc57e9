//! Reads the kernel's structures, at offsets from BTF.

use aya_ebpf::helpers::{
    bpf_get_current_task_btf, bpf_probe_read_kernel, bpf_task_pt_regs, generated,
};
use sframe_common::{
    arch::{HOST, Registers},
    record::MAX_KERNEL_FRAMES,
    scratch::FRAME_SLOTS,
};

use super::{
    maps::config,
    repeat::{Flow, repeat},
};

/// A pointer to a kernel structure. The verifier knows the type of a `TYPED` one, and lets us
/// load from it directly, which is much cheaper than a helper call.
#[derive(Clone, Copy)]
struct Object<const TYPED: bool>(*const u8);

impl<const TYPED: bool> Object<TYPED> {
    #[inline(always)]
    fn field<T: Default>(self, offset: u32) -> T {
        let field = self.0.wrapping_add(offset as usize).cast::<T>();
        // SAFETY: the kernel turns a fault in either kind of read into a zero.
        unsafe {
            if TYPED {
                field.read_volatile()
            } else {
                bpf_probe_read_kernel(field).unwrap_or_default()
            }
        }
    }

    #[inline(always)]
    fn follow(self, offset: u32) -> Option<Self> {
        let pointer: *const u8 = self.field(offset);
        (!pointer.is_null()).then_some(Self(pointer))
    }
}

#[derive(Clone, Copy)]
pub struct Task<const TYPED: bool = true>(Object<TYPED>);

const PF_EXITING: u32 = 0x4;
const PF_IO_WORKER: u32 = 0x10;
const PF_USER_WORKER: u32 = 0x4000;
const PF_KTHREAD: u32 = 0x20_0000;

const MAX_PID_NAMESPACE_LEVEL: u32 = 32;

impl Task<false> {
    #[inline(always)]
    pub fn at(address: u64) -> Self {
        Self(Object(address as *const u8))
    }
}

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(Object(unsafe { bpf_get_current_task_btf() }.cast()))
    }

    #[inline(always)]
    pub fn typed(pointer: *const u8) -> Option<Self> {
        (!pointer.is_null()).then_some(Self(Object(pointer)))
    }

    /// Gives their number. The task must be off its CPU.
    #[inline(always)]
    pub fn read_kernel_frames(self, frames: &mut [u64; FRAME_SLOTS]) -> u16 {
        let room = (MAX_KERNEL_FRAMES * 8) as u32;
        // SAFETY: the task is a typed pointer, and `frames` has that much room.
        let bytes = unsafe {
            generated::bpf_get_task_stack(
                self.0.0.cast_mut().cast(),
                frames.as_mut_ptr().cast(),
                room,
                0,
            )
        };
        (bytes.max(0) as u64 / 8) as u16
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        let on_cpu = config!(offsets.task_on_cpu);
        on_cpu != 0 && self.0.field::<u8>(on_cpu) != 0
    }

    #[inline(always)]
    pub fn is_blocked(self) -> bool {
        self.0.field::<u32>(config!(offsets.task_state)) != 0
    }

    #[inline(always)]
    pub fn context_switches(self) -> u64 {
        self.0
            .field::<u64>(config!(offsets.task_nvcsw))
            .wrapping_add(self.0.field(config!(offsets.task_nivcsw)))
    }

    /// Fetches the registers with which the task last entered the kernel.
    #[inline(always)]
    pub fn read_user_registers(self, registers: &mut Registers) {
        // SAFETY: the task is a typed pointer, and `registers` holds at least `entry_bytes`.
        unsafe {
            let source = bpf_task_pt_regs(self.0.0.cast_mut().cast());
            let bytes = HOST.entry_bytes() as u32;
            generated::bpf_probe_read_kernel(registers.as_mut_ptr().cast(), bytes, source as _);
        }
    }
}

impl<const TYPED: bool> Task<TYPED> {
    /// The process's number in the profiler's PID namespace, or 0 if it has none there.
    #[inline(always)]
    pub fn pid(self) -> u32 {
        if config!(pid_namespace) == 0 {
            return self.0.field(config!(offsets.task_tgid));
        }
        self.leader().map_or(0, Self::tid)
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        if config!(pid_namespace) == 0 {
            return self.0.field(config!(offsets.task_pid));
        }
        let pid = self.0.field::<*const u8>(config!(offsets.task_thread_pid));
        number_in_our_namespace(as_number(pid))
    }

    /// The thread's id in the initial PID namespace.
    #[inline(always)]
    pub fn kernel_tid(self) -> u32 {
        self.0.field(config!(offsets.task_pid))
    }

    #[inline(always)]
    pub fn kernel_pid(self) -> u32 {
        self.0.field(config!(offsets.task_tgid))
    }

    /// The nanoseconds for which the thread has run, as of its last switch.
    #[inline(always)]
    pub fn runtime(self) -> u64 {
        self.0.field(config!(offsets.task_runtime))
    }

    #[inline(always)]
    fn leader(self) -> Option<Self> {
        self.0.follow(config!(offsets.task_group_leader)).map(Self)
    }

    #[inline(always)]
    pub fn is_leader(self) -> bool {
        self.0.field::<u32>(config!(offsets.task_pid)) == self.0.field(config!(offsets.task_tgid))
    }

    #[inline(always)]
    pub fn start_time(self) -> u64 {
        self.0.field(config!(offsets.task_start_time))
    }

    /// See `Process::stamp`.
    #[inline(always)]
    pub fn stamp(self) -> u64 {
        let born = self.leader().map_or(0, Self::start_time);
        born.wrapping_add(self.0.field(config!(offsets.task_self_exec_id)))
    }

    #[inline(always)]
    pub fn comm(self) -> [u8; 16] {
        let comm = config!(offsets.task_comm);
        let halves: [u64; 2] = [self.0.field(comm), self.0.field(comm + 8)];
        bytemuck::must_cast(halves)
    }

    #[inline(always)]
    fn flags(self) -> u32 {
        self.0.field(config!(offsets.task_flags))
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        self.flags() & PF_EXITING != 0
    }

    #[inline(always)]
    pub fn is_last_thread_to_exit(self) -> bool {
        self.live_threads() == Some(0)
    }

    #[inline(always)]
    pub fn live_threads(self) -> Option<u32> {
        Some(self.0.follow(config!(offsets.task_signal))?.field(config!(offsets.signal_live)))
    }

    /// False also in the middle of an exec, when the old program is gone and the new one has no
    /// code yet.
    #[inline(always)]
    pub fn has_user_context(self) -> bool {
        self.flags() & (PF_EXITING | PF_IO_WORKER | PF_USER_WORKER | PF_KTHREAD) == 0
            && self.memory_field(config!(offsets.mm_end_code)) != 0
    }

    #[inline(always)]
    pub fn main_stack_top(self) -> u64 {
        self.memory_field(config!(offsets.mm_start_stack))
    }

    /// That of the stack that it began on.
    #[inline(always)]
    pub fn own_stack_top(self) -> u64 {
        let is_main = self.kernel_tid() == self.0.field::<u32>(config!(offsets.task_tgid));
        if is_main { self.main_stack_top() } else { self.thread_pointer() }
    }

    #[inline(always)]
    pub fn signal_stack(self) -> core::ops::Range<u64> {
        let start: u64 = self.0.field(config!(offsets.task_signal_stack));
        start..start.wrapping_add(self.0.field(config!(offsets.task_signal_stack_size)))
    }

    #[inline(always)]
    fn memory_field(self, offset: u32) -> u64 {
        self.0.follow(config!(offsets.task_mm)).map_or(0, |mm| mm.field(offset))
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        self.0.field(config!(offsets.task_thread_pointer))
    }

    #[inline(always)]
    pub fn has_hit_a_uprobe(self) -> bool {
        let utask = config!(offsets.task_utask);
        utask != 0 && self.0.follow(utask).is_some()
    }
}

/// The verifier allows no variable offset on a typed pointer. A copy by a helper has no type.
#[inline(always)]
pub fn as_number(pointer: *const u8) -> u64 {
    Object::<false>((&raw const pointer).cast()).field(0)
}

/// A `struct pid` has a number for each namespace from the initial one down to the task's own.
#[inline(never)]
fn number_in_our_namespace(pid: u64) -> u32 {
    let pid = Object::<false>(pid as *const u8);
    let deepest: u32 = pid.field(config!(offsets.pid_level));
    let mut search = NamespaceSearch { pid, deepest, number: 0 };
    // A plain loop here is too complex for the verifiers of 6.1 and 6.12.
    repeat(deepest.min(MAX_PID_NAMESPACE_LEVEL), try_namespace, &mut search);
    // Through a helper, or 6.1's verifier can take it for its first value and remove live code.
    as_number(search.number as *const u8) as u32
}

struct NamespaceSearch {
    pid: Object<false>,
    deepest: u32,
    number: u64,
}

extern "C" fn try_namespace(up: u64, search: &mut NamespaceSearch) -> Flow {
    let level = search.deepest - up as u32;
    let upid = config!(offsets.pid_numbers) + level * config!(offsets.upid_size);
    let Some(namespace) = search.pid.follow(upid + config!(offsets.upid_ns)) else {
        return Flow::Break;
    };
    if namespace.field::<u32>(config!(offsets.pid_namespace_inum)) != config!(pid_namespace) {
        return Flow::Continue;
    }
    search.number = search.pid.field::<u32>(upid + config!(offsets.upid_nr)).into();
    Flow::Break
}
