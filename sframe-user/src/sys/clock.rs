//! The samples' clock, and the way from it to dates.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_getres, clock_gettime};
use sframe_common::time::Time;

pub fn now() -> Time {
    Time::ZERO + Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

pub fn date_of(time: Time) -> SystemTime {
    SystemTime::now() - now().since(time)
}

/// `None` for a date in the future, which comes from another machine's clock and proves nothing.
pub fn time_of(date: SystemTime) -> Option<Time> {
    Some(now() - date.elapsed().ok()?)
}

/// How far the clock that dates files can be behind.
pub fn file_tick() -> Duration {
    Duration::try_from(clock_getres(ClockId::RealtimeCoarse)).unwrap_or_default()
}
