//! Continuous profiling: a labelled profile for the store every interval, within a memory limit.

mod budget;
mod collector;
mod labels;
mod plan;

use std::{
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    agent::store::Store,
    profile::{Profile, Rhythm, Slicer},
    sampler::{
        kernel::{Counter, Needs, Settings},
        stacks::{Policy, Sampler, Stats},
    },
    sys::memory,
};
use collector::{Collector, Heartbeat, Request};

pub use self::plan::{Plan, needs};
pub use self::{
    budget::{Budget, MIN_LIMIT, Shed},
    labels::Labeller,
};

/// The collector looks up every second, but one large file's names can take a while.
const MAX_SILENCE: Duration = Duration::from_secs(120);
/// Samples, or word that there are none, come several times a second.
const MAX_STALL: Duration = Duration::from_secs(30);

pub struct Agent {
    handle: Handle,
    collector: JoinHandle<()>,
}

/// What the agent offers to those who serve it.
#[derive(Clone)]
pub struct Handle {
    pub store: Arc<Store>,
    pub off_cpu_store: Option<Arc<Store>>,
    sampler: Arc<Mutex<Sampler>>,
    progress: Arc<Mutex<Heartbeat>>,
    requests: mpsc::Sender<Request>,
    memory_limit: u64,
}

pub struct Health {
    pub stats: Stats,
    pub intervals: u64,
    pub failed_writes: u64,
    pub memory_limit: u64,
    pub resident_bytes: u64,
    pub shed: Shed,
    /// Why samples do not reach the store.
    pub fault: Option<&'static str>,
}

impl Agent {
    pub fn start(settings: &Settings, plan: Plan) -> Result<Self> {
        plan.budget.limit_reservations();
        let slicer = Slicer::new(plan.period, false, &plan.budget.room());
        slicer.keep_go_labels(plan.go_labels.clone());
        let samples_waits = plan.off_cpu_store.is_some();
        let needs = Needs {
            buffers: Some(plan.budget.buffers()),
            ..needs(plan.period, samples_waits, !plan.go_labels.is_empty())
        };
        let policy =
            Policy { min_wait: samples_waits.then_some(Duration::ZERO), ..Policy::default() };
        let mut sampler = Sampler::load(settings, needs, policy, slicer.sink())?;
        let (requests, received) = mpsc::channel();
        let to_collector = requests.clone();
        slicer.keep_to(Rhythm {
            interval: plan.interval,
            max_bytes: plan.budget.profile_bytes(),
            on_cut: Box::new(move || drop(to_collector.send(Request::TakeSlice))),
        });
        sampler.sample_on(Counter::clock(plan.period))?;
        memory::release_free_memory();
        memory::release_own_code();

        let (store, memory_limit) = (Arc::clone(&plan.store), plan.budget.limit);
        let off_cpu_store = plan.off_cpu_store.clone();
        let collector = Collector::new(slicer, plan, sampler.stats().map_bytes);
        let (sampler, progress) = (Arc::new(Mutex::new(sampler)), collector.progress());
        let thread = thread::Builder::new().name("sframe-names".into());
        Ok(Self {
            handle: Handle { store, off_cpu_store, sampler, progress, requests, memory_limit },
            collector: thread.spawn(move || collector.run(&received))?,
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub fn has_failed(&self) -> bool {
        self.collector.is_finished() || self.handle.sampler.lock().has_failed()
    }

    pub fn has_no_processes(&self) -> bool {
        self.handle.sampler.lock().has_no_processes()
    }

    /// Stops sampling, and stores the open interval.
    pub fn stop(self) -> Result<Stats> {
        let stats = self.handle.sampler.lock().stop();
        let _failed = self.handle.requests.send(Request::Stop);
        self.collector.join().map_err(|_| anyhow!("the thread that makes profiles has failed"))?;
        stats
    }
}

impl Handle {
    /// The samples of the next `duration`. Dropping the future cancels it.
    pub async fn capture(&self, duration: Duration) -> Result<Profile> {
        let (reply, profile) = oneshot::channel();
        let _stopped = self.requests.send(Request::Capture { duration, reply });
        profile.await.ok().context("the agent is stopping")
    }

    pub fn status(&self) -> Health {
        let Heartbeat { intervals, failed_writes, is_store_failing, shed, last_sign } =
            *self.progress.lock();
        let sampler = self.sampler.lock();
        let faults = [
            (sampler.has_failed() || sampler.stalled_for() > MAX_STALL, "sampling has stalled"),
            (last_sign.elapsed() > MAX_SILENCE, "naming has stalled"),
            (is_store_failing, "the store cannot be written"),
        ];
        Health {
            stats: sampler.stats(),
            intervals,
            failed_writes,
            memory_limit: self.memory_limit,
            resident_bytes: memory::resident().all,
            shed,
            fault: faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault)),
        }
    }
}
