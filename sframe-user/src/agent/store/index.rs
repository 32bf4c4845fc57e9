//! What a store has, as its agent knows it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::entry::{Bookmark, Entry, Rank};

#[derive(Default)]
pub struct Index {
    /// By id. These are what can be pushed.
    pub intervals: BTreeMap<u64, Entry>,
    rolls: BTreeMap<Rank, Entry>,
    /// The contents of the intervals that have no file.
    pub held: BTreeMap<u64, Arc<[u8]>>,
    /// Files that a roll-up holds too, and since when. They are yet to be removed.
    pub replaced: Vec<(Entry, Instant)>,
    /// A roll-up that cannot be read may hold these too, so they go into no other.
    pub doubtful: BTreeSet<Rank>,
    pub bookmarks: BTreeMap<String, Bookmark>,
    /// The names of the bookmarks that are in use.
    pub followers: BTreeSet<String>,
    pub damaged: BTreeSet<Rank>,
    pub last_id: u64,
    /// Of all entries.
    pub bytes: u64,
    pub held_bytes: u64,
}

impl Index {
    pub fn insert(&mut self, entry: Entry) {
        self.last_id = self.last_id.max(entry.last_id);
        let before = match entry.window {
            Some(_) => self.rolls.insert(entry.rank(), entry),
            None => self.intervals.insert(entry.id, entry),
        };
        self.bytes = self.bytes + entry.bytes - before.map_or(0, |it| it.bytes);
    }

    /// Whether it was there, and has a file.
    pub fn remove(&mut self, entry: &Entry) -> bool {
        let removed = match entry.window {
            Some(_) => self.rolls.remove(&entry.rank()),
            None => self.intervals.remove(&entry.id),
        };
        let Some(entry) = removed else { return false };
        self.bytes -= entry.bytes;
        let held = entry.window.is_none().then(|| self.held.remove(&entry.id)).flatten();
        held.inspect(|_| self.held_bytes -= entry.bytes).is_none()
    }

    pub fn has_file(&self, entry: &Entry) -> bool {
        entry.window.is_some() || !self.held.contains_key(&entry.id)
    }

    pub fn oldest(&self) -> Option<Entry> {
        let firsts = [self.rolls.values().next(), self.intervals.values().next()];
        firsts.into_iter().flatten().copied().min_by_key(Entry::rank)
    }

    /// In the order of their ranks.
    pub fn entries(&self) -> Vec<Entry> {
        let mut all: Vec<_> = self.rolls.values().chain(self.intervals.values()).copied().collect();
        all.sort_by_key(Entry::rank);
        all
    }

    /// The last interval that no follower still needs.
    pub fn last_followed(&self) -> u64 {
        let done = |name| self.bookmarks.get(name).map_or(0, |it| it.done);
        self.followers.iter().map(done).min().unwrap_or(u64::MAX)
    }
}
