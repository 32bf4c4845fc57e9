//! The thread that names frames, adds up intervals and stores them.

use std::{
    ops::Range,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sframe_common::time::Time;
use tokio::sync::oneshot;

use super::{Plan, Shed, budget::Governor};
use crate::{
    profile::{Merger, Profile, Slice, Slicer},
    sys::memory,
};

/// Names are taken this often, so that files need not be kept for a whole interval.
const NAMING_PERIOD: Duration = Duration::from_secs(1);

pub enum Request {
    Capture { duration: Duration, reply: oneshot::Sender<Profile> },
    TakeSlice,
    Stop,
}

#[derive(Clone, Copy)]
pub struct Heartbeat {
    pub intervals: u64,
    pub failed_writes: u64,
    pub is_store_failing: bool,
    pub shed: Shed,
    pub last_sign: Instant,
}

/// Samples are cut into slices wherever an interval or a capture begins or ends. Each of those is
/// the sum of its slices.
pub struct Collector {
    slicer: Slicer,
    plan: Plan,
    governor: Governor,
    interval: Sum,
    waits: Sum,
    captures: Vec<Capture>,
    progress: Arc<Mutex<Heartbeat>>,
}

struct Capture {
    times: Range<Time>,
    reply: oneshot::Sender<Profile>,
    sum: Sum,
}

#[derive(Default)]
struct Sum(Option<Merger>);

impl Sum {
    fn add(&mut self, slice: &Profile) {
        if let Err(error) = self.0.get_or_insert_with(|| Merger::like(slice)).add(slice) {
            log::warn!("some samples are left out: {error:#}");
        }
    }

    fn bytes(&self) -> u64 {
        self.0.as_ref().map_or(0, Merger::bytes) as u64
    }

    fn take(&mut self) -> Option<Profile> {
        self.0.take().map(Merger::finish)
    }
}

impl Collector {
    pub fn new(slicer: Slicer, plan: Plan, map_bytes: u64) -> Self {
        let progress = Heartbeat {
            intervals: 0,
            failed_writes: 0,
            is_store_failing: false,
            shed: Shed::Nothing,
            last_sign: Instant::now(),
        };
        Self {
            slicer,
            governor: Governor::new(plan.budget, map_bytes),
            plan,
            interval: Sum::default(),
            waits: Sum::default(),
            captures: Vec::new(),
            progress: Arc::new(Mutex::new(progress)),
        }
    }

    pub fn progress(&self) -> Arc<Mutex<Heartbeat>> {
        Arc::clone(&self.progress)
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        loop {
            match requests.recv_timeout(NAMING_PERIOD) {
                Ok(Request::Capture { duration, reply }) => {
                    let times = self.slicer.cut_around(duration);
                    self.captures.push(Capture { times, reply, sum: Sum::default() });
                }
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => {
                    self.slicer.cut();
                    while let Some(slice) = self.slicer.next_slice() {
                        self.take(slice);
                    }
                    return self.end_captures(|_| true);
                }
                Ok(Request::TakeSlice) => {}
                Err(RecvTimeoutError::Timeout) => {
                    if self.governor.is_short(&mut self.slicer.recorder) {
                        self.slicer.cut();
                    }
                }
            }
            self.captures.retain(|capture| !capture.reply.is_closed());
            if let Some(slice) = self.slicer.next_slice() {
                self.take(slice);
                self.governor.is_short(&mut self.slicer.recorder);
            }
            let mut progress = self.progress.lock();
            (progress.shed, progress.last_sign) = (self.governor.shed(), Instant::now());
        }
    }

    fn take(&mut self, mut slice: Slice) {
        self.plan.labeller.label(&mut slice.profile);
        let (span, max_bytes) = (slice.span.clone(), self.plan.budget.profile_bytes());
        if self.plan.off_cpu_store.is_some() {
            match slice.profile.split_off_waits() {
                Ok(waits) => self.waits.add(&waits),
                Err(error) => log::warn!("some waits are left out: {error:#}"),
            }
        }
        self.interval.add(&slice.profile);
        for capture in self.captures.iter_mut().filter(|it| it.times.start <= span.times.start) {
            capture.sum.add(&slice.profile);
        }
        drop(slice);
        let all_captures: u64 = self.captures.iter().map(|capture| capture.sum.bytes()).sum();
        self.end_captures(|capture| {
            capture.times.end <= span.times.end
                || all_captures > 2 * max_bytes && capture.sum.bytes() > 0
        });
        if span.ends_interval || self.interval.bytes() + self.waits.bytes() > max_bytes {
            self.store_interval();
            memory::release_free_memory();
        }
    }

    fn end_captures(&mut self, is_due: impl Fn(&Capture) -> bool) {
        for mut capture in self.captures.extract_if(.., |capture| is_due(capture)) {
            if let Some(profile) = capture.sum.take() {
                let _cancelled = capture.reply.send(profile);
            }
        }
    }

    fn store_interval(&mut self) {
        let Some(profile) = self.interval.take() else { return };
        let waits = self.plan.off_cpu_store.as_ref().zip(self.waits.take());
        let stored = waits.map_or(Ok(()), |(store, waits)| store.append(&waits));
        let stored = self.plan.store.append(&profile).and(stored);
        let was_failing = self.progress.lock().is_store_failing;
        match (&stored, was_failing) {
            (Err(error), false) => log::warn!("{error:#}; intervals go unsaved until that ends"),
            (Ok(()), true) => log::warn!("the store takes intervals again"),
            _ => {}
        }
        let mut progress = self.progress.lock();
        progress.is_store_failing = stored.is_err();
        progress.intervals += 1;
        progress.failed_writes += u64::from(stored.is_err());
    }
}
