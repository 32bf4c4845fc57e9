//! A sampler that runs.

use std::{
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit};
use sframe_common::{probe::Probe, record::trigger, time::Time};

use super::{
    Policy, Sink, Stats,
    delivery::Delivery,
    pager::Pager,
    scripts::{Catalogue, Weaver},
    worker::{Shared, Worker},
};
use crate::{
    sampler::{
        kernel::{
            self, Counter, Frames, Kernel, Needs, Place, ProcessMap, Programs, Reach, Scope,
            Settings, events::Events,
        },
        process::{self, ThisMachine, Tracker},
    },
    sys::clock,
};

/// For the names and lines of script functions.
const CATALOGUE_BYTES: usize = 64 << 20;

pub struct Sampler {
    events: Events,
    programs: Programs,
    processes: ProcessMap,
    shared: Arc<Shared>,
    worker: Option<JoinHandle<()>>,
}

impl Sampler {
    /// Samples every CPU once a `period`, and calls `sink` with each stack, on another thread.
    pub fn start(settings: &Settings, period: Duration, sink: impl Sink) -> Result<Self> {
        let needs = Needs { period: Some(period), ..Needs::default() };
        let mut sampler = Self::load(settings, needs, Policy::default(), sink)?;
        sampler.sample_on(Counter::clock(period))?;
        Ok(sampler)
    }

    /// The same, but nothing is sampled yet except the context switches that `needs` asks for.
    pub fn load(
        settings: &Settings,
        needs: Needs,
        policy: Policy,
        sink: impl Sink,
    ) -> Result<Self> {
        let Kernel { programs, events, pages, processes, sent, shapes } =
            Kernel::load(settings, needs)?;
        if let Scope::Processes(roots) = &settings.scope {
            process::enlist(roots, &processes)?;
        }
        let stream = events.stream();
        let machine = ThisMachine { stream: stream.clone(), processes: processes.clone() };
        let reads_runtimes = settings.frames != Frames::Native;
        let mut tracker = Tracker::new(settings.scope.clone(), machine, reads_runtimes);
        tracker.reads_go_labels = needs.go_labels;
        if reads_runtimes && !settings.scope.is_listed() {
            let members = settings.scope.cgroup_members();
            tracker
                .describe_runtimes(members.unwrap_or_else(|| process::other_processes().collect()));
        } else if reads_runtimes && needs.snapshots {
            tracker.search_all_files();
        }
        let allowed = needs.buffers.map_or(usize::MAX, |buffers| buffers.script_bytes);
        let catalogue = Catalogue::new(sent, allowed.min(CATALOGUE_BYTES));
        let (rescued, mappings, known) =
            (tracker.files.rescued.clone(), events.delayed_mappings(), processes.clone());
        let is_everyone = matches!(settings.scope, Scope::All);
        thread::Builder::new().name("sframe-open".into()).spawn(move || {
            kernel::events::hurry_this_thread();
            rescued.collect(mappings, |pid| is_everyone || known.contains(pid));
        })?;
        let worker = Worker::new(
            stream,
            tracker,
            Pager::new(pages, needs.rare_period().is_some()),
            Weaver::new(catalogue, shapes, settings.frames),
            programs.signature_mask(),
            Delivery::new(policy, sink),
        );
        let (stats, advanced) = (Mutex::default(), Mutex::new(Instant::now()));
        let shared = Arc::new(Shared { stats, advanced, end: OnceLock::new() });
        let theirs = Arc::clone(&shared);
        let worker = thread::Builder::new()
            .name("sframe-stacks".into())
            .spawn(move || worker.run(&theirs))?;
        Ok(Self { events, programs, processes, shared, worker: Some(worker) })
    }

    pub fn sample_on(&mut self, counter: Counter) -> Result<()> {
        self.events.start_timers(self.programs.walker()?, counter)
    }

    pub fn attach(&mut self, place: &Place, probe: &Probe, reach: &Reach) -> Result<()> {
        self.programs.attach(place, probe, reach)
    }

    /// What the kernel has kept, and when sampling stopped. It may have kept more for a moment.
    pub fn remains(&self) -> (&Programs, Time) {
        (&self.programs, self.shared.end.get().map_or(Time::NEVER, |(end, _)| *end))
    }

    /// Samples the threads that `is_wanted` by PID and thread id, where they are now. Returns those
    /// that were running, whose samples have no frames.
    pub fn snapshot(&mut self, is_wanted: impl Fn(u32, u32) -> bool) -> Result<Vec<u32>> {
        let samples = self.programs.snapshot(|origin| is_wanted(origin.pid, origin.tid))?;
        let running = samples.iter().filter(|sample| sample.header.trigger == trigger::RUNNING);
        let running = running.map(|sample| sample.header.origin.tid).collect();
        self.events.inject(samples);
        Ok(running)
    }

    /// With a scope of processes, those that are in it now.
    pub fn pids(&self) -> Vec<u32> {
        self.processes.pids()
    }

    /// Lifts the limit on open files, since mapped files can take one each. Returns the old limit,
    /// which a launched command should get.
    pub fn allow_many_files() -> Rlimit {
        let before = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(
            Resource::Nofile,
            Rlimit { current: before.maximum, ..before },
        );
        before
    }

    /// With a scope of processes, whether they have all exited.
    pub fn has_no_processes(&self) -> bool {
        self.processes.is_empty()
    }

    /// Whether stacks have stopped coming by themselves.
    pub fn has_failed(&self) -> bool {
        self.worker.as_ref().is_some_and(JoinHandle::is_finished)
    }

    /// For how long no stacks have come, and no word that there are none.
    pub fn stalled_for(&self) -> Duration {
        self.shared.advanced.lock().elapsed()
    }

    pub fn stats(&self) -> Stats {
        let counters = self.programs.counters();
        let stats = self.shared.stats.lock().clone();
        Stats {
            lost: stats.lost + counters.lost + self.events.dropped_samples(),
            untracked_processes: counters.untracked_processes,
            untracked_calls: counters.untracked_calls,
            map_bytes: self.programs.map_bytes(),
            ..stats
        }
    }

    /// Stops sampling, and waits until the sink has had every sample and has been dropped.
    pub fn stop(&mut self) -> Result<Stats> {
        let end = clock::now();
        self.programs.detach();
        self.shared.end.get_or_init(|| (end, self.programs.waiting()));
        self.events.stop();
        if let Some(worker) = self.worker.take() {
            worker.join().map_err(|_| anyhow!("the thread that finishes stacks has failed"))?;
        }
        Ok(self.stats())
    }
}
