//! The samples' clock.

use core::{
    ops::{Add, Sub},
    time::Duration,
};

use bytemuck::{Pod, Zeroable};

/// A moment on `CLOCK_MONOTONIC`. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Time {
    pub nanos: u64,
}

impl Time {
    pub const ZERO: Self = Self::from_nanos(0);
    pub const NEVER: Self = Self::from_nanos(u64::MAX);

    #[inline(always)]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self { nanos }
    }

    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos.saturating_sub(earlier.nanos))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_nanos(self.nanos.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_nanos(self.nanos.saturating_sub(nanos(duration)))
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
