//! Merges the walker's ring buffer and each CPU's side-band ring into one stream, in time order.

use std::{collections::VecDeque, sync::mpsc::SyncSender};

use aya::maps::{MapData, RingBuf};

use super::{
    Change, Event, Mapped, RawSample, Timed,
    cpus::Cpus,
    records::{self, Assembler},
    sideband,
};

/// A pass ends here even if records keep coming, or the tables that would stem them are never loaded.
const BYTES_A_PASS: usize = 512 << 10;

pub struct Queue {
    pub cpus: Cpus,
    ring: RingBuf<MapData>,
    assembler: Assembler,
    ready: VecDeque<Timed>,
    /// Events that something still in a ring could precede.
    held: Vec<Timed>,
    /// Of both lists, without the chunks of their copies.
    bytes: usize,
    /// Above this many waiting bytes, everything is dropped. Copies of stacks go sooner.
    budget: usize,
    /// Everything up to this time has been drained.
    watermark: u64,
    is_behind: bool,
    loss: Loss,
    pub dropped_samples: u64,
    /// Gets a copy of each mapping of a file that has to wait behind other events.
    pub delayed_mappings: Option<SyncSender<(u32, Mapped)>>,
}

#[derive(PartialEq)]
enum Loss {
    None,
    Noticed,
    /// The rings have room again, and the next drain has all that was sampled meanwhile.
    Ending,
}

impl Queue {
    pub fn new(ring: RingBuf<MapData>, cpus: Cpus, budget: usize) -> Self {
        Self {
            cpus,
            ring,
            assembler: Assembler::default(),
            ready: VecDeque::new(),
            held: Vec::new(),
            bytes: 0,
            budget,
            watermark: 0,
            is_behind: false,
            loss: Loss::None,
            dropped_samples: 0,
            delayed_mappings: None,
        }
    }

    /// Once we have read an event, whatever caused it is in some ring. So after one more pass over
    /// all rings, nothing that matters to it can still arrive, and no clock or delay is needed.
    pub fn drain(&mut self) {
        self.drain_sideband();
        self.is_behind = !self.drain_samples();
        // A sample vouches for all that came before it in its ring. Other events vouch for nothing
        // that is still there.
        let vouching = self.held.iter().filter(|timed| {
            !self.is_behind || matches!(timed.event, Event::Sample(_) | Event::Resumed(_))
        });
        self.watermark = vouching.map(|timed| timed.time).fold(self.watermark, u64::max);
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
        self.ready.extend(self.held.drain(..settled));
    }

    /// Whether another drain is due, even if no ring has anything new.
    pub fn is_unsettled(&self) -> bool {
        self.is_behind || !self.held.is_empty() || self.loss != Loss::None
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// False if it stopped before the ring buffer was empty.
    fn drain_samples(&mut self) -> bool {
        let mut drained = 0;
        while drained < BYTES_A_PASS {
            let Some(record) = self.ring.next() else { return true };
            drained += record.len();
            if let Some(origin) = records::resumed(&record) {
                let timed = Timed { time: origin.time, event: Event::Resumed(origin) };
                self.bytes += timed.bytes();
                self.held.push(timed);
                continue;
            }
            let bytes = self.bytes + self.assembler.chunk_bytes();
            let Some(sample) = self.assembler.add(&record, bytes < self.budget / 3 * 2) else {
                continue;
            };
            if bytes < self.budget {
                let timed = Timed { time: sample.header.origin.time, event: Event::Sample(sample) };
                self.bytes += timed.bytes();
                self.held.push(timed);
            } else {
                self.dropped_samples += 1;
            }
        }
        false
    }

    fn drain_sideband(&mut self) {
        let (mut records, mut events, mut loss) = (Vec::new(), Vec::new(), None::<u64>);
        for ring in self.cpus.rings() {
            records.clear();
            let overflowed = ring.drain(&mut records);
            let earlier = events.len();
            events.extend(sideband::parse(&records));
            if overflowed {
                let since = events[earlier..].last().map_or(self.watermark, |timed| timed.time);
                loss = Some(loss.map_or(since, |other| other.min(since)));
            }
        }
        if self.bytes + self.assembler.chunk_bytes() < self.budget {
            events.into_iter().for_each(|timed| self.hold(timed));
        } else if !events.is_empty() {
            loss = Some(self.watermark);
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

    fn note_loss(&mut self, since: u64) {
        if std::mem::replace(&mut self.loss, Loss::Noticed) == Loss::None {
            self.hold(Timed { time: since, event: Event::LossBegan });
        }
    }

    fn hold(&mut self, timed: Timed) {
        if let (Event::Change { pid, change: Change::Mapped(mapped) }, Some(delayed)) =
            (&timed.event, &self.delayed_mappings)
            && mapped.file.inode != 0
            && self.has_ready()
        {
            let _full = delayed.try_send((*pid, mapped.clone()));
        }
        self.bytes += timed.bytes();
        self.held.push(timed);
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn pop(&mut self) -> Option<Event> {
        let timed = self.ready.pop_front()?;
        self.bytes -= timed.bytes();
        Some(timed.event)
    }

    /// What has happened to a process since the last event that was popped, as far as is known.
    pub fn later_changes(&mut self, of: u32) -> Option<Vec<Change>> {
        self.drain_sideband();
        let mut changes = Vec::new();
        for timed in self.ready.iter().chain(&self.held) {
            match &timed.event {
                Event::Change { pid, change } if *pid == of => changes.push(change.clone()),
                Event::LossBegan => return None,
                _ => {}
            }
        }
        Some(changes)
    }
}
