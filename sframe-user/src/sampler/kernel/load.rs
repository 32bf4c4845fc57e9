//! Loads the BPF programs, and attaches the hooks that follow processes.

use std::{
    hash::{BuildHasher as _, RandomState},
    io::ErrorKind,
    os::fd::{AsFd as _, OwnedFd},
};

use anyhow::{Context as _, Result, anyhow};
use aya::{
    Btf, Ebpf, EbpfLoader,
    maps::{Array, CgroupArray, HashMap, RingBuf},
    programs::{
        Iter, PerfEvent, Program, RawTracePoint, TracePoint, UProbe,
        raw_trace_point::RawTracePointLink,
    },
};
use sframe_common::{
    config::{Config, Offsets, Probe, SPARE_STATES},
    page::Slab,
    record::{HINT_SLOTS, Origin, SENT_BUCKETS, SHAPE_SLOTS, Waiting},
    scratch::{Counters, Scratch},
};

use super::{
    Needs, PageStore, Point, ProcessMap, Reach, Scope, SentFunctions, Shapes, Switches,
    attach::{self, Attachment},
    btf::KernelTypes,
    deadlock,
    diagnostics::{self, Diagnostics},
    events::{Events, RawSample},
    maps::{self, Accounts, MappedArray, Plain},
    page_store, pointer_auth, scope, snapshot,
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

/// Keeps the programs loaded and attached. Nothing is pinned, so the kernel frees it all however
/// this process ends.
pub struct Programs {
    bpf: Ebpf,
    scratch: MappedArray,
    accounts: Accounts,
    signature_mask: u64,
    attachments: Vec<Attachment>,
    _process_hooks: [RawTracePointLink; 2],
    switch_hook: Option<RawTracePointLink>,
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
        let mut bpf = create_maps(settings, needs, offsets, signature_mask, seed)?;
        if let Some(cgroup) = cgroup {
            let map = bpf.map_mut("CGROUP").context("the BPF object has no cgroup map")?;
            CgroupArray::try_from(map)?.set(0, cgroup, 0)?;
        }

        let timer: &mut PerfEvent = program(&mut bpf, "on_timer")?.try_into()?;
        timer.load().map_err(|error| explain_refusal("the stack walker", error))?;
        if needs.probes > 0 {
            let refused = |error| explain_refusal("the program for probes", error);
            <&mut UProbe>::try_from(program(&mut bpf, "on_probe")?)?.load().map_err(refused)?;
            <&mut TracePoint>::try_from(program(&mut bpf, "on_tracepoint")?)?
                .load()
                .map_err(refused)?;
        }
        if needs.snapshots {
            let iterator: &mut Iter = program(&mut bpf, "each_task")?.try_into()?;
            iterator
                .load("task", &Btf::from_sys_fs()?)
                .map_err(|error| explain_refusal("the task iterator", error))?;
        }
        let process_hooks = [
            hook(&mut bpf, "on_exit", "sched_process_exit")?,
            hook(&mut bpf, "on_fork", "sched_process_fork")?,
        ];
        let switch_hook = (needs.switches != Switches::None)
            .then(|| hook(&mut bpf, "on_switch", "sched_switch"))
            .transpose()?;
        for (name, info) in
            bpf.programs().filter_map(|(name, program)| Some((name, program.info().ok()?)))
        {
            log::debug!(
                "{name}: {} instructions verified",
                info.verified_instruction_count().unwrap_or(0)
            );
        }

        let accounts = Accounts::new(&bpf)?;
        let diagnostics = Diagnostics::new(&mut bpf)?;
        let queue_bytes =
            needs.buffers.map_or(QUEUE_BYTES, |buffers| buffers.queue_bytes.min(QUEUE_BYTES));
        let mut take = |name| maps::take(&mut bpf, name);
        Ok(Self {
            events: Events::start(RingBuf::try_from(take("RECORDS")?)?, queue_bytes, diagnostics)?,
            pages: PageStore::new(take("PAGES")?, take("ROWS")?)?,
            processes: ProcessMap::new(take("PROCESSES")?, settings.scope.is_listed())?,
            sent: SentFunctions { buckets: MappedArray::new(take("SENT")?)?, seed },
            shapes: Shapes(MappedArray::new(take("SHAPES")?)?),
            programs: Programs {
                scratch: MappedArray::new(take("SCRATCH")?)?,
                bpf,
                accounts,
                signature_mask,
                attachments: Vec::new(),
                _process_hooks: process_hooks,
                switch_hook,
            },
        })
    }
}

fn hook(bpf: &mut Ebpf, name: &str, tracepoint: &str) -> Result<RawTracePointLink> {
    let hook: &mut RawTracePoint = program(bpf, name)?.try_into()?;
    let link = hook.load().and_then(|()| hook.attach(tracepoint)).and_then(|id| hook.take_link(id));
    link.map_err(|error| explain_refusal(&format!("the {tracepoint} hook"), error))
}

fn create_maps(
    settings: &Settings,
    needs: Needs,
    offsets: Offsets,
    signature_mask: u64,
    script_seed: u64,
) -> Result<Ebpf> {
    let count_error = |(path, error)| anyhow!("cannot read {path}: {error}");
    let possible_cpus = aya::util::nr_cpus().map_err(count_error)? as u32;
    let online_cpus = aya::util::online_cpus().map_err(count_error)?.len() as u32;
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
    let claims_states = needs.probes > 0 || needs.snapshots || needs.switches != Switches::None;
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
        .map_max_entries(
            "SCRATCH",
            if claims_states { 2 * possible_cpus + SPARE_STATES } else { possible_cpus },
        )
        .map_max_entries(
            "WAITING",
            if needs.switches == Switches::None { 1 } else { MAX_WAITING_THREADS },
        )
        .map_max_entries("SENT", if script_seed == 0 { 1 } else { SENT_BUCKETS })
        .map_max_entries("SHAPES", if script_seed == 0 { 1 } else { SHAPE_SLOTS })
        .map_max_entries("HINTS", HINT_SLOTS)
        .map_max_entries("PROBES", needs.probes.max(1))
        .map_max_entries("RECORDS", ring_bytes)
        .load(OBJECT)
        .map_err(|error| explain_refusal("the BPF maps", error))
}

fn program<'a>(bpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Program> {
    bpf.program_mut(name).with_context(|| format!("the BPF object has no program {name}"))
}

impl Programs {
    /// The program for perf events to run.
    pub fn walker(&mut self) -> Result<OwnedFd> {
        Ok(program(&mut self.bpf, "on_timer")?.fd()?.as_fd().try_clone_to_owned()?)
    }

    /// Probes are numbered in the order of these calls.
    pub fn attach(&mut self, point: &Point, value: Probe, reach: &Reach) -> Result<()> {
        let number = self.attachments.len() as u32;
        let probes = self.bpf.map_mut("PROBES").context("the BPF object has no map of probes")?;
        Array::try_from(probes)?.set(number, Plain(value), 0)?;
        let name =
            if matches!(point, Point::Tracepoint { .. }) { "on_tracepoint" } else { "on_probe" };
        let attachment =
            attach::attach(point, number, reach, program(&mut self.bpf, name)?.fd()?.as_fd())?;
        self.attachments.push(attachment);
        Ok(())
    }

    /// Detaches every probe, and the scheduler's hook. They stay loaded, and so keep their names.
    pub fn detach(&mut self) {
        self.attachments.clear();
        self.switch_hook = None;
    }

    pub fn snapshot(&mut self, is_wanted: impl Fn(Origin) -> bool) -> Result<Vec<RawSample>> {
        snapshot::take(program(&mut self.bpf, "each_task")?.try_into()?, is_wanted)
    }

    /// The samples of the threads that are waiting now.
    pub fn waiting(&self) -> Vec<Origin> {
        let map = self.bpf.map("WAITING").map(HashMap::<_, u32, Plain<Waiting>>::try_from);
        let map = map.and_then(Result::ok);
        map.iter().flat_map(HashMap::iter).flatten().map(|(_, waiting)| waiting.0.origin).collect()
    }

    pub fn signature_mask(&self) -> u64 {
        self.signature_mask
    }

    pub fn counters(&self) -> Counters {
        let all = self.scratch.memory.as_ptr().cast::<Scratch>();
        (0..self.scratch.memory.len() / size_of::<Scratch>()).fold(
            Counters::default(),
            |sum, index| {
                // SAFETY: the element lies in the mapping, and any bits make valid counters.
                let one = unsafe { (&raw const (*all.add(index)).counters).read_volatile() };
                Counters {
                    lost: sum.lost + one.lost,
                    untracked_processes: sum.untracked_processes + one.untracked_processes,
                }
            },
        )
    }

    pub fn map_bytes(&self) -> u64 {
        self.accounts.locked_bytes()
    }
}
