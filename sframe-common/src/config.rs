//! What the loader tells the BPF programs. The verifier sees these as constants, and removes the
//! code that they switch off.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    /// One of [`scope`].
    pub scope: u32,
    /// Children of this process come into scope at their exec. 0 for none.
    pub launcher: u32,
    /// The inode of the profiler's PID namespace, or 0 in the initial one.
    pub pid_namespace: u32,
    /// The reader is woken once the ring buffer holds this many bytes.
    pub wake_bytes: u32,
    /// Stacks are copied only while the ring buffer holds less than this.
    pub copy_budget: u64,
    /// The bits of a return address that can hold a pointer authentication code.
    pub signature_mask: u64,
    /// This process is never sampled. 0 for none.
    pub excluded: u32,
    /// Not 0 if a thread that is preempted is sampled too, besides one that blocks.
    pub samples_preemption: u32,
    /// The states that programs can claim follow the timers', from this index on.
    pub possible_cpus: u32,
    /// Only every so many hits of a probe are sampled.
    pub every: u32,
    /// Goes into the keys of script functions. 0 if no runtime is read.
    pub script_seed: u64,
    /// Goes into the keys of outlines.
    pub outline_seed: u64,
    /// A walk of a deep stack ends once its sample is so many nanoseconds old.
    pub walk_time: u64,
    /// If not 0, waits are chosen by chance, so that each CPU has about one in so many nanoseconds.
    pub wait_period: u64,
    /// Not 0 if samples of Go programs carry their goroutine's labels.
    pub reads_go_labels: u64,
    pub offsets: Offsets,
}

/// States to claim besides one a CPU, for uprobes that are preempted in the middle of a walk.
pub const SPARE_STATES: u32 = 32;

pub mod scope {
    pub const ALL: u32 = 0;
    /// The processes that the process map has.
    pub const PROCESSES: u32 = 1;
    pub const CGROUP: u32 = 2;
}

/// Offsets of kernel structures' fields, from the running kernel's BTF.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Offsets {
    pub task_flags: u32,
    pub task_pid: u32,
    pub task_tgid: u32,
    pub task_comm: u32,
    pub task_mm: u32,
    pub task_signal: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_start_time: u32,
    pub task_self_exec_id: u32,
    /// The user's thread pointer, which C libraries keep at the top of a thread's stack.
    pub task_thread_pointer: u32,
    /// 0 on a kernel without uprobes.
    pub task_utask: u32,
    /// The start and the size of its stack for signals.
    pub task_signal_stack: u32,
    pub task_signal_stack_size: u32,
    pub mm_end_code: u32,
    pub mm_start_stack: u32,
    pub signal_live: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub upid_size: u32,
    pub upid_nr: u32,
    pub upid_ns: u32,
    pub pid_namespace_inum: u32,
    pub task_state: u32,
    /// 0 on a kernel for one CPU.
    pub task_on_cpu: u32,
    pub task_nvcsw: u32,
    pub task_nivcsw: u32,
    pub task_runtime: u32,
}
