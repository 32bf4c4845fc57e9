//! A file that stays readable for as long as it is needed, and tells if it has been rewritten.
//!
//! It is held by a mapping alone, since programs have more libraries than we may have descriptors.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd as _},
    sync::{Once, OnceLock},
};

use memmap2::{Mmap, MmapOptions};
use parking_lot::Mutex;
use rustix::{
    fs::{AtFlags, CWD, Statx, StatxFlags},
    process::{Resource, getrlimit},
};
use sframe_common::time::Time;
use xxhash_rust::xxh3::Xxh3;

use super::{descriptor_path, open_at_once, truncation::Guard};
use crate::sys::{clock, memory, patience::Subject};

/// A fingerprint takes in all of a file up to this size, and both ends of a larger one.
const WHOLE_BYTES: usize = 1 << 20;
const END_BYTES: usize = 32 << 10;
/// Descriptors that are left for sampling and for writing the profile.
const SPARE_DESCRIPTORS: u64 = 64;

pub struct Kept {
    _guard: Guard,
    map: Mmap,
    offset: u64,
    /// Leads to the file, even once it is deleted.
    path: String,
    /// Without `CAP_CHECKPOINT_RESTORE`, no path leads from a mapping to its file.
    _descriptor: Option<File>,
    subject: Subject,
    owner: u32,
    opened: Revision,
    fingerprint: u128,
    /// The latest revision under which the fingerprint was found the same.
    checked: Mutex<Revision>,
    found_changed_at: OnceLock<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Revision {
    size: u64,
    modified: (i64, u32),
    /// Unlike the other date, nobody can set it. But a new name or mode, or a deletion, moves it too.
    touched: (i64, u32),
}

/// What the kernel has cached, so that no server or daemon is waited for.
pub fn status(file: impl AsFd) -> io::Result<Statx> {
    status_at(file, "")
}

fn status_at(folder: impl AsFd, path: &str) -> io::Result<Statx> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    Ok(rustix::fs::statx(folder, path, flags, StatxFlags::BASIC_STATS)?)
}

impl Revision {
    fn of(found: &Statx) -> Self {
        let [modified, touched] =
            [found.stx_mtime, found.stx_ctime].map(|it| (it.tv_sec, it.tv_nsec));
        Self { size: found.stx_size, modified, touched }
    }
}

impl Kept {
    pub fn new(file: File) -> io::Result<Self> {
        Self::from_offset(file, 0)
    }

    /// For one that lies within another, from the start of a page on.
    pub fn from_offset(file: File, offset: u64) -> io::Result<Self> {
        // SAFETY: Others can write to the file, but its bytes are only ever bounds-checked input,
        // and pages that are cut off read as zeros.
        let map = unsafe { MmapOptions::new().offset(offset).map(&file) }?;
        let start = map.as_ptr().addr();
        let end = start + map.len().max(1).next_multiple_of(rustix::param::page_size());
        let guard = Guard::new(start..end);
        let by_mapping = format!("/proc/self/map_files/{start:x}-{end:x}");
        let (found, path, descriptor) = match status_at(CWD, &by_mapping) {
            Ok(found) => (found, by_mapping, None),
            Err(_) => (status(&file)?, descriptor_path(&file), Some(if_spare(file)?)),
        };
        let device = rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor);
        Ok(Self {
            _guard: guard,
            fingerprint: fingerprint(&map),
            map,
            offset,
            path,
            _descriptor: descriptor,
            subject: Subject::File { device, inode: found.stx_ino },
            owner: found.stx_uid,
            opened: Revision::of(&found),
            checked: Mutex::new(Revision::of(&found)),
            found_changed_at: OnceLock::new(),
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Where its bytes begin in what [`Self::open`] gives.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn open(&self) -> io::Result<File> {
        open_at_once(&self.path)
    }

    pub fn release_pages(&self) {
        memory::release_pages(&self.map);
    }

    /// Its device and inode, which no other file has while this is kept.
    pub fn subject(&self) -> Subject {
        self.subject
    }

    /// The same for files that have one owner and may be equal. Only their bytes can tell.
    pub fn likeness(&self) -> (u32, u128) {
        (self.owner, self.fingerprint)
    }

    /// Whether nothing at all has happened to the file. This never waits.
    pub fn is_untouched(&self) -> bool {
        self.untouched_status().is_some()
    }

    /// Its status, if that is so.
    pub fn untouched_status(&self) -> Option<Statx> {
        self.status().ok().filter(|found| Revision::of(found) == self.opened)
    }

    /// Whether it has the content that it had, whatever has happened to its names.
    pub fn is_unchanged(&self) -> bool {
        let is_the_same = |revision: Revision| {
            let is_checked = revision == *self.checked.lock();
            let holds = is_checked
                || Revision { touched: self.opened.touched, ..revision } == self.opened
                    && fingerprint(&self.map) == self.fingerprint;
            holds.then(|| *self.checked.lock() = revision).is_some()
        };
        if self.found_changed_at().is_none() && !self.revision().is_some_and(is_the_same) {
            self.found_changed_at.get_or_init(clock::now);
        }
        self.found_changed_at().is_none()
    }

    /// What `read` gives, provided that the file is unchanged both before and after.
    pub fn while_unchanged<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        self.is_unchanged().then(read).flatten().filter(|_| self.is_unchanged())
    }

    pub fn found_changed_at(&self) -> Option<Time> {
        self.found_changed_at.get().copied()
    }

    fn status(&self) -> io::Result<Statx> {
        status_at(CWD, &self.path)
    }

    fn revision(&self) -> Option<Revision> {
        self.status().ok().as_ref().map(Revision::of)
    }
}

fn fingerprint(bytes: &[u8]) -> u128 {
    let mut hash = Xxh3::with_seed(bytes.len() as u64);
    if bytes.len() <= WHOLE_BYTES {
        hash.update(bytes);
    } else {
        hash.update(&bytes[..END_BYTES]);
        hash.update(&bytes[bytes.len() - END_BYTES..]);
    }
    hash.digest128()
}

fn if_spare(file: File) -> io::Result<File> {
    static WARNING: Once = Once::new();
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // A new descriptor is the lowest that is free.
    if (file.as_raw_fd() as u64) < limit - SPARE_DESCRIPTORS.min(limit / 2) {
        return Ok(file);
    }
    WARNING.call_once(|| {
        log::warn!(
            "the limit of {limit} open files is reached, so some stacks are incomplete: \
             grant CAP_CHECKPOINT_RESTORE, which needs no descriptors, or raise `ulimit -n`"
        );
    });
    Err(io::Error::from_raw_os_error(libc::EMFILE))
}
