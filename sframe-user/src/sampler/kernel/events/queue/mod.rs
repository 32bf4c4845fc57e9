//! Merges the walker's ring buffer and each CPU's side-band ring into one stream, in time order.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::SyncSender,
    },
    time::Duration,
};

use sframe_common::{record::kind, time::Time};

use super::{
    Change, Event, Mapped, RawSample, Timed,
    fairness::Fairness,
    pauses::Pass,
    records::{self, Assembler},
    rings::Rings,
    sideband,
};
use crate::{sampler::kernel::triggers::MAX_WALK_TIME, sys::clock};

/// A sample is in its ring within this long of its time.
const WALK_TIME: Duration = MAX_WALK_TIME.saturating_add(Duration::from_millis(1));
/// A pass ends here even if records keep coming, or the tables that would stem them are never loaded.
const BYTES_A_PASS: usize = 512 << 10;

pub struct Queue<R> {
    pub rings: R,
    assembler: Assembler,
    ready: VecDeque<Timed>,
    /// Events that something still in a ring could precede.
    held: Vec<Timed>,
    pub backlog: Arc<Backlog>,
    fairness: Fairness,
    /// No event from before this time is still to become ready.
    pub settled: Time,
    /// Everything up to this time has been drained.
    watermark: Time,
    is_behind: bool,
    loss: Loss,
    pub dropped_samples: u64,
    /// Gets a copy of each mapping of a file that has to wait behind other events.
    pub delayed_mappings: Option<SyncSender<(u32, Mapped)>>,
}

/// The events that the reader has yet to take, wherever they wait.
#[derive(Default)]
pub struct Backlog {
    /// Without the chunks of their copies.
    bytes: AtomicUsize,
    /// Those that are no longer held.
    ready: AtomicUsize,
}

impl Backlog {
    pub fn remove(&self, timed: &Timed) {
        self.bytes.fetch_sub(timed.bytes(), Relaxed);
        self.ready.fetch_sub(1, Relaxed);
    }
}

#[derive(PartialEq)]
enum Loss {
    None,
    Noticed,
    /// The rings have room again, and the next drain has all that was sampled meanwhile.
    Ending,
}

impl<R: Rings> Queue<R> {
    pub fn new(rings: R, budget: usize) -> Self {
        Self {
            rings,
            assembler: Assembler::default(),
            ready: VecDeque::new(),
            held: Vec::new(),
            backlog: Arc::default(),
            fairness: Fairness::new(budget),
            settled: Time::ZERO,
            watermark: Time::ZERO,
            is_behind: false,
            loss: Loss::None,
            dropped_samples: 0,
            delayed_mappings: None,
        }
    }

    /// Once we have read an event, whatever caused it is in some ring. So after one more pass over
    /// all rings, nothing that matters to it can still arrive, and no clock or delay is needed.
    pub fn drain(&mut self) -> Pass {
        let began = clock::now();
        self.drain_sideband();
        let mut pass = Pass::default();
        self.is_behind = !self.drain_samples(&mut pass);
        // A sample vouches for all that came before it in its ring. Other events vouch for nothing
        // that is still there.
        let vouching = self.held.iter().filter(|timed| {
            !self.is_behind || matches!(timed.event, Event::Sample(_) | Event::Resumed(_))
        });
        self.watermark = vouching.map(|timed| timed.time).fold(self.watermark, Time::max);
        self.drain_sideband();
        self.loss = match self.loss {
            Loss::Noticed => Loss::Ending,
            Loss::Ending if self.is_behind => Loss::Ending,
            Loss::Ending => {
                self.hold(Timed { time: self.watermark, event: Event::LossEnded });
                Loss::None
            }
            Loss::None => Loss::None,
        };
        self.held.sort_by_key(|timed| timed.time);
        let settled = self.held.partition_point(|timed| timed.time <= self.watermark);
        let is_urgent = |timed: &Timed| match &timed.event {
            Event::Change { change: Change::Mapped(mapped), .. } => mapped.file.inode != 0,
            _ => true,
        };
        pass.is_urgent = self.is_behind || self.held.iter().any(is_urgent);
        let changes = self.held.iter().filter(|it| matches!(it.event, Event::Change { .. }));
        pass.changes = changes.count() as u32;
        self.backlog.ready.fetch_add(settled, Relaxed);
        self.ready.extend(self.held.drain(..settled));
        let drained = if self.is_behind { self.watermark } else { began };
        let earliest_held = self.held.first().map_or(Time::NEVER, |timed| timed.time);
        self.settled = self.settled.max((drained - WALK_TIME).min(earliest_held));
        pass
    }

    /// Whether another drain is due, even if no ring has anything new.
    pub fn is_unsettled(&self) -> bool {
        self.is_behind || !self.held.is_empty() || self.loss != Loss::None
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// False if it stopped before the ring buffer was empty.
    fn drain_samples(&mut self, pass: &mut Pass) -> bool {
        let mut drained = 0;
        while drained < BYTES_A_PASS {
            let Some(record) = self.rings.next_record() else { return true };
            drained += record.len();
            pass.has_exec |= record.first() == Some(&kind::EXECUTED);
            let waiting = self.backlog.bytes.load(Relaxed) + self.assembler.chunk_bytes();
            let timed = if let Some(resumed) = records::resumed(&record) {
                Timed { time: resumed.origin.time, event: Event::Resumed(resumed) }
            } else if let Some(excerpt) = records::excerpt(&record) {
                // A sample on another CPU can rely on it, and yet have begun earlier.
                Timed { time: Time::ZERO, event: Event::Excerpt(excerpt) }
            } else {
                let keeps_chunks = records::pid(&record)
                    .is_some_and(|pid| self.fairness.admits_copy(pid, waiting));
                let Some(sample) = self.assembler.add(&record, keeps_chunks) else { continue };
                Timed { time: sample.header.origin.time, event: Event::Sample(sample) }
            };
            drop(record);
            if self.fairness.admits(timed.pid(), timed.bytes(), waiting) {
                self.hold(timed);
            } else if let Event::Sample(_) = timed.event {
                self.dropped_samples += 1;
            }
        }
        false
    }

    fn drain_sideband(&mut self) {
        let (mut events, mut loss) = (Vec::new(), None::<Time>);
        self.rings.read_sideband(|records, overflowed| {
            let earlier = events.len();
            events.extend(sideband::parse(records));
            if overflowed {
                let since = events[earlier..].last().map_or(self.watermark, |timed| timed.time);
                loss = Some(loss.map_or(since, |other| other.min(since)));
            }
        });
        for timed in events {
            let waiting = self.backlog.bytes.load(Relaxed) + self.assembler.chunk_bytes();
            if self.fairness.admits(timed.pid(), timed.bytes(), waiting) {
                self.hold(timed);
            } else {
                loss = Some(loss.map_or(timed.time, |other| other.min(timed.time)));
            }
        }
        if let Some(since) = loss {
            self.note_loss(since);
        }
    }

    pub fn inject(&mut self, samples: Vec<RawSample>) {
        for sample in samples {
            self.hold(Timed { time: sample.header.origin.time, event: Event::Sample(sample) });
        }
        self.drain();
    }

    /// Records that a CPU has run without a side-band ring.
    pub fn note_new_cpu(&mut self) {
        self.note_loss(self.watermark);
    }

    fn note_loss(&mut self, since: Time) {
        if std::mem::replace(&mut self.loss, Loss::Noticed) == Loss::None {
            self.hold(Timed { time: since, event: Event::LossBegan });
        }
    }

    fn hold(&mut self, timed: Timed) {
        if let (Event::Change { pid, change: Change::Mapped(mapped) }, Some(delayed)) =
            (&timed.event, &self.delayed_mappings)
            && mapped.file.inode != 0
            && self.backlog.ready.load(Relaxed) > 0
        {
            let _full = delayed.try_send((*pid, mapped.clone()));
        }
        self.backlog.bytes.fetch_add(timed.bytes(), Relaxed);
        self.held.push(timed);
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// They stay in the backlog.
    pub fn take_ready(&mut self) -> VecDeque<Timed> {
        std::mem::take(&mut self.ready)
    }

    /// The events that are not ready yet, with the very latest changes. They are few.
    pub fn latest(&mut self) -> &[Timed] {
        self.drain_sideband();
        &self.held
    }
}

#[cfg(test)]
mod tests;
