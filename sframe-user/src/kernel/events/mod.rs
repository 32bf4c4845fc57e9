//! Samples and process events, in time order. A thread of their own drains the rings, so that
//! slow work on one sample never costs the next.

mod copy;
mod cpus;
mod event;
mod queue;
mod records;
mod sideband;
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
use cpus::Cpus;
use event::Timed;
pub use event::{Change, Event, FileName, Mapped, RawSample, c_text};
use queue::Queue;
#[cfg(any(test, fuzzing))]
pub use {records::Assembler, sideband::parse as parse_sideband};

/// Samples that the kernel finished wait this long for us at most.
const POLL_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
/// Bounds our wake-ups on a machine that starts thousands of processes a second.
const MIN_PAUSE: Duration = Duration::from_micros(500);
const HOTPLUG_PERIOD: Duration = Duration::from_millis(400);

/// The producing end. Dropping it stops sampling and ends the stream.
pub struct Events {
    shared: Arc<Shared>,
    drainer: Option<JoinHandle<()>>,
}

/// The consuming end.
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    queue: Mutex<Queue>,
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
        cpus.refresh(&poller)?;

        let shared = Arc::new(Shared {
            queue: Mutex::new(Queue::new(ring, cpus, queue_bytes)),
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

    pub fn stream(&self) -> Stream {
        Stream(Arc::clone(&self.shared))
    }

    /// Runs `program` at the counter's pace on every CPU, also on those that come online later.
    pub fn start_timers(&self, program: OwnedFd, counter: Counter) -> Result<()> {
        self.shared.queue.lock().cpus.start_timers(program, counter)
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
        self.shared.queue.lock().cpus.stop_timers();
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
        let mut cpus_checked = Instant::now();
        loop {
            let stopping = self.stopping.load(Ordering::Acquire);
            let mut queue = self.queue.lock();
            queue.drain();
            if cpus_checked.elapsed() >= HOTPLUG_PERIOD {
                cpus_checked = Instant::now();
                match queue.cpus.refresh(&self.poller) {
                    Ok(false) => {}
                    Ok(true) => queue.note_new_cpu(),
                    Err(error) => {
                        log::debug!("{error:#}");
                        queue.note_new_cpu();
                    }
                }
            }
            let (has_ready, unsettled) = (queue.has_ready(), queue.is_unsettled());
            let is_done = stopping && !queue.is_behind();
            MutexGuard::unlock_fair(queue);
            if has_ready {
                self.arrived.notify_one();
            }
            diagnostics.relay();
            if is_done {
                return;
            }
            thread::sleep(MIN_PAUSE);
            if !unsettled {
                let mut woken = [const { std::mem::MaybeUninit::uninit() }; 64];
                let _interrupted = epoll::wait(&self.poller, &mut woken, Some(&POLL_PERIOD));
            }
        }
    }
}

impl Stream {
    pub fn try_next(&self) -> Option<Event> {
        self.0.queue.lock().pop()
    }

    pub fn has_ended(&self) -> bool {
        self.0.ended.load(Ordering::Acquire)
    }

    /// Waits for an event, or for `timeout`. False at the end of the stream.
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut queue = self.0.queue.lock();
        if !queue.has_ready() {
            if self.0.ended.load(Ordering::Acquire) {
                return false;
            }
            self.0.arrived.wait_for(&mut queue, timeout);
        }
        true
    }

    /// What has happened to a process after the last event taken. `None` if changes were lost.
    pub fn later_changes(&self, pid: u32) -> Option<Vec<Change>> {
        self.0.queue.lock().later_changes(pid)
    }
}
