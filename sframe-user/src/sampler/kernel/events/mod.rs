//! Samples and process events, in time order. A thread of their own drains the rings, so that
//! slow work on one sample never costs the next.

mod copy;
mod cpus;
mod event;
mod fairness;
mod queue;
mod records;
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
    time::{Duration, Instant},
};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};

use super::{Counter, diagnostics::Diagnostics};
pub use copy::{ChunkPool, StackCopy};
use cpus::{Cpus, Timers};
use event::Timed;
pub use event::{Change, Event, FileName, Mapped, RawSample, c_text};
use queue::Queue;
pub use stream::Stream;
#[cfg(any(test, fuzzing))]
pub use {records::Assembler, sideband::parse as parse_sideband};

/// Samples that the kernel finished wait this long for us at most.
const POLL_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
/// Bounds our wake-ups on a machine that starts thousands of processes a second.
const MIN_PAUSE: Duration = Duration::from_micros(500);
/// The same, after a pass that has found only anonymous code, which a program can map without end.
const CALM_PAUSE: Duration = Duration::from_millis(4);
const HOTPLUG_PERIOD: Duration = Duration::from_millis(400);

/// The producing end. Dropping it stops sampling and ends the stream.
pub struct Events {
    shared: Arc<Shared>,
    drainer: Option<JoinHandle<()>>,
}

struct Shared {
    queue: Mutex<Queue>,
    timers: Mutex<Timers>,
    arrived: Condvar,
    poller: OwnedFd,
    stop_signal: OwnedFd,
    stopping: AtomicBool,
    ended: AtomicBool,
}

impl Events {
    pub(super) fn start(
        ring: RingBuf<MapData>,
        queue_bytes: usize,
        diagnostics: Diagnostics,
    ) -> Result<Self> {
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let stop_signal = eventfd(0, EventfdFlags::CLOEXEC)?;
        let no_data = epoll::EventData::new_u64(0);
        epoll::add(&poller, &stop_signal, no_data, epoll::EventFlags::IN)?;
        // Edge-triggered, or any waiting sample would wake us, whatever the walker asks for.
        epoll::add(&poller, &ring, no_data, epoll::EventFlags::IN | epoll::EventFlags::ET)?;
        let mut cpus = Cpus::default();
        cpus.refresh(&poller, &mut Vec::new())?;

        let shared = Arc::new(Shared {
            queue: Mutex::new(Queue::new(ring, cpus, queue_bytes)),
            timers: Mutex::default(),
            arrived: Condvar::new(),
            poller,
            stop_signal,
            stopping: AtomicBool::new(false),
            ended: AtomicBool::new(false),
        });
        let for_thread = Arc::clone(&shared);
        let drainer = thread::Builder::new()
            .name("sframe-drain".into())
            .spawn(move || for_thread.drain(diagnostics))?;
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
        let mut cpus = self.shared.queue.lock().cpus.numbers();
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

/// Lets this thread run ahead of the programs that it watches, where that is allowed. It sleeps
/// nearly always, but while it is late, stacks are copied and files vanish.
pub fn hurry_this_thread() {
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
}

impl Shared {
    fn drain(&self, mut diagnostics: Diagnostics) {
        hurry_this_thread();
        let (mut cpus_checked, mut without_timer) = (Instant::now(), Vec::new());
        loop {
            let stopping = self.stopping.load(Ordering::Acquire);
            let mut queue = self.queue.lock();
            let was_urgent = queue.drain();
            let checks_cpus = cpus_checked.elapsed() >= HOTPLUG_PERIOD;
            if checks_cpus {
                cpus_checked = Instant::now();
                let known = without_timer.len();
                let refreshed = queue.cpus.refresh(&self.poller, &mut without_timer);
                if refreshed.inspect_err(report).is_err() || without_timer.len() > known {
                    queue.note_new_cpu();
                }
            }
            let (has_ready, unsettled) = (queue.has_ready(), queue.is_unsettled());
            let is_done = stopping && !queue.is_behind();
            MutexGuard::unlock_fair(queue);
            if has_ready {
                self.arrived.notify_one();
            }
            if checks_cpus && let Some(mut timers) = self.timers.try_lock() {
                let _next_time = timers.start(&mut without_timer).inspect_err(report);
            }
            diagnostics.relay();
            if is_done {
                return;
            }
            thread::sleep(if was_urgent || !has_ready { MIN_PAUSE } else { CALM_PAUSE });
            if !unsettled {
                let mut woken = [const { std::mem::MaybeUninit::uninit() }; 64];
                let _interrupted = epoll::wait(&self.poller, &mut woken, Some(&POLL_PERIOD));
            }
        }
    }
}

fn report(error: &anyhow::Error) {
    log::debug!("{error:#}");
}
