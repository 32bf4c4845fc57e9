//! The thread that drains the rings into the queue.

use std::{
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{Timespec, epoll};

use super::{
    super::diagnostics::Diagnostics, cpus::Timers, pauses::Pauses, queue::Queue, rings::KernelRings,
};

const HOTPLUG_PERIOD: Duration = Duration::from_millis(400);

/// A program that has swapped its code once will do so again.
const WARY_TIME: Duration = Duration::from_secs(600);

pub(super) struct Shared {
    pub(super) queue: Mutex<Queue<KernelRings>>,
    pub(super) timers: Mutex<Timers>,
    pub(super) arrived: Condvar,
    pub(super) poller: OwnedFd,
    /// Without the rings of process events.
    pub(super) walker_poller: OwnedFd,
    pub(super) stop_signal: OwnedFd,
    pub(super) stopping: AtomicBool,
    pub(super) ended: AtomicBool,
    /// When a sample last suffered from an event that was read late.
    pub(super) last_harm: Mutex<Option<Instant>>,
}

/// Lets this thread run ahead of the programs that it watches, where that is allowed. It sleeps
/// nearly always, but while it is late, stacks are copied and files vanish.
pub fn hurry_this_thread() {
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
}

impl Shared {
    pub(super) fn drain(&self, pauses: Pauses, mut diagnostics: Diagnostics) {
        hurry_this_thread();
        let (mut cpus_checked, mut without_timer) = (Instant::now(), Vec::new());
        let [mut last_exec, mut last_pass] = [Instant::now(); 2];
        loop {
            let stopping = self.stopping.load(Ordering::Acquire);
            let mut queue = self.queue.lock();
            let pass = queue.drain();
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
            let (now, sleep) = (Instant::now(), pauses.sleep(pass));
            if pass.has_exec {
                last_exec = now;
            }
            let since_pass = now - std::mem::replace(&mut last_pass, now);
            let is_wary = self.last_harm.lock().is_some_and(|it| now - it < WARY_TIME);
            let doze = pauses.doze(pass, since_pass, now - last_exec).filter(|_| !is_wary);
            // A pass that comes alone needs no pause.
            if unsettled || since_pass < 2 * sleep {
                thread::sleep(sleep);
            }
            if !unsettled && !doze.is_some_and(|doze| is_woken(&self.walker_poller, doze)) {
                is_woken(&self.poller, pauses.poll());
            }
        }
    }
}

/// Waits for that, or for `timeout`.
fn is_woken(poller: &OwnedFd, timeout: Duration) -> bool {
    let mut woken = [const { std::mem::MaybeUninit::uninit() }; 64];
    let timeout = Timespec::try_from(timeout).unwrap_or_default();
    epoll::wait(poller, &mut woken, Some(&timeout)).is_ok_and(|(events, _)| !events.is_empty())
}

fn report(error: &anyhow::Error) {
    log::debug!("{error:#}");
}
