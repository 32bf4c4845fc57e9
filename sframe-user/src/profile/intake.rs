//! Counts samples by stack, on the thread that produces them.

use std::{
    borrow::Borrow,
    hash::Hash,
    mem,
    ops::Range,
    sync::{Arc, mpsc::Sender},
};

use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::{IndexMap, IndexSet};
use sframe_common::{go, stop::Stop, time::Time};

use super::{Lease, Moment, Room};
use crate::sampler::{
    process::{Module, Placement},
    stacks::{Sample, Sink, Taken, Trigger},
};

/// Later threads are told apart by name alone, so that memory follows stacks rather than processes.
const MAX_THREADS: usize = 4096;
/// More than a browser can show.
const MAX_MOMENTS: usize = 10_000_000;

// What each takes from here to a written profile, roughly, besides its frames or text.
const LOCATION_BYTES: usize = 200;
const STACK_BYTES: usize = 64;
const ENTRY_BYTES: usize = 240;
const LABELS_BYTES: usize = 1024;
/// Without any room, every process and thread has this name.
const OTHERS: &[u8] = b"[others]";

/// What the intake tells the recorder. Locations are numbered in the order of their messages, from 0
/// after each `Done`.
pub(super) enum Message {
    Code { module: Arc<Module>, address: u64 },
    Incomplete(Stop),
    Done(Box<Done>),
}

pub(super) struct Done {
    pub counts: Counts,
    pub lease: Lease,
    pub span: Span,
}

/// A stretch of the samples' time.
#[derive(Clone, Default)]
pub struct Span {
    pub times: Range<Time>,
    pub ends_interval: bool,
}

#[derive(Default)]
pub(super) struct Counts {
    /// Of processes and threads.
    pub names: IndexSet<Box<[u8]>, RandomState>,
    pub placements: IndexSet<Arc<Placement>, RandomState>,
    pub stacks: IndexSet<Arc<[u32]>, RandomState>,
    pub by_thread_and_stack: IndexMap<(Thread, usize), Totals, RandomState>,
    /// Their times are on `CLOCK_MONOTONIC`.
    pub timeline: Option<Vec<Moment>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub samples: i64,
    pub value: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Thread {
    pub trigger: Trigger,
    /// Negative values are kept apart, or they would cancel others.
    pub is_negative: bool,
    /// The PID and the thread's id, unless it came after the first [`MAX_THREADS`].
    pub ids: Option<(u32, u32)>,
    pub placement: usize,
    pub process_name: usize,
    pub thread_name: usize,
    /// Among the names: a goroutine's labels, with a NUL after each key and value.
    pub go_labels: Option<usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum LocationKey {
    Code { module: u64, address: u64 },
    Incomplete(Stop),
}

/// The half of a [`Recorder`](super::Recorder) that takes samples. Dropping it hands them over.
pub struct Intake {
    recorder: Sender<Message>,
    locations: HashMap<LocationKey, u32>,
    counts: Counts,
    threads: HashSet<(u32, u32)>,
    label_sets: HashSet<Thread>,
    max_threads: usize,
    max_moments: usize,
    /// The keys of the goroutines' labels that are kept. `*` stands for all.
    go_keys: Vec<String>,
    /// How many of what is measured each sample stands for.
    scale: i64,
    lease: Lease,
    /// Who has caused the lease.
    bytes_by_pid: HashMap<u32, u64>,
    /// The stack at hand, kept for its allocation.
    stack: Vec<u32>,
}

impl Intake {
    pub(super) fn new(recorder: Sender<Message>, room: &Room) -> Self {
        Self {
            recorder,
            locations: HashMap::default(),
            counts: Counts::default(),
            threads: HashSet::default(),
            label_sets: HashSet::default(),
            max_threads: MAX_THREADS,
            max_moments: 0,
            go_keys: Vec::new(),
            scale: 1,
            lease: room.lease(),
            bytes_by_pid: HashMap::default(),
            stack: Vec::new(),
        }
    }

    /// Keeps each sample's time and thread, at a cost in memory that grows with the samples.
    pub fn keep_timeline(&mut self) {
        self.counts.timeline = Some(Vec::new());
        self.max_threads = usize::MAX;
        // They get twice the room of the stacks, and several times that to be written.
        self.max_moments =
            MAX_MOMENTS.min(2 * self.lease.room.bytes as usize / size_of::<Moment>());
    }

    /// For samples that are taken from one in so many events.
    pub fn scale_by(&mut self, factor: u32) {
        self.scale = factor.into();
    }

    pub(super) fn keep_go_labels(&mut self, keys: Vec<String>) {
        self.go_keys = keys;
    }

    pub(super) fn leave_out_ids(&mut self) {
        self.max_threads = 0;
    }

    pub(super) fn bytes(&self) -> u64 {
        self.lease.bytes()
    }

    /// Hands the counts over, and starts afresh.
    pub(super) fn close(&mut self, span: Span) {
        (self.locations, self.threads, self.label_sets, self.bytes_by_pid) = Default::default();
        let done = Done { counts: mem::take(&mut self.counts), lease: self.lease.take(), span };
        // Without a recorder, nobody wants the profile.
        let _ = self.recorder.send(Message::Done(Box::new(done)));
    }

    /// Never waits, and allocates only for what it has not seen before. With little room, a new stack
    /// keeps only its leaf: first in a process that has taken most of the room, then in any.
    pub fn add(&mut self, sample: &Sample) -> Taken {
        let (entry, taken) = self.reserve(sample);
        entry.inspect(|entry| self.count(*entry, sample));
        taken
    }

    /// The same, but the sample counts for nothing until its entry is credited.
    pub(super) fn reserve(&mut self, sample: &Sample) -> (Option<usize>, Taken) {
        let room = &self.lease.room;
        let is_greedy = || self.bytes_by_pid.get(&sample.pid) > Some(&(self.lease.bytes() / 2));
        let is_tight = room.has_used(5) && (room.has_used(7) || is_greedy());
        let has_no_room = is_tight && room.has_used(8);
        match self.entry(sample, !is_tight) {
            Some(entry) => (Some(entry), Taken::Whole),
            None => {
                let (frames, stop) =
                    (&sample.frames[..sample.frames.len().min(1)], Some(Stop::MemoryLimit));
                let fields = if self.go_keys.is_empty() { sample.fields } else { &[] };
                let leaf = Sample { frames, stop, fields, ..*sample };
                let entry = self.entry(&leaf, !has_no_room).or_else(|| {
                    let (process_name, thread_name, placement) = (OTHERS, OTHERS, &Arc::default());
                    let frames = &[][..];
                    self.entry(
                        &Sample {
                            pid: 0,
                            tid: 0,
                            process_name,
                            thread_name,
                            placement,
                            frames,
                            ..leaf
                        },
                        true,
                    )
                });
                (entry, Taken::Shortened)
            }
        }
    }

    pub(super) fn credit(&mut self, entry: usize, value: i64) {
        let totals = &mut self.counts.by_thread_and_stack[entry];
        totals.samples += self.scale;
        totals.value = totals.value.saturating_add(value);
    }

    fn count(&mut self, entry: usize, sample: &Sample) {
        let value = sample.value.saturating_mul(self.scale);
        if let Some(timeline) =
            self.counts.timeline.as_mut().filter(|it| it.len() < self.max_moments)
        {
            timeline.push(Moment {
                time: sample.time.since(Time::ZERO),
                sample: entry as u32,
                value,
            });
            if timeline.len() == self.max_moments {
                log::warn!("the timeline ends here, at its limit of {} samples", self.max_moments);
            }
        }
        self.credit(entry, value);
    }

    /// Where the sample is counted. `None` if that takes anything new, unless `may_grow`.
    fn entry(&mut self, sample: &Sample, may_grow: bool) -> Option<usize> {
        let mut growth = Growth { is_allowed: may_grow, bytes: 0 };
        self.stack.clear();
        for frame in sample.frames {
            let (module, address) = (frame.module, frame.address);
            let describe = || Message::Code { module: Arc::clone(module), address };
            self.push(LocationKey::Code { module: module.id, address }, describe, &mut growth)?;
        }
        if let Some(stop) = sample.stop {
            self.push(LocationKey::Incomplete(stop), || Message::Incomplete(stop), &mut growth)?;
        }
        let ids = (sample.pid, sample.tid);
        if self.threads.len() < self.max_threads && may_grow {
            self.threads.insert(ids);
        }
        let go_labels = go_labels(&self.go_keys, sample.fields);
        let Counts { names, placements, stacks, by_thread_and_stack, .. } = &mut self.counts;
        let placement = placements.get_index_of(sample.placement).or_else(|| {
            growth.by(sample.placement.cgroup.len())?;
            Some(placements.insert_full(Arc::clone(sample.placement)).0)
        });
        let thread = Thread {
            trigger: sample.trigger,
            is_negative: sample.value < 0,
            ids: self.threads.get(&ids).copied(),
            placement: placement?,
            process_name: growth.intern(names, sample.process_name)?,
            thread_name: growth.intern(names, sample.thread_name)?,
            go_labels: match &go_labels[..] {
                [] => None,
                labels => Some(growth.intern(names, labels)?),
            },
        };
        let key = (thread, growth.intern(stacks, &self.stack[..])?);
        by_thread_and_stack.get_index_of(&key).or_else(|| {
            growth.by(ENTRY_BYTES)?;
            if self.label_sets.insert(thread) {
                growth.by(LABELS_BYTES + sample.placement.cgroup.len())?;
            }
            self.lease.grow(growth.bytes);
            *self.bytes_by_pid.entry(sample.pid).or_default() += growth.bytes as u64;
            Some(by_thread_and_stack.insert_full(key, Totals::default()).0)
        })
    }

    fn push(
        &mut self,
        key: LocationKey,
        describe: impl FnOnce() -> Message,
        growth: &mut Growth,
    ) -> Option<()> {
        let next = self.locations.len() as u32;
        self.stack.push(match self.locations.get(&key) {
            Some(known) => *known,
            None => {
                growth.by(LOCATION_BYTES)?;
                let _no_recorder = self.recorder.send(describe());
                *self.locations.entry(key).or_insert(next)
            }
        });
        Some(())
    }
}

fn go_labels(keys: &[String], fields: &[u8]) -> Vec<u8> {
    let is_kept = |(key, _): &(&[u8], _)| keys.iter().any(|it| it == "*" || it.as_bytes() == *key);
    let mut kept: Vec<_> = go::labels(fields).filter(is_kept).collect();
    kept.sort_unstable();
    let texts = kept.into_iter().flat_map(|(key, value)| [key, value]);
    texts.flat_map(|text| text.iter().copied().filter(|it| *it != 0).chain([0])).collect()
}

impl Sink for Intake {
    fn take(&mut self, sample: &Sample) -> Taken {
        self.add(sample)
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        self.close(Span::default());
    }
}

/// What one sample adds.
struct Growth {
    is_allowed: bool,
    bytes: usize,
}

impl Growth {
    fn by(&mut self, bytes: usize) -> Option<()> {
        self.is_allowed.then(|| self.bytes += bytes)
    }

    fn intern<'a, T, Owned>(
        &mut self,
        set: &mut IndexSet<Owned, RandomState>,
        value: &'a T,
    ) -> Option<usize>
    where
        T: Hash + Eq + ?Sized,
        Owned: Hash + Eq + Borrow<T> + From<&'a T>,
    {
        set.get_index_of(value).or_else(|| {
            self.by(STACK_BYTES + size_of_val(value))?;
            Some(set.insert_full(value.into()).0)
        })
    }
}
