//! A store's files. Those with other names are never touched.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{File, Metadata, TryLockError},
    io::{self, ErrorKind, Read as _},
    os::unix::fs::FileExt as _,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context as _, Result, bail, ensure};

use super::entry::{Bookmark, Entry};
use crate::sys::file::{self, TEMPORARY_PREFIX, open_at_once};

const VERSION: u32 = 2;
pub const FORMAT_FILE: &str = "FORMAT";
const FORMAT_PREFIX: &str = "sframe store ";
const BOOKMARK_SUFFIX: &str = ".bookmark";
/// For the files that are not profiles.
const MAX_NOTE_BYTES: u64 = 4096;

pub struct Folder {
    path: PathBuf,
    /// Locked.
    held: file::Folder,
    bookmarks_fail: AtomicBool,
}

fn version(format: io::Result<File>) -> Option<u32> {
    format.and_then(note).ok()?.trim().strip_prefix(FORMAT_PREFIX)?.parse().ok()
}

pub fn is_store(folder: &Path) -> bool {
    version(open_at_once(folder.join(FORMAT_FILE))).is_some()
}

/// Fails if `folder` is a store that a later release has written.
pub fn check_format(folder: &Path) -> Result<()> {
    let version = version(open_at_once(folder.join(FORMAT_FILE))).unwrap_or(VERSION);
    ensure!(
        version <= VERSION,
        "{folder:?} is a store of format {version}, and this sframe reads up to {VERSION}: upgrade it"
    );
    Ok(())
}

fn note(file: File) -> io::Result<String> {
    io::read_to_string(file.take(MAX_NOTE_BYTES))
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let held = file::Folder::reach(path, true).context("cannot make the folder")?;
        match held.as_file().try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another agent is using it"),
            locked => locked?,
        }
        crate::sys::user::with_own_rights(|| check_format(path))?;
        for (name, _) in held.files()? {
            if name.as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()) {
                let _left_by_a_crash = held.remove(name);
            }
        }
        let folder = Self { path: path.to_owned(), held, bookmarks_fail: AtomicBool::new(false) };
        let is_full = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        };
        match folder.held.check_writable().and_then(|()| folder.mark()) {
            // There may be room by the end of an interval.
            Err(error) if !is_full(&error) => Err(error).context("cannot write there"),
            _ => Ok(folder),
        }
    }

    /// `None` while the store's path still leads to this folder.
    pub fn successor(&self) -> Option<Result<Self>> {
        let context = || format!("cannot make the store {:?} anew", self.path);
        (!self.held.is_at(&self.path)).then(|| Self::open(&self.path).with_context(context))
    }

    fn mark(&self) -> io::Result<()> {
        match self.held.open(FORMAT_FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.replace(FORMAT_FILE, format!("{FORMAT_PREFIX}{VERSION}\n").as_bytes())
            }
            _ => Ok(()),
        }
    }

    /// Comes before the first roll-up, which an older release would count twice or not see.
    pub fn upgrade(&self) -> Result<()> {
        let upgrade = || {
            self.mark()?;
            if version(self.held.open(FORMAT_FILE)) == Some(VERSION) {
                return Ok(());
            }
            // In place, since readers lock it.
            let (file, text) =
                (self.held.open_to_change(FORMAT_FILE)?, format!("{FORMAT_PREFIX}{VERSION}\n"));
            file.write_all_at(text.as_bytes(), 0)?;
            file.set_len(text.len() as u64)?;
            file.sync_all()
        };
        upgrade().with_context(|| format!("cannot write {:?}", self.path.join(FORMAT_FILE)))
    }

    pub fn format_file(&self) -> Option<File> {
        self.held.open(FORMAT_FILE).ok()
    }

    fn replace(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.held.replace(name, |out| out.write_all(content))
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entry = |(name, found): (OsString, Metadata)| {
            Some(Entry { bytes: found.len(), ..Entry::of_path(name.as_ref())? })
        };
        Ok(self.held.files()?.into_iter().filter_map(entry).collect())
    }

    pub fn write(&self, entry: &Entry, content: &[u8]) -> Result<()> {
        self.mark()
            .and_then(|()| self.replace(&entry.file_name(), content))
            // The new name, too, must outlast a power cut.
            .and_then(|()| self.held.as_file().sync_all())
            .with_context(|| format!("cannot write to the store {:?}", self.path))
    }

    pub fn open_entry(&self, entry: &Entry) -> io::Result<File> {
        self.held.open(entry.file_name())
    }

    /// Whether it is gone.
    pub fn remove(&self, entry: &Entry) -> bool {
        match self.held.remove(entry.file_name()) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                log::warn!("cannot remove {:?}: {error}", self.path.join(entry.file_name()));
                false
            }
            _ => true,
        }
    }

    pub fn bookmarks(&self) -> BTreeMap<String, Bookmark> {
        let bookmark = |(file, _): (OsString, Metadata)| {
            let name = file.to_str()?.strip_suffix(BOOKMARK_SUFFIX)?.to_owned();
            let read = || anyhow::Ok(serde_json::from_str(&note(self.held.open(&file)?)?)?);
            let warn = |error: &_| {
                let path = self.path.join(&file);
                log::warn!("cannot read {path:?}, so the store is sent anew: {error}");
            };
            Some((name, read().inspect_err(warn).ok()?))
        };
        self.held.files().into_iter().flatten().filter_map(bookmark).collect()
    }

    pub fn save_bookmark(&self, name: &str, bookmark: Bookmark) -> bool {
        let name = format!("{name}{BOOKMARK_SUFFIX}");
        let saved = self.replace(&name, serde_json::json!(bookmark).to_string().as_bytes());
        let saved = saved.and_then(|()| self.held.as_file().sync_all());
        if !self.bookmarks_fail.swap(saved.is_err(), Ordering::Relaxed)
            && let Err(error) = &saved
        {
            log::warn!("cannot write {name}, so a restart may send some profiles twice: {error}");
        }
        saved.is_ok()
    }
}
