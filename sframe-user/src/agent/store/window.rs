//! The stretches of time whose files become one as they age.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::profile::roll::Fineness;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
/// A file goes when all of it is too old. So it has at most this share of the time that is kept.
const FILES_IN_RETENTION: u32 = 7;

/// Such windows begin at the multiples of their length, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    length: Duration,
    /// From its end until it is rolled up.
    delay: Duration,
    /// Without one, every interval keeps its own time.
    step: Option<Duration>,
    pub name: &'static str,
}

impl Window {
    const ALL: [Self; 4] = [
        Self::fine(MINUTE.saturating_mul(10), "10m"),
        Self::fine(HOUR, "1h"),
        Self::fine(HOUR.saturating_mul(6), "6h"),
        Self { length: DAY, delay: DAY, step: Some(MINUTE.saturating_mul(5)), name: "1d" },
    ];

    const fn fine(length: Duration, name: &'static str) -> Self {
        Self { length, delay: MINUTE.saturating_mul(10), step: None, name }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name == name)
    }

    /// The longest that has `time` and is ready, with its number among its kind.
    pub fn due(time: SystemTime, now: SystemTime, retention: Duration) -> Option<(Self, u64)> {
        let seconds = time.duration_since(UNIX_EPOCH).ok()?.as_secs();
        let mut allowed =
            Self::ALL.into_iter().filter(|it| it.length * FILES_IN_RETENTION <= retention);
        let numbered = |it: Self| (it, seconds / it.length.as_secs());
        let is_ready = |(it, number): (Self, u64)| {
            UNIX_EPOCH + Duration::from_secs((number + 1) * it.length.as_secs()) + it.delay <= now
        };
        allowed.rfind(|it| is_ready(numbered(*it))).map(numbered)
    }

    pub fn fineness(self) -> Fineness {
        self.step.map_or(Fineness::AsItIs, Fineness::Coarse)
    }
}
