//! What makes the walker take samples.

use std::time::Duration;

use perf_event_open_sys::bindings as abi;

/// The programs and maps that a run needs besides the timer's.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// For a profiler with a memory limit.
    pub buffers: Option<Buffers>,
    /// Between two samples on a CPU, where that is known.
    pub period: Option<Duration>,
    pub switches: Switches,
    /// If set, waits are chosen by chance, so that each CPU has about one in this time.
    pub wait_period: Option<Duration>,
    /// Whether samples of Go programs carry their goroutine's labels.
    pub go_labels: bool,
    /// Whether the state of every thread can be asked for.
    pub snapshots: bool,
    pub probes: u32,
    /// The probes whose calls are timed.
    pub timed: u32,
    /// The most calls that can be open, and the most blocks that can be held.
    pub calls: u32,
    pub blocks: u32,
    /// Whether a thread that ends a sampled wait is sampled too.
    pub wakers: bool,
    /// Whether a thread that takes a fatal signal is.
    pub crashes: bool,
    /// Every so many hits of a probe are sampled. 0 is the same as 1.
    pub every: u32,
    /// Whether samples come in bursts, as a program's own actions make them. That takes a larger
    /// ring buffer, and leaves out our own process, whose work on a sample would cause more.
    pub bursts: bool,
}

/// The walk of a deep stack is cut short after this long.
pub(super) const MAX_WALK_TIME: Duration = Duration::from_millis(3);

impl Needs {
    /// The program must get on between two samples.
    pub(super) fn walk_time(&self) -> Duration {
        self.period.map_or(MAX_WALK_TIME, |period| MAX_WALK_TIME.min(period / 4 * 3))
    }

    /// For a profiler that runs all the time, and so must do no more than its samples need.
    pub fn rare_period(&self) -> Option<Duration> {
        self.period.filter(|_| self.buffers.is_some_and(|it| it.are_samples_rare))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Switches {
    #[default]
    None,
    /// Those of threads that start to wait.
    Blocking,
    /// Those of threads that are preempted, too.
    All,
}

/// A perf event that runs the walker on each CPU.
#[derive(Clone, Copy)]
pub struct Counter {
    pub event: &'static PerfEvent,
    pub pace: Pace,
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// A sample every so many events.
    Period(u64),
    /// The kernel adjusts the period to give this many samples a second.
    Hertz(u32),
}

#[derive(PartialEq, Eq)]
pub struct PerfEvent {
    /// As perf calls it.
    pub name: &'static str,
    pub(super) kind: u32,
    pub(super) config: u32,
}

const fn software(name: &'static str, config: u32) -> PerfEvent {
    PerfEvent { name, kind: abi::PERF_TYPE_SOFTWARE, config }
}

const fn hardware(name: &'static str, config: u32) -> PerfEvent {
    PerfEvent { name, kind: abi::PERF_TYPE_HARDWARE, config }
}

impl PerfEvent {
    pub const CLOCK: Self = software("cpu-clock", abi::PERF_COUNT_SW_CPU_CLOCK);

    pub const ALL: &[Self] = &[
        Self::CLOCK,
        software("page-faults", abi::PERF_COUNT_SW_PAGE_FAULTS),
        software("minor-faults", abi::PERF_COUNT_SW_PAGE_FAULTS_MIN),
        software("major-faults", abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
        software("context-switches", abi::PERF_COUNT_SW_CONTEXT_SWITCHES),
        software("cpu-migrations", abi::PERF_COUNT_SW_CPU_MIGRATIONS),
        hardware("cycles", abi::PERF_COUNT_HW_CPU_CYCLES),
        hardware("instructions", abi::PERF_COUNT_HW_INSTRUCTIONS),
        hardware("cache-references", abi::PERF_COUNT_HW_CACHE_REFERENCES),
        hardware("cache-misses", abi::PERF_COUNT_HW_CACHE_MISSES),
        hardware("branches", abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
        hardware("branch-misses", abi::PERF_COUNT_HW_BRANCH_MISSES),
    ];

    pub fn is_hardware(&self) -> bool {
        self.kind == abi::PERF_TYPE_HARDWARE
    }
}

impl Counter {
    pub fn clock(period: Duration) -> Self {
        Self { event: &PerfEvent::CLOCK, pace: Pace::Period(period.as_nanos() as u64) }
    }
}

/// Bounds what holds samples on their way to becoming stacks.
#[derive(Clone, Copy)]
pub struct Buffers {
    pub are_samples_rare: bool,
    pub max_ring_bytes: u64,
    pub queue_bytes: usize,
    /// For the names and lines of script functions.
    pub script_bytes: usize,
}
