//! Gives each file's samples the stretch of time that they are to be counted in.

use std::{
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    cli::reading::Part,
    profile::{Profile, query::Period},
    sys::duration,
};

/// The bars of an HTML file's chart, besides as many for peaks. Each repeats the stacks that it shares with others.
const MAX_BARS: usize = 240;

pub enum Marker {
    Steps { step: Duration, has_warned: bool },
    Chart { latest: Option<Bar>, spare_bars: usize },
}

#[derive(Clone, Copy)]
pub struct Bar {
    number: usize,
    start: SystemTime,
    /// Of its first file.
    total: u64,
}

impl Marker {
    pub fn steps(step: Duration) -> Self {
        Self::Steps { step, has_warned: false }
    }

    pub fn chart() -> Self {
        Self::Chart { latest: None, spare_bars: MAX_BARS }
    }

    pub fn mark(&mut self, profile: &mut Profile, part: &Part) {
        let ((index, count), (mut before, all)) = (part.source, part.time);
        let Some(steps) = part.steps else {
            let times = profile.start..profile.start + profile.duration;
            if count > 1 || matches!(self, Self::Steps { .. }) {
                let bar = index * MAX_BARS / count;
                let (start, duration) = self.period(times, profile.total_samples(), bar);
                Period::mark(profile, start, duration);
            }
            return;
        };
        let mut marks = Vec::new();
        for (times, total) in steps.times().zip(steps.totals(profile)) {
            let share = before.div_duration_f64(all).clamp(0.0, 1.0);
            let bar = (index * MAX_BARS + (share * MAX_BARS as f64 + 1e-6) as usize) / count;
            before += times.end.duration_since(times.start).unwrap_or_default();
            marks.push(self.period(times, total, bar));
        }
        // The last mark of a run is its longest.
        for run in marks.chunk_by_mut(|a, b| a.0 == b.0) {
            run.fill(run[run.len() - 1]);
        }
        let mut all = Vec::new();
        for ((start, duration), samples) in steps.split(profile, &marks) {
            profile.samples = samples;
            Period::mark(profile, start, duration);
            all.append(&mut profile.samples);
        }
        profile.samples = all;
    }

    /// The start and length of what a file or a step counts in. `number` is that of a chart's bar.
    fn period(
        &mut self,
        times: Range<SystemTime>,
        total: u64,
        number: usize,
    ) -> (SystemTime, Duration) {
        let since = |start| times.end.duration_since(start).unwrap_or_default();
        let length = since(times.start);
        match self {
            Self::Steps { step, has_warned } => {
                if length > step.saturating_add(*step / 2) && !std::mem::replace(has_warned, true) {
                    let length = duration::round(length);
                    log::warn!(
                        "a file covers {length}, and has no times within that: it counts in one step"
                    );
                }
                (start_of_step(times.start + length / 2, *step), *step)
            }
            Self::Chart { latest, spare_bars } => {
                let own = Bar { number, start: times.start, total };
                let mut bar = latest
                    .filter(|it| it.number == own.number && it.start <= own.start)
                    .unwrap_or(own);
                // A peak gets a bar of its own, lest it vanish in a mean.
                if *spare_bars > 0
                    && own.total.abs_diff(bar.total) > own.total.min(bar.total).saturating_mul(2)
                {
                    (bar, *spare_bars) = (own, *spare_bars - 1);
                }
                // The page takes a bar to last as long as the longest of its marks.
                (bar.start, since(latest.insert(bar).start))
            }
        }
    }
}

/// Hours and days begin as on the local clock.
fn start_of_step(time: SystemTime, step: Duration) -> SystemTime {
    let stamp = Timestamp::try_from(time).unwrap_or_default();
    let local = stamp.as_nanosecond()
        + i128::from(TimeZone::system().to_offset(stamp).seconds()) * 1_000_000_000;
    let start = stamp.as_nanosecond() - local.rem_euclid(step.as_nanos() as i128);
    UNIX_EPOCH + Duration::from_nanos(start.try_into().unwrap_or(0))
}
