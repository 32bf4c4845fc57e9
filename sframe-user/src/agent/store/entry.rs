//! One interval's place in a store. Its file's name says it all, so a query opens only what it needs.

use std::{
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::profile::Profile;

const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.3fZ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Rises, whatever the clock does.
    pub id: u64,
    pub start: SystemTime,
    pub duration: Duration,
    pub bytes: u64,
}

impl Entry {
    pub(super) fn new(last_id: u64, profile: &Profile, bytes: u64) -> Self {
        let start = profile.start.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        Self {
            // Taken from the time, so that a store that was emptied repeats no id.
            id: start.max(last_id.saturating_add(1)),
            start: UNIX_EPOCH + Duration::from_millis(start),
            duration: Duration::from_millis(profile.duration.as_millis() as u64),
            bytes,
        }
    }

    /// `None` unless the file is named as a store names them. `bytes` is left at 0.
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (start, rest) = name.strip_suffix(".pb.gz")?.split_once('_')?;
        let (milliseconds, id) = rest.split_once("ms_")?;
        let start =
            TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, start).ok()?).ok()?;
        let duration = Duration::from_millis(milliseconds.parse::<u32>().ok()?.into());
        let entry = Self { id: id.parse().ok()?, start: start.into(), duration, bytes: 0 };
        (entry.file_name() == name).then_some(entry)
    }

    pub(super) fn file_name(&self) -> String {
        let start = Timestamp::try_from(self.start).unwrap_or_default().strftime(TIME_FORMAT);
        format!("{start}_{}ms_{}.pb.gz", self.duration.as_millis(), self.id)
    }

    pub fn end(&self) -> SystemTime {
        self.start + self.duration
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
