//! Adds up all of a store's files in a range, each interval once. Every query and roll-up does so.

use std::{
    collections::VecDeque,
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Error, Result};
use foldhash::HashSet;

use super::entry::Entry;
use crate::profile::roll::{self, Fields, Fineness, Roll};

/// Up to the year 10,000.
const END_OF_TIME: Duration = Duration::from_secs(253_402_300_800);

pub fn all_time() -> Range<SystemTime> {
    UNIX_EPOCH..UNIX_EPOCH + END_OF_TIME
}

/// Where the files are.
pub trait Files {
    /// Decompressed. `None` if it has been dropped.
    fn content(&self, entry: &Entry) -> Result<Option<Vec<u8>>>;

    /// Hears of a file that is left out.
    fn complain(&self, entry: &Entry, error: &Error);

    /// Whether nobody waits for the rest.
    fn is_abandoned(&self) -> bool {
        false
    }
}

/// Gives the sum in batches, so that it takes bounded memory.
pub struct Reading<F> {
    files: F,
    unread: VecDeque<Entry>,
    /// The content of the first of those, if it has not fitted into the last batch.
    ahead: Option<Vec<u8>>,
    range: Range<SystemTime>,
    fineness: Fineness,
    max_bytes: usize,
    /// The first intervals of the files, less those that an earlier roll-up has turned out to hold.
    unseen: HashSet<u64>,
    pub damaged: usize,
}

pub struct Batch {
    pub roll: Roll,
    /// The files in it.
    pub entries: Vec<Entry>,
}

impl<F: Files> Reading<F> {
    pub fn new(
        files: F,
        mut entries: Vec<Entry>,
        range: Range<SystemTime>,
        fineness: Fineness,
        max_bytes: usize,
    ) -> Self {
        entries.retain(|entry| entry.overlaps(&range));
        entries.sort_unstable_by_key(Entry::rank);
        let unseen = entries.iter().map(|entry| entry.id).collect();
        let unread = entries.into();
        Self { files, unread, ahead: None, range, fineness, max_bytes, unseen, damaged: 0 }
    }

    /// How much of the range the files that are still to come stand for.
    pub fn time_ahead(&self) -> Duration {
        let Range { start, end } = self.range;
        let shared = |it: &Entry| it.end().min(end).duration_since(it.start.max(start));
        self.unread.iter().flat_map(shared).fold(Duration::ZERO, Duration::saturating_add)
    }

    /// False if the file belongs in the next batch.
    fn take(&mut self, entry: Entry, batch: &mut Batch) -> Result<bool> {
        let content =
            self.ahead.take().map_or_else(|| self.files.content(&entry), |it| Ok(Some(it)));
        let Some(content) = content? else { return Ok(true) };
        let file = Fields::of(&content)?;
        let is_too_large = batch.roll.bytes() + content.len() > 2 * self.max_bytes;
        if !batch.roll.is_empty() && (is_too_large || !batch.roll.can_take(&file)) {
            self.ahead = Some(content);
            return Ok(false);
        }
        let headings = roll::headings(&file)?;
        batch.roll.add(&file, entry.heading(), &self.range)?;
        batch.entries.push(entry);
        for id in headings.iter().flat_map(|it| &it.intervals) {
            self.unseen.remove(id);
        }
        Ok(true)
    }
}

impl<F: Files> Iterator for Reading<F> {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let mut batch = Batch { roll: Roll::new(self.fineness), entries: Vec::new() };
        while let Some(&entry) = self.unread.front()
            && (batch.roll.is_empty() || batch.roll.bytes() <= self.max_bytes)
        {
            if self.files.is_abandoned() {
                return None;
            }
            // A roll-up is written before what it replaces is removed.
            if self.unseen.contains(&entry.id) {
                match self.take(entry, &mut batch) {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(error) => {
                        self.damaged += 1;
                        self.files.complain(&entry, &error);
                    }
                }
            }
            self.unread.pop_front();
        }
        (!batch.roll.is_empty()).then_some(batch)
    }
}
