//! The maps, and the configuration. The loader sets the sizes that are 1 here.

use aya_ebpf::{
    bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC},
    helpers::bpf_get_smp_processor_id,
    macros::map,
    maps::{Array, CgroupArray, HashMap, LruHashMap, ProgramArray, RingBuf},
};
use sframe_common::{
    config::Config,
    mappings::Process,
    page::{PageKey, Slab},
    probe::{
        Probe,
        calls::{Block, BlockKey, Call, CallKey, Times},
    },
    record::{SentBucket, Waiting},
    scratch::Scratch,
};

#[map]
pub static PROCESSES: HashMap<u32, Process> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// The stamps of processes that were in scope and are exiting, which can take a long time.
#[map]
pub static LEAVING: LruHashMap<u32, u64> = LruHashMap::with_max_entries(1, 0);

/// The threads that were sampled as they left a CPU, by the kernel's id.
#[map]
pub static WAITING: HashMap<u32, Waiting> = HashMap::with_max_entries(1, 0);

#[map]
pub static PROBES: Array<Probe> = Array::with_max_entries(1, 0);

/// By a system call's number, that of its probe plus 1.
#[map]
pub static SYSTEM_CALLS: Array<u32> = Array::with_max_entries(1, 0);

#[map]
pub static CALLS: HashMap<CallKey, Call> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// By a probe's label.
#[map]
pub static TIMES: Array<Times> = Array::with_max_entries(1, 0);

#[map]
pub static BLOCKS: HashMap<BlockKey, Block> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// The stacks of blocks that have been sent, each in the slot of its low bits.
#[map]
pub static STACKS: Array<u64> = Array::with_max_entries(1, 0);

#[map]
pub static NO_PROGRAMS: ProgramArray = ProgramArray::with_max_entries(1, 0);

#[map]
pub static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);

/// From a page of code to its first word in `ROWS`.
#[map]
pub static PAGES: HashMap<PageKey, u32> = HashMap::with_max_entries(1, 0);

#[map]
pub static ROWS: Array<Slab> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Indexed by CPU. A per-CPU array's values are too small, and are not aligned to cache lines.
#[map]
pub static SCRATCH: Array<Scratch> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Userspace erases a key to have its function's excerpts sent again.
#[map]
pub static SENT: Array<SentBucket> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// See [`SHAPE_SLOTS`](sframe_common::record::SHAPE_SLOTS).
#[map]
pub static SHAPES: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// A thread's hint, and that mixed with whose it is.
#[map]
pub static HINTS: Array<[u64; 2]> = Array::with_max_entries(1, 0);

#[map]
pub static RECORDS: RingBuf = RingBuf::with_byte_size(1, 0);

#[unsafe(no_mangle)]
// SAFETY: `Config` is plain numbers.
pub static CONFIG: Config = unsafe { core::mem::zeroed() };

/// Reads a field of [`CONFIG`].
macro_rules! config {
    ($($field:ident).+) => {
        $crate::bpf::maps::as_loaded(&$crate::bpf::maps::CONFIG.$($field).+)
    };
}
pub(crate) use config;

/// Keeps the compiler from using the value that the loader will replace.
#[inline(always)]
pub fn as_loaded<T: Copy>(field: &T) -> T {
    // SAFETY: it is a reference.
    unsafe { core::ptr::read_volatile(field) }
}

/// This CPU's state. The kernel never nests perf event programs.
#[inline(always)]
pub fn timer_scratch() -> Option<&'static mut Scratch> {
    // SAFETY: the helper takes no arguments, and only this CPU uses this element.
    unsafe { SCRATCH.get_ptr_mut(bpf_get_smp_processor_id()).map(|scratch| &mut *scratch) }
}
