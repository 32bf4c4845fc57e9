//! Which stored samples a query wants, and reading a bounded share of them.

use std::{
    time::{Duration, SystemTime},
    vec,
};

use crate::{
    agent::store::{self, Entry, Store},
    profile::Profile,
};

const DEFAULT_RANGE: Duration = Duration::from_secs(15 * 60);
const MAX_CONDITIONS: usize = 100;
/// These two bound a query's CPU time.
const MAX_INTERVALS: usize = 2000;
const MAX_FILE_BYTES: u64 = 8 << 20;
/// 2^64 divided by the golden ratio.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Selection {
    pub since: SystemTime,
    pub until: SystemTime,
    pub wanted: Vec<(String, String)>,
}

impl Selection {
    pub fn parse(parameters: &[(String, String)]) -> Result<Self, String> {
        let (mut since, mut until, mut wanted) = (None, "now", Vec::new());
        for (name, value) in parameters {
            match &**name {
                "since" => {
                    let time = store::parse_time(value);
                    since = Some(time.map_err(|why| format!("since {value:?}: {why}"))?);
                }
                "until" => until = value,
                "where" => wanted.push(condition(value)?),
                // pprof adds it to every address when given `-seconds`.
                "seconds" => {}
                _ => {
                    return Err(format!("no parameter {name:?}; there are since, until and where"));
                }
            }
        }
        if wanted.len() > MAX_CONDITIONS {
            return Err(format!("give at most {MAX_CONDITIONS} conditions"));
        }
        let until =
            store::parse_end(until, since).map_err(|why| format!("until {until:?}: {why}"))?;
        let since = since.or(until.checked_sub(DEFAULT_RANGE)).unwrap_or(until);
        if since >= until {
            let range = store::describe_range(Some(since), Some(until));
            return Err(format!("the range must start before it ends, but it runs {range}"));
        }
        Ok(Self { since, until, wanted })
    }

    fn overlaps(&self, entry: &Entry) -> bool {
        entry.start < self.until && entry.end() > self.since
    }
}

pub fn condition(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once('=').ok_or("where must be KEY=VALUE, such as service=api")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// The intervals of a range, one at a time, until a limit is reached. Wherever it is left off, those
/// read so far are spread evenly over the range.
pub struct Reader<'a> {
    store: &'a Store,
    is_abandoned: &'a dyn Fn() -> bool,
    unread: vec::IntoIter<Entry>,
    file_bytes: u64,
    /// When the store's first interval began, in this range or not.
    pub oldest: Option<SystemTime>,
    pub read: usize,
    pub damaged: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        store: &'a Store,
        selection: &Selection,
        is_abandoned: &'a dyn Fn() -> bool,
    ) -> Self {
        let mut entries = store.entries();
        let oldest = entries.first().map(|entry| entry.start);
        entries.retain(|entry| selection.overlaps(entry));
        spread(&mut entries);
        let unread = entries.into_iter();
        Self { store, is_abandoned, unread, file_bytes: 0, oldest, read: 0, damaged: 0 }
    }

    pub fn unread(&self) -> usize {
        self.unread.len()
    }
}

impl Iterator for Reader<'_> {
    type Item = Profile;

    fn next(&mut self) -> Option<Profile> {
        while self.read + self.damaged < MAX_INTERVALS
            && self.file_bytes < MAX_FILE_BYTES
            && !(self.is_abandoned)()
        {
            let entry = self.unread.next()?;
            self.file_bytes = self.file_bytes.saturating_add(entry.bytes);
            match self.store.read(&entry) {
                Ok(Some(profile)) => {
                    self.read += 1;
                    return Some(profile);
                }
                Ok(None) => {}
                // The store has reported it.
                Err(_) => self.damaged += 1,
            }
        }
        None
    }
}

/// Orders items so that every prefix is an even sample. Unlike every Nth, it cannot fall in step
/// with a periodic job.
fn spread<T>(items: &mut [T]) {
    let mut key = 0_u64;
    items.sort_by_cached_key(|_| {
        key = key.wrapping_add(GOLDEN_STEP);
        key
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prefix_covers_the_range_and_each_phase_of_a_period() {
        let mut week: Vec<usize> = (0..40_320).collect();
        spread(&mut week);
        for count in [160, 777, 2000] {
            let mut sample = week[..count].to_vec();
            sample.extend([0, week.len()]);
            sample.sort_unstable();
            let widest = sample.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
            assert!(widest <= 2 * week.len() / count, "a gap of {widest} among {count}");
            for phase in 0..4 {
                let hits = week[..count].iter().filter(|&at| at % 4 == phase).count();
                assert!(hits.abs_diff(count / 4) <= count / 40, "{hits} of {count}");
            }
        }
    }
}
