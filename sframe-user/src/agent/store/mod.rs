//! The agent's profiles, one for each interval: in a folder, or the last few in memory.

mod entry;
mod folder;
#[cfg(test)]
mod tests;
mod time;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::ErrorKind,
    ops::Bound,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result};
use parking_lot::Mutex;

use crate::{
    profile::{
        Profile, input,
        output::{self, Format},
    },
    sys::text::printable,
};
use folder::Folder;

pub use self::entry::Bookmark;
pub use self::{
    entry::Entry,
    folder::check_format,
    time::{describe_range, parse_end, parse_time},
};

#[derive(Clone, Copy)]
pub struct Retention {
    pub age: Duration,
    pub disk_bytes: u64,
    /// For profiles that have no folder to go to, or that it has refused.
    pub memory_bytes: u64,
}

pub struct Store {
    /// It is replaced if it is removed or moved away.
    folder: Mutex<Option<Arc<Folder>>>,
    retention: Retention,
    index: Mutex<Index>,
    subscribers: Mutex<Vec<Box<dyn Fn() + Send + Sync>>>,
}

#[derive(Default)]
struct Index {
    entries: BTreeMap<u64, Entry>,
    /// The contents of the entries that have no file.
    held: BTreeMap<u64, Arc<[u8]>>,
    bookmarks: BTreeMap<String, Bookmark>,
    damaged: BTreeSet<u64>,
    /// The CPU time of the entries that have been written or read.
    cpu: BTreeMap<u64, u64>,
    last_id: u64,
    /// Of all entries.
    bytes: u64,
    held_bytes: u64,
}

impl Index {
    fn insert(&mut self, entry: Entry) {
        self.last_id = self.last_id.max(entry.id);
        self.bytes += entry.bytes;
        self.entries.insert(entry.id, entry);
    }

    /// Returns the entry if it has a file.
    fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        self.bytes -= entry.bytes;
        self.cpu.remove(&id);
        let held = self.held.remove(&id).inspect(|_| self.held_bytes -= entry.bytes);
        held.is_none().then_some(entry)
    }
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
        Ok(Self { folder, retention, index: Mutex::new(index), subscribers: Mutex::default() })
    }

    fn folder(&self) -> Option<Arc<Folder>> {
        self.folder.lock().clone()
    }

    /// Makes the folder anew if it is gone, and forgets the files that went with it.
    fn renew_folder(&self) -> Result<()> {
        let Some(folder) = self.folder().and_then(|it| it.successor()).transpose()? else {
            return Ok(());
        };
        log::warn!("the store's folder was removed or moved: starting afresh at its path");
        let (entries, mut index) = (folder.entries()?, self.index.lock());
        for id in Vec::from_iter(index.entries.keys().copied()) {
            if !index.held.contains_key(&id) {
                index.remove(id);
            }
        }
        entries.into_iter().for_each(|entry| index.insert(entry));
        let bookmarks = index.bookmarks.clone();
        drop(index);
        bookmarks.iter().for_each(|(name, bookmark)| folder.save_bookmark(name, *bookmark));
        *self.folder.lock() = Some(Arc::new(folder));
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
            index.cpu.insert(entry.id, profile.cpu_time());
            if !matches!(written, Some(Ok(()))) {
                while index.held_bytes + entry.bytes > self.retention.memory_bytes
                    && let Some((&oldest, _)) = index.held.first_key_value()
                {
                    index.remove(oldest);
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
            let (_, oldest) = index.entries.first_key_value()?;
            let age = SystemTime::now().duration_since(oldest.end()).unwrap_or_default();
            (age > self.retention.age || is_full && folder.is_some()).then_some(oldest.id)
        };
        while let Some(id) = next_to_go() {
            let entry = self.index.lock().remove(id);
            if let Some((folder, entry)) = folder.as_ref().zip(entry) {
                folder.remove(&entry);
            }
        }
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.index.lock().entries.values().copied().collect()
    }

    pub fn first_after(&self, id: u64) -> Option<Entry> {
        let index = self.index.lock();
        index.entries.range((Bound::Excluded(id), Bound::Unbounded)).next().map(|(_, it)| *it)
    }

    /// The number of entries after this id, and their bytes.
    pub fn total_after(&self, id: u64) -> (u64, u64) {
        let index = self.index.lock();
        let entries = index.entries.range((Bound::Excluded(id), Bound::Unbounded));
        entries.fold((0, 0), |(count, bytes), (_, entry)| (count + 1, bytes + entry.bytes))
    }

    /// `None` if the entry has been dropped. A damaged one is reported here, once.
    pub fn read(&self, entry: &Entry) -> Result<Option<Profile>> {
        let held = self.index.lock().held.get(&entry.id).cloned();
        let profile = match (held, self.folder().map(|folder| folder.open_entry(entry))) {
            (Some(content), _) => input::read_pprof(&content[..]),
            (None, Some(Err(error))) if error.kind() == ErrorKind::NotFound => {
                self.index.lock().remove(entry.id);
                return Ok(None);
            }
            (None, Some(file)) => file.map_err(Into::into).and_then(input::read_pprof),
            (None, None) => return Ok(None),
        };
        let profile = profile.map(without_kernel_addresses).inspect(|profile| {
            let (cpu, mut index) = (profile.cpu_time(), self.index.lock());
            if index.entries.contains_key(&entry.id) {
                index.cpu.insert(entry.id, cpu);
            }
        });
        profile.with_context(|| format!("cannot read {}", entry.file_name())).map(Some).inspect_err(
            |error| {
                if self.index.lock().damaged.insert(entry.id) {
                    log::warn!("{}; skipping it", printable(&format!("{error:#}")));
                }
            },
        )
    }

    /// Known once the entry has been written or read.
    pub fn cpu_time(&self, entry: &Entry) -> Option<u64> {
        self.index.lock().cpu.get(&entry.id).copied()
    }

    /// How many entries have been found damaged.
    pub fn damaged(&self) -> u64 {
        self.index.lock().damaged.len() as u64
    }

    /// `notify` is called after each new entry.
    pub fn subscribe(&self, notify: impl Fn() + Send + Sync + 'static) {
        self.subscribers.lock().push(Box::new(notify));
    }

    pub fn bookmark(&self, name: &str) -> Bookmark {
        self.index.lock().bookmarks.get(name).copied().unwrap_or_default()
    }

    /// `name` becomes part of a file's name.
    pub fn set_bookmark(&self, name: &str, bookmark: Bookmark) {
        self.index.lock().bookmarks.insert(name.to_owned(), bookmark);
        if let Some(folder) = self.folder() {
            folder.save_bookmark(name, bookmark);
        }
    }
}

/// Format 1 allows addresses in place of offsets, and those must not leave this machine.
fn without_kernel_addresses(mut profile: Profile) -> Profile {
    let in_the_kernel = profile.locations.iter_mut().filter(|it| it.address.leading_ones() > 0);
    in_the_kernel.for_each(|location| location.address = 0);
    profile
}
