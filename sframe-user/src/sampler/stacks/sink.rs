//! What takes the stacks.

use std::time::Duration;

use sframe_common::time::Time;

use super::Sample;
use crate::sampler::kernel::events::Change;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    Whole,
    /// It counts, but for want of memory its stack was cut short.
    Shortened,
}

pub trait Sink: Send + 'static {
    fn take(&mut self, sample: &Sample) -> Taken;

    /// A thread has taken a fatal signal. Such a sample counts for nothing.
    fn take_crash(&mut self, _sample: &Sample) {}

    /// Comes in time order with the samples, for any process on the machine.
    fn note(&mut self, _pid: u32, _change: &Change) {}

    /// Every sample from before `time` has been taken, but for waits that go on. Returns how soon
    /// the sink wants to hear again.
    fn reach(&mut self, _time: Time) -> Duration {
        Duration::MAX
    }
}

impl<F: FnMut(&Sample) + Send + 'static> Sink for F {
    fn take(&mut self, sample: &Sample) -> Taken {
        self(sample);
        Taken::Whole
    }
}
