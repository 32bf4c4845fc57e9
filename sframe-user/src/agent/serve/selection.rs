//! Which stored samples a query wants, and reading a bounded share of them.

use std::{
    cmp::Reverse,
    ops::Range,
    time::{Duration, SystemTime},
    vec,
};

use crate::{
    agent::store::{self, Entry, Store},
    profile::{Profile, query::Filter},
};

const DEFAULT_RANGE: Duration = Duration::from_secs(15 * 60);
const MAX_CONDITIONS: usize = 100;
const MAX_PATTERNS: usize = 4;
/// These two bound a query's CPU time.
const MAX_INTERVALS: usize = 2000;
const MAX_FILE_BYTES: u64 = 8 << 20;
/// 2^64 divided by the golden ratio.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Selection {
    pub range: Range<SystemTime>,
    pub filter: Filter,
    /// The label to add up by.
    pub by: Option<String>,
    pub base: Option<Range<SystemTime>>,
    pub normalize: bool,
}

impl Selection {
    pub fn parse(parameters: &[(String, String)]) -> Result<Self, String> {
        const NAMES: [&str; 9] = [
            "since",
            "until",
            "where",
            "focus",
            "ignore",
            "by",
            "base-since",
            "base-until",
            "normalize",
        ];
        // pprof adds `seconds` to every address when given `-seconds`.
        if let Some((name, _)) =
            parameters.iter().find(|(it, _)| !NAMES.contains(&&**it) && it != "seconds")
        {
            return Err(format!("no parameter {name:?}; there are {}", NAMES.join(", ")));
        }
        let get = |name: &str| Some(parameters.iter().rfind(|it| it.0 == name)?.1.trim());
        let (base_since, base_until) = (get("base-since"), get("base-until"));
        Ok(Self {
            range: range("", get("since"), get("until"))?,
            filter: filter(parameters)?,
            by: get("by").map(str::to_owned),
            base: base_since
                .or(base_until)
                .map(|_| range("base-", base_since, base_until))
                .transpose()?,
            normalize: get("normalize").is_some(),
        })
    }
}

fn range(
    prefix: &str,
    since: Option<&str>,
    until: Option<&str>,
) -> Result<Range<SystemTime>, String> {
    let start =
        |text| store::parse_time(text).map_err(|why| format!("{prefix}since {text:?}: {why}"));
    let (since, until) = (since.map(start).transpose()?, until.unwrap_or("now"));
    let until =
        store::parse_end(until, since).map_err(|why| format!("{prefix}until {until:?}: {why}"))?;
    let since = since.or(until.checked_sub(DEFAULT_RANGE)).unwrap_or(until);
    let range = store::describe_range(Some(since), Some(until));
    match until.duration_since(since) {
        Ok(length) if length >= Duration::from_millis(1) => Ok(since..until),
        Ok(_) => {
            Err(format!("the range is empty: {prefix}since and {prefix}until are the same moment"))
        }
        Err(_) => Err(format!("the range must start before it ends, but it runs {range}")),
    }
}

/// Leaves other parameters alone.
pub fn filter(parameters: &[(String, String)]) -> Result<Filter, String> {
    let mut filter = Filter::default();
    for (name, value) in parameters {
        let explain = |why| format!("{name}: {why}");
        match &**name {
            "where" => filter.conditions.push(value.parse().map_err(explain)?),
            "focus" => filter.focus.push(value.parse().map_err(explain)?),
            "ignore" => filter.ignore.push(value.parse().map_err(explain)?),
            _ => {}
        }
        if filter.conditions.len() > MAX_CONDITIONS
            || filter.focus.len() + filter.ignore.len() > MAX_PATTERNS
        {
            return Err(format!(
                "give at most {MAX_CONDITIONS} conditions and {MAX_PATTERNS} patterns"
            ));
        }
    }
    Ok(filter)
}

/// The intervals of a range, one at a time, until a limit is reached. Wherever it is left off, those
/// read so far are spread evenly over the range.
pub struct Reader<'a> {
    store: &'a Store,
    is_abandoned: &'a dyn Fn() -> bool,
    unread: vec::IntoIter<Entry>,
    file_bytes: u64,
    /// From when to when the store has anything, in this range or not.
    pub stored: Option<[SystemTime; 2]>,
    pub read: usize,
    pub damaged: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        store: &'a Store,
        range: &Range<SystemTime>,
        is_abandoned: &'a dyn Fn() -> bool,
    ) -> Self {
        let mut entries = store.entries();
        let stored =
            entries.first().zip(entries.last()).map(|(first, last)| [first.start, last.end()]);
        entries.retain(|entry| entry.start < range.end && entry.end() > range.start);
        spread(&mut entries);
        let unread = entries.into_iter();
        Self { store, is_abandoned, unread, file_bytes: 0, stored, read: 0, damaged: 0 }
    }

    pub fn unread(&self) -> usize {
        self.unread.len()
    }

    pub fn share_read(&self) -> f64 {
        self.read.max(1) as f64 / (self.read + self.unread()).max(1) as f64
    }

    /// Another, for the same request.
    pub fn over(&self, range: &Range<SystemTime>) -> Self {
        Self::new(self.store, range, self.is_abandoned)
    }

    /// The store knows that of the intervals that it has written or read. Of the rest, which are from
    /// before a restart, each query reads one more share: first the largest, since a peak is likely one.
    pub fn cpu_of_unread(mut self) -> impl Iterator<Item = (Entry, u64)> {
        let (store, unread) = (self.store, self.unread.as_slice().to_vec());
        let mut unknown: Vec<_> =
            unread.iter().filter(|it| store.cpu_time(it).is_none()).copied().collect();
        unknown.sort_by_key(|entry| Reverse(entry.bytes));
        (self.unread, self.read, self.damaged, self.file_bytes) = (unknown.into_iter(), 0, 0, 0);
        self.for_each(drop);
        unread.into_iter().filter_map(|entry| Some((entry, store.cpu_time(&entry)?)))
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
