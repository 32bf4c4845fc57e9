//! The reader's end. It takes events by the batch and searches them by itself, so the thread that
//! drains the rings never waits for it.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use sframe_common::time::Time;

use super::{Change, Event, Shared, Timed, queue::Backlog};

#[derive(Clone)]
pub struct Stream {
    shared: Arc<Shared>,
    backlog: Arc<Backlog>,
    taken: Arc<Mutex<Fetched>>,
}

#[derive(Default)]
struct Fetched {
    batches: VecDeque<VecDeque<Timed>>,
    count: usize,
    /// How many of them are changes, by process. Losses count under PID 0.
    changes: HashMap<u32, usize>,
}

impl Fetched {
    fn add(&mut self, batch: VecDeque<Timed>) {
        for pid in batch.iter().filter_map(changed_process) {
            *self.changes.entry(pid).or_default() += 1;
        }
        self.count += batch.len();
        self.batches.extend((!batch.is_empty()).then_some(batch));
    }

    fn pop(&mut self) -> Option<Timed> {
        let timed = self.batches.front_mut()?.pop_front()?;
        self.batches.pop_front_if(|batch| batch.is_empty());
        self.count -= 1;
        if let Some(pid) = changed_process(&timed)
            && self.changes.get_mut(&pid).is_some_and(|count| {
                *count -= 1;
                *count == 0
            })
        {
            self.changes.remove(&pid);
        }
        Some(timed)
    }
}

fn changed_process(timed: &Timed) -> Option<u32> {
    matches!(timed.event, Event::Change { .. } | Event::LossBegan).then(|| timed.pid())
}

impl Stream {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let backlog = Arc::clone(&shared.queue.lock().backlog);
        Self { shared, backlog, taken: Arc::default() }
    }

    /// Says how many events `next` has now, and up to what time they are all that there will be.
    pub fn fetch(&self) -> (usize, Time) {
        let mut queue = self.shared.queue.lock();
        let (batch, settled) = (queue.take_ready(), queue.settled);
        drop(queue);
        let mut taken = self.taken.lock();
        taken.add(batch);
        (taken.count, settled)
    }

    /// An event and its time.
    pub fn next(&self) -> Option<(Event, Time)> {
        let timed = self.taken.lock().pop()?;
        self.backlog.remove(&timed);
        Some((timed.event, timed.time))
    }

    /// Has process events read at once, for some time from now.
    pub fn hurry(&self) {
        *self.shared.last_harm.lock() = Some(std::time::Instant::now());
    }

    pub fn has_ended(&self) -> bool {
        self.shared.ended.load(Ordering::Acquire)
    }

    /// Waits for an event, or for `timeout`. False at the end of the stream.
    pub fn wait(&self, timeout: Duration) -> bool {
        let has_taken = self.taken.lock().count > 0;
        let mut queue = self.shared.queue.lock();
        if !has_taken && !queue.has_ready() {
            if self.has_ended() {
                return false;
            }
            self.shared.arrived.wait_for(&mut queue, timeout);
        }
        true
    }

    /// What has happened to a process after the last event taken. `None` if changes were lost.
    pub fn later_changes(&self, of: u32) -> Option<Vec<Change>> {
        let change = |timed: &Timed| match &timed.event {
            Event::Change { pid, change } if *pid == of => Some(Some(change.clone())),
            Event::LossBegan => Some(None),
            _ => None,
        };
        let mut queue = self.shared.queue.lock();
        let latest: Vec<_> = queue.latest().iter().filter_map(change).collect();
        let batch = queue.take_ready();
        drop(queue);

        let mut taken = self.taken.lock();
        taken.add(batch);
        if taken.changes.contains_key(&0) {
            return None;
        }
        let count = taken.changes.get(&of).copied().unwrap_or(0);
        taken.batches.iter().flatten().filter_map(change).take(count).chain(latest).collect()
    }
}
