//! A stack, as later stages get it.

use std::sync::Arc;

use sframe_common::{record::trigger, stop::Stop, time::Time};

use crate::sampler::process::{Module, Placement};

pub type Sample<'a> = SampleOf<&'a [u8], &'a Arc<Placement>, &'a [Frame<'a>]>;
/// A [`Sample`] that can be kept. It keeps its modules' files open.
pub type OwnedSample = SampleOf<Box<[u8]>, Arc<Placement>, Vec<(Arc<Module>, u64)>>;

pub struct SampleOf<Text, Place, Frames> {
    pub time: Time,
    pub trigger: Trigger,
    /// What it stands for: nanoseconds, events, or a probe's argument.
    pub value: i64,
    /// Whether it was found by looking at all threads, rather than caused by its own.
    pub is_snapshot: bool,
    pub finished_in_userspace: bool,
    pub pid: u32,
    pub tid: u32,
    /// The names of the process and of the thread. Untrusted, and not always UTF-8.
    pub process_name: Text,
    pub thread_name: Text,
    /// See [`RawSample::fields`](crate::sampler::kernel::events::RawSample::fields).
    pub fields: Text,
    pub placement: Place,
    /// Leaf first, so the kernel's come before the user's.
    pub frames: Frames,
    /// `None` for a complete stack.
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub module: &'a Arc<Module>,
    /// Inside the instruction: a return address has had 1 taken off. See
    /// [`Code`](crate::sampler::process::Code) for what it is relative to.
    pub address: u64,
}

/// See [`trigger`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    Counter,
    Blocked,
    Preempted,
    Running,
    Waker,
    Crash,
    Probe(u32),
}

impl Trigger {
    pub(super) fn from_code(code: u32) -> Self {
        match code {
            trigger::COUNTER => Self::Counter,
            trigger::BLOCKED => Self::Blocked,
            trigger::PREEMPTED => Self::Preempted,
            trigger::RUNNING => Self::Running,
            trigger::WAKER => Self::Waker,
            trigger::CRASH => Self::Crash,
            _ => Self::Probe(code - trigger::PROBE),
        }
    }
}

impl<Text, Place, Frames> SampleOf<Text, Place, Frames> {
    /// The same sample, with the parts that can be borrowed or owned replaced.
    fn with<T, P, F>(&self, texts: [T; 3], placement: P, frames: F) -> SampleOf<T, P, F> {
        let &Self {
            time, trigger, value, is_snapshot, finished_in_userspace, pid, tid, stop, ..
        } = self;
        let [process_name, thread_name, fields] = texts;
        SampleOf {
            time,
            trigger,
            value,
            is_snapshot,
            finished_in_userspace,
            pid,
            tid,
            process_name,
            thread_name,
            fields,
            placement,
            frames,
            stop,
        }
    }
}

impl Sample<'_> {
    pub fn to_owned(&self) -> OwnedSample {
        let frames = self.frames.iter().map(|frame| (Arc::clone(frame.module), frame.address));
        let texts = [self.process_name, self.thread_name, self.fields].map(Box::from);
        self.with(texts, Arc::clone(self.placement), frames.collect())
    }
}

impl OwnedSample {
    pub(super) fn borrowed(&self, with: impl FnOnce(&Sample)) {
        let frames =
            self.frames.iter().map(|(module, address)| Frame { module, address: *address });
        let frames: Vec<_> = frames.collect();
        with(&self.with(
            [&*self.process_name, &*self.thread_name, &*self.fields],
            &self.placement,
            &frames[..],
        ));
    }
}
