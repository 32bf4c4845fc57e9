//! The thread that applies events in time order.

use std::{
    mem,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sframe_common::{record::Origin, time::Time};

use super::{
    Sink, Stats, delivery::Delivery, guesses::Guesses, pager::Pager, roots::Roots, scripts::Weaver,
    walked::Walked,
};
use crate::sampler::{
    kernel::events::{self, Event, Stream},
    process::{Cgroups, Code, KernelCode, Module, ThisMachine, Tracker},
};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);
const MIN_WAIT: Duration = Duration::from_millis(50);
/// A long backlog is reported on after this many events.
const EVENTS_A_ROUND: usize = 4096;

/// What the worker and its owner tell each other.
pub struct Shared {
    pub stats: Mutex<Stats>,
    /// When the worker last came further in time.
    pub advanced: Mutex<Instant>,
    /// When sampling stopped, and the samples of the threads that were waiting then.
    pub end: OnceLock<(Time, Vec<Origin>)>,
}

pub struct Worker<S> {
    stream: Stream,
    pub(super) tracker: Tracker<ThisMachine>,
    pub(super) cgroups: Cgroups,
    pub(super) pager: Pager,
    pub(super) guesses: Guesses,
    pub(super) roots: Roots,
    pub(super) weaver: Weaver,
    pub(super) delivery: Delivery<S>,
    pub(super) signature_mask: u64,
    pub(super) kernel: KernelCode,
    pub(super) unknown: Arc<Module>,
    pub(super) user_frames: Vec<Walked>,
}

impl<S: Sink> Worker<S> {
    pub fn new(
        stream: Stream,
        tracker: Tracker<ThisMachine>,
        pager: Pager,
        weaver: Weaver,
        signature_mask: u64,
        delivery: Delivery<S>,
    ) -> Self {
        Self {
            stream,
            tracker,
            cgroups: Cgroups::new(),
            pager,
            guesses: Guesses::default(),
            roots: Roots::default(),
            weaver,
            delivery,
            signature_mask,
            kernel: KernelCode::new(),
            unknown: Module::new("[unknown]", Code::Unknown),
            user_frames: Vec::new(),
        }
    }

    /// Runs to the end of the stream.
    pub fn run(mut self, shared: &Shared) {
        events::hurry_this_thread();
        let (mut swept, mut reached) = (Instant::now(), Time::ZERO);
        loop {
            let time = self.take_round();
            if time > reached {
                (reached, *shared.advanced.lock()) = (time, Instant::now());
            }
            let wait = self.delivery.sink.reach(reached).clamp(MIN_WAIT, SWEEP_PERIOD);
            if swept.elapsed() >= SWEEP_PERIOD {
                swept = Instant::now();
                self.pager.store.forget(&self.tracker.sweep(reached));
                self.kernel.list_modules();
                self.guesses.sweep(reached);
                self.weaver.catalogue.age_if_due();
            }
            self.publish(&shared.stats);
            let is_idle = !self.stream.has_ended() && self.stream.fetch().0 == 0;
            let has_worked_ahead = is_idle && self.pager.work_ahead();
            if !has_worked_ahead && !self.stream.wait(wait) {
                break;
            }
        }
        if let Some((time, waiting)) = shared.end.get() {
            self.delivery.end_all_waits(*time, waiting);
            self.delivery.sink.reach(*time);
        }
        self.publish(&shared.stats);
    }

    /// Returns the time up to which all events have been handled.
    fn take_round(&mut self) -> Time {
        let (count, settled) = self.stream.fetch();
        let mut latest = Time::ZERO;
        for _ in 0..count.min(EVENTS_A_ROUND) {
            let Some((event, time)) = self.stream.next() else { break };
            let is_sample = matches!(event, Event::Sample(_));
            // The panic has been printed. It must not cost the rest of the recording.
            let has_failed =
                panic::catch_unwind(AssertUnwindSafe(|| self.handle(event, time))).is_err();
            self.delivery.stats.lost += u64::from(has_failed && is_sample);
            latest = time;
        }
        if count > EVENTS_A_ROUND { latest.min(settled) } else { settled }
    }

    fn publish(&mut self, published: &Mutex<Stats>) {
        let usage = self.pager.store.usage();
        self.delivery.stats.table_rows = usage.rows;
        self.delivery.stats.table_bytes = usage.bytes;
        self.delivery.stats.evicted_pages = usage.evicted_pages;
        self.delivery.stats.sframe_disagreements = self.pager.disagreements;
        published.lock().clone_from(&self.delivery.stats);
    }

    fn handle(&mut self, event: Event, time: Time) {
        match event {
            Event::Sample(raw) => self.sample(&raw),
            Event::Change { pid, change } => {
                self.delivery.sink.note(pid, &change);
                self.tracker.time = time;
                self.tracker.apply(pid, change);
                if mem::take(&mut self.tracker.has_outdated_the_kernel) {
                    self.stream.hurry();
                }
            }
            Event::Resumed(end) => self.delivery.end_wait(end),
            Event::Excerpt(excerpt) => self.weaver.catalogue.take(excerpt),
            Event::KernelCode { extent, is_loaded } => self.kernel.change(extent, is_loaded),
            Event::LossBegan => {
                log::debug!("process events were lost: checking all mappings");
                self.delivery.stats.resynchronisations += 1;
                self.tracker.begin_loss();
            }
            Event::LossEnded => {
                self.tracker.end_loss();
                self.kernel.list_all();
                log::debug!("process events are whole again");
            }
        }
    }
}
