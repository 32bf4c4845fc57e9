//! Gives each file's samples the stretch of time that they are to be counted in.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    profile::{Profile, query::Period},
    sys::duration,
};

/// The bars of an HTML file's chart, besides as many for peaks. Each repeats the stacks that it shares with others.
const MAX_BARS: usize = 240;

pub enum Marker {
    Nothing,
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

    pub fn mark(&mut self, profile: &mut Profile, index: usize, count: usize) {
        match self {
            Self::Steps { step, has_warned } => {
                if profile.duration > step.saturating_add(*step / 2)
                    && !std::mem::replace(has_warned, true)
                {
                    let length = duration::round(profile.duration);
                    log::warn!(
                        "a file covers {length}, and has no times within that: it counts in one step"
                    );
                }
                Period::mark(
                    profile,
                    start_of_step(profile.start + profile.duration / 2, *step),
                    *step,
                );
            }
            Self::Chart { latest, spare_bars } if count > 1 => {
                let own = Bar {
                    number: index * MAX_BARS / count,
                    start: profile.start,
                    total: profile.total_samples(),
                };
                let mut bar = latest
                    .filter(|it| it.number == own.number && it.start <= own.start)
                    .unwrap_or(own);
                // A peak gets a bar of its own, lest it vanish in a mean.
                if *spare_bars > 0
                    && own.total.abs_diff(bar.total) > own.total.min(bar.total).saturating_mul(2)
                {
                    (bar, *spare_bars) = (own, *spare_bars - 1);
                }
                let start = latest.insert(bar).start;
                // The page takes a bar to last as long as the longest of its marks.
                let duration =
                    (profile.start + profile.duration).duration_since(start).unwrap_or_default();
                Period::mark(profile, start, duration);
            }
            _ => {}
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
