//! The loaded programs: attaching them, and reading what they have counted.

use std::os::fd::{AsFd as _, OwnedFd};

use anyhow::{Context as _, Result};
use aya::{
    Btf, Ebpf,
    maps::{Array, HashMap, Map},
    programs::{Program, RawTracePoint, raw_trace_point::RawTracePointLink},
};
use bytemuck::Pod;
use sframe_common::{
    probe::{
        Probe,
        calls::{Block, BlockKey, Call, CallKey, Times},
    },
    record::{Origin, Waiting},
    scratch::{Counters, Scratch},
};

use super::{
    Point, Reach,
    attach::{self, Attachment},
    events::RawSample,
    maps::{Accounts, MappedArray, Plain},
    snapshot,
    support::explain_refusal,
};

/// Where a probe is hit.
pub enum Place {
    Point(Point),
    SystemCall(u32),
}

/// Keeps the programs loaded and attached. Nothing is pinned, so the kernel frees it all however
/// this process ends.
pub struct Programs {
    pub(super) bpf: Ebpf,
    pub(super) scratch: MappedArray,
    pub(super) accounts: Accounts,
    pub(super) signature_mask: u64,
    pub(super) _process_hooks: [RawTracePointLink; 2],
    pub(super) triggers: Triggers,
}

/// What takes samples, besides timers.
#[derive(Default)]
pub(super) struct Triggers {
    pub hooks: Vec<RawTracePointLink>,
    pub probes: u32,
    pub attachments: Vec<Attachment>,
}

/// Has the verifier check a program, unless it has done so.
pub(super) fn load(name: &str, program: &mut Program) -> Result<()> {
    if program.fd().is_ok() {
        return Ok(());
    }
    let loaded = match program {
        Program::PerfEvent(it) => it.load(),
        Program::UProbe(it) => it.load(),
        Program::TracePoint(it) => it.load(),
        Program::RawTracePoint(it) => it.load(),
        Program::Iter(it) => it.load("task", &Btf::from_sys_fs()?),
        _ => anyhow::bail!("the BPF program {name} is of an unknown type"),
    };
    loaded.map_err(|error| explain_refusal(&format!("the program {name}"), error))?;
    let verified = || program.info().ok()?.verified_instruction_count();
    log::debug!("{name}: {} instructions verified", verified().unwrap_or(0));
    Ok(())
}

pub(super) fn loaded<'a>(bpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Program> {
    let program =
        bpf.program_mut(name).with_context(|| format!("the BPF object has no program {name}"))?;
    load(name, program).map(|()| program)
}

pub(super) fn hook(bpf: &mut Ebpf, name: &str, tracepoint: &str) -> Result<RawTracePointLink> {
    let hook: &mut RawTracePoint = loaded(bpf, name)?.try_into()?;
    let link = hook.attach(tracepoint).and_then(|id| hook.take_link(id));
    link.map_err(|error| explain_refusal(&format!("the {tracepoint} hook"), error))
}

impl Programs {
    /// The program for perf events to run.
    pub fn walker(&mut self) -> Result<OwnedFd> {
        Ok(loaded(&mut self.bpf, "on_timer")?.fd()?.as_fd().try_clone_to_owned()?)
    }

    pub fn attach(&mut self, place: &Place, probe: &Probe, reach: &Reach) -> Result<()> {
        let number = self.triggers.probes;
        self.triggers.probes += 1;
        self.set("PROBES", number, *probe)?;
        match place {
            // One pair of hooks serves them all. A tracepoint for each would take long to detach.
            Place::SystemCall(call) => {
                if self.bpf.program("on_system_call").is_some_and(|it| it.fd().is_err()) {
                    self.triggers.hooks.push(hook(&mut self.bpf, "on_system_return", "sys_exit")?);
                    self.triggers.hooks.push(hook(&mut self.bpf, "on_system_call", "sys_enter")?);
                }
                self.set("SYSTEM_CALLS", *call, number + 1)
            }
            Place::Point(point) => {
                let is_tracepoint = matches!(point, Point::Tracepoint { .. });
                let name = if is_tracepoint { "on_tracepoint" } else { "on_probe" };
                let program = loaded(&mut self.bpf, name)?.fd()?.as_fd();
                self.triggers.attachments.push(attach::attach(point, number, reach, program)?);
                Ok(())
            }
        }
    }

    fn set<T: Pod>(&mut self, name: &str, index: u32, value: T) -> Result<()> {
        let map = self.bpf.map_mut(name).with_context(|| format!("there is no map {name}"))?;
        Ok(Array::try_from(map)?.set(index, Plain(value), 0)?)
    }

    fn map(&self, name: &str) -> Result<&Map> {
        self.bpf.map(name).with_context(|| format!("there is no map {name}"))
    }

    fn each<Key: Pod, Value: Pod>(&self, name: &str, mut take: impl FnMut(Value)) -> Result<()> {
        let map = HashMap::<_, Plain<Key>, Plain<Value>>::try_from(self.map(name)?)?;
        map.iter().try_for_each(|entry| Ok(entry.map(|(_, value)| take(value.0))?))
    }

    /// Detaches every probe and hook that samples. They stay loaded, and so keep their names.
    pub fn detach(&mut self) {
        self.triggers.hooks.clear();
        attach::detach_all(std::mem::take(&mut self.triggers.attachments));
    }

    pub fn snapshot(&mut self, is_wanted: impl Fn(Origin) -> bool) -> Result<Vec<RawSample>> {
        snapshot::take(loaded(&mut self.bpf, "each_task")?.try_into()?, is_wanted)
    }

    /// The samples of the threads that are waiting now.
    pub fn waiting(&self) -> Vec<Origin> {
        let mut origins = Vec::new();
        // A wait that is missing here is counted as lost.
        let _ = self.each::<u32, Waiting>("WAITING", |waiting| origins.push(waiting.origin));
        origins
    }

    pub fn each_open_call(&self, take: impl FnMut(Call)) -> Result<()> {
        self.each::<CallKey, _>("CALLS", take)
    }

    pub fn each_block(&self, take: impl FnMut(Block)) -> Result<()> {
        self.each::<BlockKey, _>("BLOCKS", take)
    }

    pub fn times(&self, label: u32) -> Result<Times> {
        Ok(Array::<_, Plain<Times>>::try_from(self.map("TIMES")?)?.get(&label, 0)?.0)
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
                    untracked_calls: sum.untracked_calls + one.untracked_calls,
                }
            },
        )
    }

    pub fn map_bytes(&self) -> u64 {
        self.accounts.locked_bytes()
    }
}
