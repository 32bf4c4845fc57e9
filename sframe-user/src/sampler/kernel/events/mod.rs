//! Samples and process events, in time order. A thread of their own drains the rings, so that
//! slow work on one sample never costs the next.

mod copy;
mod cpus;
mod drainer;
mod event;
mod fairness;
mod pauses;
mod queue;
mod records;
mod rings;
mod sideband;
mod stream;
#[cfg(test)]
mod tests;

use std::{
    os::fd::OwnedFd,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use parking_lot::{Condvar, Mutex};
use rustix::event::{EventfdFlags, epoll, eventfd};

use super::{Counter, diagnostics::Diagnostics};
use cpus::{Cpus, Timers};
use drainer::Shared;
use event::Timed;
use queue::Queue;
use rings::KernelRings;

pub use self::drainer::hurry_this_thread;
pub use copy::{ChunkPool, StackCopy};
pub use event::{Change, Event, Excerpt, FileName, Mapped, RawSample, c_text};
pub use pauses::Pauses;
pub use stream::Stream;
#[cfg(any(test, fuzzing))]
pub use {records::Assembler, sideband::parse as parse_sideband};

/// The producing end. Dropping it stops sampling and ends the stream.
pub struct Events {
    shared: Arc<Shared>,
    drainer: Option<JoinHandle<()>>,
}

impl Events {
    pub(super) fn start(
        ring: RingBuf<MapData>,
        queue_bytes: usize,
        pauses: Pauses,
        diagnostics: Diagnostics,
    ) -> Result<Self> {
        let stop_signal = eventfd(0, EventfdFlags::CLOEXEC)?;
        let new_poller = || {
            let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            let no_data = epoll::EventData::new_u64(0);
            epoll::add(&poller, &stop_signal, no_data, epoll::EventFlags::IN)?;
            // Edge-triggered, or any waiting sample would wake us, whatever the walker asks for.
            epoll::add(&poller, &ring, no_data, epoll::EventFlags::IN | epoll::EventFlags::ET)?;
            anyhow::Ok(poller)
        };
        let (poller, walker_poller) = (new_poller()?, new_poller()?);
        let mut cpus = Cpus::default();
        cpus.refresh(&poller, &mut Vec::new())?;

        let shared = Arc::new(Shared {
            queue: Mutex::new(Queue::new(KernelRings { cpus, records: ring }, queue_bytes)),
            timers: Mutex::default(),
            arrived: Condvar::new(),
            poller,
            walker_poller,
            stop_signal,
            stopping: AtomicBool::new(false),
            ended: AtomicBool::new(false),
            last_harm: Mutex::default(),
        });
        let for_thread = Arc::clone(&shared);
        let drainer = thread::Builder::new()
            .name("sframe-drain".into())
            .spawn(move || for_thread.drain(pauses, diagnostics))?;
        Ok(Self { shared, drainer: Some(drainer) })
    }

    /// The mappings that come while the stream's reader is behind, as soon as they come.
    pub fn delayed_mappings(&self) -> mpsc::Receiver<(u32, Mapped)> {
        let (sender, receiver) = mpsc::sync_channel(1024);
        self.shared.queue.lock().delayed_mappings = Some(sender);
        receiver
    }

    /// There is one reader, which may hold clones.
    pub fn stream(&self) -> Stream {
        Stream::new(Arc::clone(&self.shared))
    }

    /// Runs `program` at the counter's pace on every CPU, also on those that come online later.
    pub fn start_timers(&self, program: OwnedFd, counter: Counter) -> Result<()> {
        let mut timers = self.shared.timers.lock();
        timers.sampling = Some((program, counter));
        let mut cpus = self.shared.queue.lock().rings.cpus.numbers();
        timers.start(&mut cpus)
    }

    /// Adds samples that did not come through the ring buffer.
    pub fn inject(&self, samples: Vec<RawSample>) {
        self.shared.queue.lock().inject(samples);
        self.shared.arrived.notify_one();
    }

    /// Samples that reached us, but found our queue full.
    pub fn dropped_samples(&self) -> u64 {
        self.shared.queue.lock().dropped_samples
    }

    /// Stops sampling. The stream ends after the samples taken so far.
    pub fn stop(&mut self) {
        *self.shared.timers.lock() = Timers::default();
        self.shared.stopping.store(true, Ordering::Release);
        let _ = rustix::io::write(&self.shared.stop_signal, &1_u64.to_ne_bytes());
        if let Some(drainer) = self.drainer.take() {
            let _ = drainer.join();
        }
        let _queue = self.shared.queue.lock();
        self.shared.ended.store(true, Ordering::Release);
        self.shared.arrived.notify_all();
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.stop();
    }
}
