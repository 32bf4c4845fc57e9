//! The samples' clock: nanoseconds on `CLOCK_MONOTONIC`.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_getres, clock_gettime};

pub fn now() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default().as_nanos() as u64
}

pub fn date_of(time: u64) -> SystemTime {
    SystemTime::now() - Duration::from_nanos(now().saturating_sub(time))
}

/// `None` for a date in the future, which comes from another machine's clock and proves nothing.
pub fn time_of(date: SystemTime) -> Option<u64> {
    Some(now().saturating_sub(date.elapsed().ok()?.as_nanos().try_into().unwrap_or(u64::MAX)))
}

/// How far the clock that dates files can be behind.
pub fn file_tick() -> Duration {
    Duration::try_from(clock_getres(ClockId::RealtimeCoarse)).unwrap_or_default()
}
