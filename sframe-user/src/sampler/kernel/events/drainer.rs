//! The thread that drains the rings into the queue.

use std::{
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{Timespec, epoll};

use super::{super::diagnostics::Diagnostics, cpus::Timers, queue::Queue, rings::KernelRings};

/// Samples that the kernel finished wait this long for us at most.
const POLL_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// Bounds our wake-ups on a machine that starts thousands of processes a second.
const MIN_PAUSE: Duration = Duration::from_micros(500);

/// The same, after a pass that has found only anonymous code, which a program can map without end.
const CALM_PAUSE: Duration = Duration::from_millis(4);

const HOTPLUG_PERIOD: Duration = Duration::from_millis(400);

pub(super) struct Shared {
    pub(super) queue: Mutex<Queue<KernelRings>>,
    pub(super) timers: Mutex<Timers>,
    pub(super) arrived: Condvar,
    pub(super) poller: OwnedFd,
    pub(super) stop_signal: OwnedFd,
    pub(super) stopping: AtomicBool,
    pub(super) ended: AtomicBool,
}

/// Lets this thread run ahead of the programs that it watches, where that is allowed. It sleeps
/// nearly always, but while it is late, stacks are copied and files vanish.
pub fn hurry_this_thread() {
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
}

impl Shared {
    pub(super) fn drain(&self, mut diagnostics: Diagnostics) {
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
                let refreshed = queue.rings.cpus.refresh(&self.poller, &mut without_timer);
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
