//! A store as its agent fills and reads it.

use std::{
    io::ErrorKind,
    ops::{Bound, Range},
    path::Path,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context as _, Error, Result};
use parking_lot::Mutex;

use super::{
    entry::{Bookmark, Entry},
    folder::Folder,
    hold::Hold,
    index::Index,
    reading::{Files, Reading},
};
use crate::{
    profile::{
        Profile, input,
        output::{self, Format},
        roll::{self, Fields, Fineness},
    },
    sys::text::printable,
};

#[derive(Clone, Copy)]
pub struct Retention {
    pub age: Duration,
    pub disk_bytes: u64,
    /// For profiles that have no folder to go to, or that it has refused.
    pub memory_bytes: u64,
    /// For a sum of files, as it is made for a query or a roll-up.
    pub sum_bytes: usize,
}

pub struct Store {
    /// It is replaced if it is removed or moved away.
    folder: Mutex<Option<Arc<Folder>>>,
    pub(super) retention: Retention,
    pub(super) index: Mutex<Index>,
    subscribers: Mutex<Vec<Box<dyn Fn() + Send + Sync>>>,
}

impl Store {
    pub fn open(path: Option<&Path>, retention: Retention) -> Result<Self> {
        let mut index = Index::default();
        let mut open = |path: &Path| -> Result<Folder> {
            let folder = Folder::open(path)?;
            folder.entries()?.into_iter().for_each(|entry| index.insert(entry));
            index.bookmarks = folder.bookmarks();
            Ok(folder)
        };
        let folder = path
            .map(|path| open(path).with_context(|| format!("cannot open the store {path:?}")))
            .transpose()?;
        // New entries must come after every bookmark, even if the clock has gone back.
        index.last_id = index.bookmarks.values().map(|it| it.done).fold(index.last_id, u64::max);
        let folder = Mutex::new(folder.map(Arc::new));
        let store =
            Self { folder, retention, index: Mutex::new(index), subscribers: Mutex::default() };
        store.find_replaced();
        Ok(store)
    }

    /// Finds what an agent has rolled up, but not removed before it ended.
    fn find_replaced(&self) {
        let entries = self.entries();
        for (at, roll) in entries.iter().enumerate().filter(|(_, it)| it.window.is_some()) {
            let within = entries[at + 1..].iter().take_while(|it| it.id <= roll.last_id);
            let within: Vec<_> = within.filter(|it| it.last_id <= roll.last_id).collect();
            if within.is_empty() {
                continue;
            }
            let read = || roll::headings(&Fields::of(&self.content(roll)?.unwrap_or_default())?);
            let (headings, mut index) = (read(), self.index.lock());
            let Ok(headings) = headings else {
                index.doubtful.extend(within.into_iter().chain([roll]).map(Entry::rank));
                continue;
            };
            let ids: foldhash::HashSet<_> = headings.iter().flat_map(|it| &it.intervals).collect();
            for entry in within.into_iter().filter(|it| ids.contains(&it.id)) {
                if index.remove(entry) {
                    index.replaced.push((*entry, Instant::now()));
                }
            }
        }
    }

    pub(super) fn folder(&self) -> Option<Arc<Folder>> {
        self.folder.lock().clone()
    }

    /// Makes the folder anew if it is gone, and forgets the files that went with it.
    fn renew_folder(&self) -> Result<()> {
        let Some(folder) = self.folder().and_then(|it| it.successor()).transpose()? else {
            return Ok(());
        };
        log::warn!("the store's folder was removed or moved: starting afresh at its path");
        let (entries, mut index) = (folder.entries()?, self.index.lock());
        for entry in index.entries() {
            if index.has_file(&entry) {
                index.remove(&entry);
            }
        }
        index.replaced.clear();
        entries.into_iter().for_each(|entry| index.insert(entry));
        let bookmarks = index.bookmarks.clone();
        drop(index);
        bookmarks.iter().for_each(|(name, bookmark)| _ = folder.save_bookmark(name, *bookmark));
        *self.folder.lock() = Some(Arc::new(folder));
        self.find_replaced();
        Ok(())
    }

    /// If the folder refuses the profile, this fails, and readers still get it from memory.
    pub fn append(&self, profile: &Profile) -> Result<()> {
        let content = output::encode(profile, Format::Pprof)?;
        let renewed = self.renew_folder();
        let entry = Entry::new(self.index.lock().last_id, profile, content.len() as u64);
        // Before the write, which may need the space.
        self.drop_old(entry.bytes);
        let written = self.folder().map(|it| renewed.and_then(|()| it.write(&entry, &content)));
        {
            let mut index = self.index.lock();
            index.insert(entry);

            if !matches!(written, Some(Ok(()))) {
                while index.held_bytes + entry.bytes > self.retention.memory_bytes
                    && let Some(&oldest) =
                        index.held.keys().next().and_then(|id| index.intervals.get(id))
                {
                    index.remove(&oldest);
                }
                index.held_bytes += entry.bytes;
                index.held.insert(entry.id, content.into());
            }
        }
        self.subscribers.lock().iter().for_each(|notify| notify());
        written.unwrap_or(Ok(()))
    }

    fn drop_old(&self, coming_bytes: u64) {
        let folder = self.folder();
        let next_to_go = || {
            let index = self.index.lock();
            let is_full = index.bytes - index.held_bytes + coming_bytes > self.retention.disk_bytes;
            let oldest = index.oldest()?;
            let age = SystemTime::now().duration_since(oldest.end()).unwrap_or_default();
            (age > self.retention.age || is_full && folder.is_some()).then_some(oldest)
        };
        while let Some(entry) = next_to_go() {
            let has_file = self.index.lock().remove(&entry);
            folder.iter().filter(|_| has_file).for_each(|folder| _ = folder.remove(&entry));
        }
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.index.lock().entries()
    }

    /// The next interval that has not been rolled up.
    pub fn first_after(&self, id: u64) -> Option<Entry> {
        let index = self.index.lock();
        index.intervals.range((Bound::Excluded(id), Bound::Unbounded)).next().map(|(_, it)| *it)
    }

    /// The number of such intervals after this id, and their bytes.
    pub fn total_after(&self, id: u64) -> (u64, u64) {
        let index = self.index.lock();
        let entries = index.intervals.range((Bound::Excluded(id), Bound::Unbounded));
        entries.fold((0, 0), |(count, bytes), (_, entry)| (count + 1, bytes + entry.bytes))
    }

    /// `None` if the entry has been dropped. A damaged one is reported here, once.
    pub fn read(&self, entry: &Entry) -> Result<Option<Profile>> {
        let read = || self.content(entry)?.map(|it| input::decode_pprof(&it)).transpose();
        let profile = read().inspect_err(|error| self.complain(entry, error))?;
        Ok(profile.map(without_kernel_addresses))
    }

    /// All that it has of a range.
    pub fn query<'a>(
        &'a self,
        range: &Range<SystemTime>,
        fineness: Fineness,
        is_abandoned: &'a dyn Fn() -> bool,
    ) -> Reading<OwnFiles<'a>> {
        let hold = Hold::for_reading(self.folder().and_then(|it| it.format_file()));
        let files = OwnFiles { store: self, is_abandoned, _hold: Some(hold) };
        Reading::new(files, self.entries(), range.clone(), fineness, self.retention.sum_bytes)
    }

    fn content(&self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        let held =
            self.index.lock().held.get(&entry.id).filter(|_| entry.window.is_none()).cloned();
        match (held, self.folder().map(|folder| folder.open_entry(entry))) {
            (Some(content), _) => input::decompress(&content[..]).map(Some),
            (None, Some(Err(error))) if error.kind() == ErrorKind::NotFound => {
                self.index.lock().remove(entry);
                Ok(None)
            }
            (None, Some(file)) => input::decompress(file?).map(Some),
            (None, None) => Ok(None),
        }
    }

    fn complain(&self, entry: &Entry, error: &Error) {
        if self.index.lock().damaged.insert(entry.rank()) {
            let text = format!("cannot read {}: {error:#}", entry.file_name());
            log::warn!("{}; skipping it", printable(&text));
        }
    }

    /// How many entries have been found damaged.
    pub fn damaged(&self) -> u64 {
        self.index.lock().damaged.len() as u64
    }

    /// `notify` is called after each new entry.
    pub fn subscribe(&self, notify: impl Fn() + Send + Sync + 'static) {
        self.subscribers.lock().push(Box::new(notify));
    }

    /// From now on, no interval after this bookmark is rolled up.
    pub fn follow(&self, name: &str) -> Bookmark {
        let mut index = self.index.lock();
        index.followers.insert(name.to_owned());
        index.bookmarks.get(name).copied().unwrap_or_default()
    }

    /// `name` becomes part of a file's name. False if a restart would not find it.
    pub fn set_bookmark(&self, name: &str, bookmark: Bookmark) -> bool {
        self.index.lock().bookmarks.insert(name.to_owned(), bookmark);
        self.folder().is_some_and(|folder| folder.save_bookmark(name, bookmark))
    }

    /// Whether a restart would find it.
    pub fn has_file(&self, entry: &Entry) -> bool {
        self.index.lock().has_file(entry)
    }
}

pub struct OwnFiles<'a> {
    store: &'a Store,
    is_abandoned: &'a dyn Fn() -> bool,
    _hold: Option<Hold>,
}

impl<'a> OwnFiles<'a> {
    /// For the one who removes files, and so need not hold them.
    pub(super) fn new(store: &'a Store, is_abandoned: &'a dyn Fn() -> bool) -> Self {
        Self { store, is_abandoned, _hold: None }
    }
}

impl Files for OwnFiles<'_> {
    fn content(&self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        self.store.content(entry)
    }

    fn complain(&self, entry: &Entry, error: &Error) {
        self.store.complain(entry, error);
    }

    fn is_abandoned(&self) -> bool {
        (self.is_abandoned)()
    }
}

/// Format 1 allows addresses in place of offsets, and those must not leave this machine.
fn without_kernel_addresses(mut profile: Profile) -> Profile {
    let in_the_kernel = profile.locations.iter_mut().filter(|it| it.address.leading_ones() > 0);
    in_the_kernel.for_each(|location| location.address = 0);
    profile
}
