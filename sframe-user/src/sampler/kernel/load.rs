//! Loads the BPF programs, and attaches the hooks that follow processes.

use std::{
    hash::{BuildHasher as _, RandomState},
    io::ErrorKind,
    thread,
};

use anyhow::{Context as _, Result, anyhow};
use aya::{
    Ebpf, EbpfLoader,
    maps::{CgroupArray, RingBuf},
};
use sframe_common::{
    config::{Config, Offsets},
    page::Slab,
    probe::calls::{STACK_SLOTS, SYSTEM_CALLS},
    record::{HINT_SLOTS, SENT_BUCKETS, SHAPE_SLOTS},
};

use super::{
    Needs, PageStore, ProcessMap, Programs, Scope, SentFunctions, Shapes, Switches,
    btf::KernelTypes,
    cpu_count::CpuCount,
    deadlock,
    diagnostics::{self, Diagnostics},
    events::{Events, Pauses},
    maps::{self, Accounts, MappedArray, Plain},
    page_store, pointer_auth,
    programs::{self, Triggers, hook},
    scope,
    support::{self, explain_refusal},
};
use crate::sys::error::of_kind;

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/sframe-ebpf"));

const MAX_PROCESSES: u32 = 32_768;
const MAX_WAITING_THREADS: u32 = 65_536;
const RING_BYTES_PER_CPU: u32 = 1 << 20;
const QUEUE_BYTES: usize = 96 << 20;

pub struct Settings {
    pub scope: Scope,
    /// The size of the array that holds all rows.
    pub table_bytes: u32,
    /// Run even on a kernel that may deadlock.
    pub force: bool,
    pub frames: Frames,
}

/// Which frames a process with a runtime shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Frames {
    /// Script frames take the place of the native frame that runs them.
    #[default]
    Mixed,
    /// The runtime's own functions under them are hidden too.
    Script,
    /// No runtime is read.
    Native,
}

impl Settings {
    /// Without `table_bytes`, a scope that can hold many programs gets more than one that cannot.
    pub fn new(scope: Scope, table_bytes: Option<u32>, force: bool) -> Self {
        let usual = if scope.is_listed() { 8 << 20 } else { 32 << 20 };
        Self { scope, table_bytes: table_bytes.unwrap_or(usual), force, frames: Frames::default() }
    }
}

/// The loaded walker, in parts that different threads own.
pub struct Kernel {
    pub programs: Programs,
    pub events: Events,
    pub pages: PageStore,
    pub processes: ProcessMap,
    pub sent: SentFunctions,
    pub shapes: Shapes,
}

impl Kernel {
    pub fn load(settings: &Settings, needs: Needs) -> Result<Self> {
        let cgroup = match &settings.scope {
            Scope::Cgroup(path) => Some(scope::open_cgroup(path)?),
            _ => None,
        };
        let unsupported = |error| of_kind(ErrorKind::Unsupported, error);
        support::check_privileges().map_err(|error| of_kind(ErrorKind::PermissionDenied, error))?;
        support::check_features().map_err(unsupported)?;
        let types = KernelTypes::read().map_err(unsupported)?;
        if !settings.force {
            deadlock::check(&types).map_err(unsupported)?;
        }
        let signature_mask = pointer_auth::signature_mask();
        log::debug!("pointer authentication mask: {signature_mask:#018x}");
        let offsets = types.offsets().map_err(unsupported)?;
        let seed = match settings.frames {
            Frames::Native => 0,
            _ => RandomState::new().hash_one(()) | 1,
        };
        let outline_seed = RandomState::new().hash_one(());
        let mut bpf = create_maps(settings, needs, offsets, signature_mask, [seed, outline_seed])?;
        if let Some(cgroup) = cgroup {
            let map = bpf.map_mut("CGROUP").context("the BPF object has no cgroup map")?;
            CgroupArray::try_from(map)?.set(0, cgroup, 0)?;
        }

        let hooks = [
            ("on_switch", "sched_switch", needs.switches != Switches::None),
            ("on_waking", "sched_waking", needs.wakers),
            ("on_signal", "signal_deliver", needs.crashes),
            ("on_exec", "sched_process_exec", needs.rare_period().is_some()),
        ];
        let hooks = || hooks.iter().filter(|(.., is_needed)| *is_needed);
        let others = [("on_timer", needs.probes == 0), ("each_task", needs.snapshots)];
        load_together(&mut bpf, |name| {
            others.contains(&(name, true)) || hooks().any(|(program, ..)| *program == name)
        })?;
        let process_hooks = [
            hook(&mut bpf, "on_exit", "sched_process_exit")?,
            hook(&mut bpf, "on_fork", "sched_process_fork")?,
        ];
        let hooks = hooks().map(|(program, tracepoint, _)| hook(&mut bpf, program, tracepoint));
        let triggers = Triggers { hooks: hooks.collect::<Result<_>>()?, ..Triggers::default() };

        let accounts = Accounts::new(&bpf)?;
        let diagnostics = Diagnostics::new(&mut bpf)?;
        let queue_bytes =
            needs.buffers.map_or(QUEUE_BYTES, |buffers| buffers.queue_bytes.min(QUEUE_BYTES));
        let mut take = |name| maps::take(&mut bpf, name);
        Ok(Self {
            events: Events::start(
                RingBuf::try_from(take("RECORDS")?)?,
                queue_bytes,
                Pauses::new(needs.rare_period()),
                diagnostics,
            )?,
            pages: PageStore::new(take("PAGES")?, take("ROWS")?)?,
            processes: ProcessMap::new(take("PROCESSES")?, settings.scope.is_listed())?,
            sent: SentFunctions { buckets: MappedArray::new(take("SENT")?)?, seed },
            shapes: Shapes { slots: MappedArray::new(take("SHAPES")?)?, seed: outline_seed },
            programs: Programs {
                scratch: MappedArray::new(take("SCRATCH")?)?,
                bpf,
                accounts,
                signature_mask,
                _process_hooks: process_hooks,
                triggers,
            },
        })
    }
}

/// Each has a walker of its own, whose check takes the verifier longer than all else at a start.
fn load_together(bpf: &mut Ebpf, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
    let mut wanted = bpf.programs_mut().filter(|(name, _)| is_wanted(name));
    let ours = wanted.next();
    thread::scope(|scope| {
        let start = |(name, program)| {
            thread::Builder::new().spawn_scoped(scope, move || programs::load(name, program))
        };
        let threads = wanted.map(start).collect::<Result<Vec<_>, _>>()?;
        ours.map_or(Ok(()), |(name, program)| programs::load(name, program))?;
        threads.into_iter().try_for_each(|it| it.join().map_err(|_| anyhow!("a loader failed"))?)
    })
}

fn create_maps(
    settings: &Settings,
    needs: Needs,
    offsets: Offsets,
    signature_mask: u64,
    [script_seed, outline_seed]: [u64; 2],
) -> Result<Ebpf> {
    let cpus @ CpuCount { possible: possible_cpus, online: online_cpus } = CpuCount::here()?;
    let wanted = match needs.buffers {
        // Rare samples need room for little more than a few copies of stacks.
        Some(buffers) if buffers.are_samples_rare => RING_BYTES_PER_CPU / 4 * online_cpus.max(8),
        _ => {
            let least = if needs.bursts { 32 } else { 4 };
            RING_BYTES_PER_CPU * online_cpus.next_power_of_two().clamp(least, 64)
        }
    };
    let allowed = needs.buffers.map_or(u64::MAX, |buffers| buffers.max_ring_bytes);
    let ring_bytes: u32 = 1 << allowed.min(wanted.into()).ilog2();
    let config = Plain(Config {
        scope: settings.scope.code(),
        launcher: if matches!(settings.scope, Scope::Launched) { std::process::id() } else { 0 },
        pid_namespace: scope::pid_namespace()?,
        wake_bytes: (ring_bytes / 4).min(RING_BYTES_PER_CPU * online_cpus),
        copy_budget: (ring_bytes / 4 * 3).into(),
        signature_mask,
        excluded: if needs.bursts { std::process::id() } else { 0 },
        samples_preemption: (needs.switches == Switches::All).into(),
        possible_cpus,
        every: needs.every,
        script_seed,
        outline_seed,
        walk_time: needs.walk_time().as_nanos() as u64,
        wait_period: needs.wait_period.map_or(0, |it| it.as_nanos() as u64),
        reads_go_labels: needs.go_labels.into(),
        offsets,
    });
    EbpfLoader::new()
        .btf(None)
        .override_global("CONFIG", &config, true)
        .override_global(aya_log::LEVEL, &diagnostics::level(), true)
        .map_max_entries("PROCESSES", MAX_PROCESSES)
        // An LRU map lends each CPU 128 free elements at a time.
        .map_max_entries("LEAVING", 256 * possible_cpus)
        .map_max_entries("PAGES", page_store::max_pages(settings.table_bytes))
        .map_max_entries("ROWS", settings.table_bytes / size_of::<Slab>() as u32)
        .map_max_entries("SCRATCH", cpus.states(needs))
        .map_max_entries(
            "WAITING",
            if needs.switches == Switches::None { 1 } else { MAX_WAITING_THREADS },
        )
        .map_max_entries("SENT", if script_seed == 0 { 1 } else { SENT_BUCKETS })
        .map_max_entries("SHAPES", SHAPE_SLOTS)
        .map_max_entries("HINTS", HINT_SLOTS)
        .map_max_entries("PROBES", needs.probes.max(1))
        .map_max_entries("SYSTEM_CALLS", if needs.calls == 0 { 1 } else { SYSTEM_CALLS })
        .map_max_entries("CALLS", needs.calls.max(1))
        .map_max_entries("TIMES", needs.timed.max(1))
        .map_max_entries("BLOCKS", needs.blocks.max(1))
        .map_max_entries("STACKS", if needs.blocks == 0 { 1 } else { STACK_SLOTS })
        .map_max_entries("RECORDS", ring_bytes)
        .load(OBJECT)
        .map_err(|error| explain_refusal("the BPF maps", error))
}
