//! A file's place in a store. Its name says it all, so a query opens only what it needs.

use std::{
    cmp::Reverse,
    ops::Range,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::window::Window;
use crate::profile::{Profile, roll::Heading};

const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.3fZ";

/// One interval, or a roll-up of many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Of the first interval. It rises, whatever the clock does.
    pub id: u64,
    pub last_id: u64,
    /// What a roll-up was made for.
    pub window: Option<Window>,
    pub start: SystemTime,
    pub duration: Duration,
    pub bytes: u64,
}

/// A roll-up comes before all that it can have replaced.
pub type Rank = (u64, Reverse<(u64, Option<Window>)>, SystemTime);

impl Entry {
    pub(super) fn new(last_id: u64, profile: &Profile, bytes: u64) -> Self {
        let start = profile.start.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        // Taken from the time, so that a store that was emptied repeats no id.
        let id = start.max(last_id.saturating_add(1));
        Self {
            id,
            last_id: id,
            window: None,
            start: UNIX_EPOCH + Duration::from_millis(start),
            duration: Duration::from_millis(profile.duration.as_millis() as u64),
            bytes,
        }
    }

    pub(super) fn spanning(parts: &[Self], window: Window, bytes: u64) -> Option<Self> {
        let start = parts.iter().map(|it| it.start).min()?;
        Some(Self {
            id: parts.iter().map(|it| it.id).min()?,
            last_id: parts.iter().map(|it| it.last_id).max()?,
            window: Some(window),
            start,
            duration: parts.iter().map(Self::end).max()?.duration_since(start).ok()?,
            bytes,
        })
    }

    /// `None` unless the file is named as a store names them. `bytes` is left at 0.
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (start, rest) = name.strip_suffix(".pb.gz")?.split_once('_')?;
        let (milliseconds, ids) = rest.split_once("ms_")?;
        let (id, last_id, window) = match ids.split_once('-') {
            None => (ids, ids, None),
            Some((id, rest)) => {
                let (last_id, window) = rest.split_once('_')?;
                (id, last_id, Some(Window::named(window)?))
            }
        };
        let start =
            TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, start).ok()?).ok()?.into();
        let duration =
            Duration::from_millis(milliseconds.parse::<u64>().ok().filter(|it| *it < 1 << 40)?);
        let (id, last_id) = (id.parse().ok()?, last_id.parse().ok()?);
        let entry = Self { id, last_id, window, start, duration, bytes: 0 };
        (entry.file_name() == name).then_some(entry)
    }

    pub fn file_name(&self) -> String {
        let start = Timestamp::try_from(self.start).unwrap_or_default().strftime(TIME_FORMAT);
        let more = self.window.map(|it| format!("-{}_{}", self.last_id, it.name));
        let (length, more) = (self.duration.as_millis(), more.unwrap_or_default());
        format!("{start}_{length}ms_{}{more}.pb.gz", self.id)
    }

    pub fn end(&self) -> SystemTime {
        self.start + self.duration
    }

    pub fn overlaps(&self, range: &Range<SystemTime>) -> bool {
        self.start < range.end && self.end() > range.start
    }

    pub(super) fn rank(&self) -> Rank {
        (self.id, Reverse((self.last_id, self.window)), self.start)
    }

    /// The one step of an interval.
    pub(super) fn heading(&self) -> Heading {
        Heading {
            start: self.start.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            milliseconds: self.duration.as_millis() as u64,
            recorded_nanos: 0,
            intervals: vec![self.id],
        }
    }
}

/// How far a reader has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// The id of the last entry that it has finished.
    pub done: u64,
    /// How many samples of the next one.
    pub parts: u32,
}
