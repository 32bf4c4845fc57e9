//! Cuts an endless stream of samples into profiles, by the samples' own times.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sframe_common::time::Time;

use super::{Intake, Lease, Profile, Recorder, Room, Span, Timing};
use crate::{
    sampler::stacks::{Sample, Sink, Taken},
    sys::clock,
};

/// More intervals than this without a sample, as after a long stop, become one.
const MAX_EMPTY_INTERVALS: u32 = 100;

pub struct Slicer {
    pub recorder: Recorder,
    cutter: Cutter,
    period: Duration,
}

pub struct Slice {
    pub profile: Profile,
    pub span: Span,
    /// The room stays taken while the slice is kept.
    _leases: [Lease; 2],
}

/// When intervals end.
pub struct Rhythm {
    pub interval: Duration,
    /// One that has grown to this size ends early.
    pub max_bytes: u64,
    /// Called after each cut, on the thread that makes it.
    pub on_cut: Box<dyn Fn() + Send>,
}

/// The half of a [`Slicer`] that takes samples.
#[derive(Clone)]
pub struct Cutter(Arc<Mutex<Open>>);

struct Open {
    intake: Intake,
    start: Time,
    /// Samples have come up to this time.
    reached: Time,
    /// And when the interval at hand ends.
    rhythm: Option<(Rhythm, Time)>,
    /// Other times at which to cut.
    marks: BTreeSet<Time>,
}

impl Slicer {
    /// Without `has_ids`, samples get no pid or tid, and so add up across processes.
    pub fn new(period: Duration, has_ids: bool, room: &Room) -> Self {
        let (mut intake, mut recorder) = Recorder::new(room);
        recorder.remember_names();
        if !has_ids {
            intake.leave_out_ids();
        }
        let now = clock::now();
        let open = Open { intake, start: now, reached: now, rhythm: None, marks: BTreeSet::new() };
        Self { recorder, cutter: Cutter(Arc::new(Mutex::new(open))), period }
    }

    /// Keeps the labels of goroutines that have these keys. `*` stands for all.
    pub fn keep_go_labels(&self, keys: Vec<String>) {
        self.cutter.0.lock().intake.keep_go_labels(keys);
    }

    pub fn sink(&self) -> Cutter {
        self.cutter.clone()
    }

    /// The first interval starts now.
    pub fn keep_to(&self, rhythm: Rhythm) {
        let (mut open, now) = (self.cutter.0.lock(), clock::now());
        let end = now + rhythm.interval;
        (open.start, open.reached, open.rhythm) = (now, now, Some((rhythm, end)));
    }

    /// Has slices end now and after `duration`, and returns those times.
    pub fn cut_around(&self, duration: Duration) -> Range<Time> {
        let (mut open, now) = (self.cutter.0.lock(), clock::now());
        let end = now + duration;
        open.marks.extend([now, end]);
        now..end
    }

    /// Ends an interval after the samples that have come.
    pub fn cut(&self) {
        let mut open = self.cutter.0.lock();
        let reached = open.reached;
        open.close(reached, true);
    }

    /// The oldest slice that has ended. Without one, this works ahead on names.
    pub fn next_slice(&mut self) -> Option<Slice> {
        self.recorder.name_new_locations();
        let done = self.recorder.take_done()?;
        let Range { start, end } = done.span.times;
        let duration = end.since(start);
        let timing = Timing { start: clock::date_of(start), duration, period: self.period };
        let (profile, names) = self.recorder.profile(done.counts, timing);
        Some(Slice { profile, span: done.span, _leases: [done.lease, names] })
    }
}

impl Open {
    fn next_end(&self) -> Time {
        let beat = self.rhythm.as_ref().map(|(_, end)| end);
        self.marks.first().into_iter().chain(beat).copied().min().unwrap_or(Time::NEVER)
    }

    fn reach(&mut self, time: Time) {
        while let mut end = self.next_end()
            && end <= time
        {
            let mut ends_interval = false;
            if let Some((rhythm, beat)) = self.rhythm.as_mut().filter(|(_, beat)| *beat == end) {
                let quiet = self.marks.first().map_or(time, |mark| time.min(*mark)).since(end);
                let missed = quiet.div_duration_f64(rhythm.interval) as u32;
                if self.intake.bytes() == 0 && missed > MAX_EMPTY_INTERVALS {
                    end = end + rhythm.interval * missed;
                }
                (*beat, ends_interval) = (end + rhythm.interval, true);
            }
            self.marks.remove(&end);
            self.close(end, ends_interval);
        }
        self.reached = self.reached.max(time);
    }

    fn close(&mut self, end: Time, ends_interval: bool) {
        let times = self.start..end.max(self.start);
        self.start = times.end;
        self.intake.close(Span { times, ends_interval });
        self.rhythm.iter().for_each(|(rhythm, _)| (rhythm.on_cut)());
    }
}

impl Sink for Cutter {
    fn take(&mut self, sample: &Sample) -> Taken {
        let mut open = self.0.lock();
        open.reach(sample.time);
        if open.rhythm.as_ref().is_some_and(|(it, _)| open.intake.bytes() >= it.max_bytes) {
            open.close(sample.time, true);
        }
        open.intake.add(sample)
    }

    fn reach(&mut self, time: Time) -> Duration {
        let mut open = self.0.lock();
        open.reach(time);
        open.next_end().since(clock::now())
    }
}
