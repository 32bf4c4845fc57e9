//! Where we write for a user.
//!
//! A path is followed once, a name at a time, and the folder at its end is held. So nothing that is
//! swapped later can redirect a write. Root follows another user's link only to where that user
//! could write.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    io::{self, BufWriter, ErrorKind, Write},
    os::unix::{
        ffi::{OsStrExt as _, OsStringExt as _},
        fs::{FileTypeExt as _, MetadataExt as _},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Access, AtFlags, CWD, Dir, Mode, OFlags, PROC_SUPER_MAGIC, accessat, openat},
    io::Errno,
    process::geteuid,
};

use super::{HANDLE, MAX_LINKS, descriptor_path};
use crate::sys::user::{self, Invoker, with_own_rights};

/// A file's name starts with this while it is being written.
pub const TEMPORARY_PREFIX: &str = ".sframe-";

/// Nothing that is done in it follows a link.
#[derive(Debug)]
pub struct Folder(File);

/// A name in a folder.
#[derive(Debug)]
pub struct Resolved {
    pub folder: Folder,
    pub name: OsString,
    /// A handle of what has the name. Only in `/proc` is that reached through a link.
    pub found: Option<File>,
    link_owners: Vec<u32>,
}

/// What is done about a folder on the way that does not exist.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Missing {
    Fail,
    Make { is_the_invokers: bool },
}

impl Resolved {
    /// Where the links in `path` end. Call [`Self::check_links`] before writing there.
    pub fn find(path: &Path) -> io::Result<Self> {
        with_own_rights(|| Self::walk(path, Missing::Fail))
    }

    fn walk(path: &Path, missing: Missing) -> io::Result<Self> {
        let names = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
        let start = if path.is_absolute() { "/" } else { "." };
        let folder = Folder(openat(CWD, start, HANDLE, Mode::empty())?.into());
        let mut place = Self { folder, name: ".".into(), found: None, link_owners: Vec::new() };
        let (mut ahead, mut links) = (names(path), 0);
        while let Some(name) = ahead.pop() {
            if let Some(folder) = place.found.take() {
                place.folder = Folder(folder);
            }
            place.name = name;
            let entry = match (place.folder.handle(&place.name), missing) {
                (Err(Errno::NOENT), Missing::Fail) if ahead.is_empty() => break,
                (Err(Errno::NOENT), Missing::Make { is_the_invokers }) => {
                    place.check_links(true)?;
                    place.folder.make_folder(&place.name, is_the_invokers)?
                }
                (entry, _) => entry?,
            };
            let found = entry.metadata()?;
            if !found.is_symlink() {
                place.found = Some(entry);
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            // Whoever owns a folder can move any link into it.
            place.link_owners.extend(
                [found.uid(), place.folder.0.metadata()?.uid()].into_iter().find(|uid| *uid != 0),
            );
            if place.folder.is_in_proc() {
                // These stand for open files rather than paths.
                place.found =
                    Some(openat(&place.folder.0, &place.name, HANDLE, Mode::empty())?.into());
            } else {
                let target = rustix::fs::readlinkat(&entry, "", Vec::new())?;
                ahead.extend(names(&PathBuf::from(OsString::from_vec(target.into_bytes()))));
            }
        }
        Ok(place)
    }

    /// Fails if we are root, and someone whose link has led here could not write what was found
    /// or, if `needs_folder`, the folder.
    pub fn check_links(&self, needs_folder: bool) -> io::Result<()> {
        let folder = needs_folder.then_some(&self.folder.0);
        for &owner in self.link_owners.iter().filter(|_| geteuid().is_root()) {
            let may_write = |file| {
                Ok(accessat(CWD, descriptor_path(file), Access::WRITE_OK, AtFlags::EACCESS)?)
            };
            let check = || folder.into_iter().chain(&self.found).try_for_each(may_write);
            user::acting_as(owner, check).map_err(|_| {
                io::Error::other(format!(
                    "a symbolic link of user {owner} leads to a place that this user may not write"
                ))
            })?;
        }
        Ok(())
    }

    /// Whether a stranger has put a FIFO in a folder that all share, to read what we write.
    pub fn is_planted(&self, found: &Metadata) -> bool {
        const STICKY_AND_OPEN: u32 = 0o1002;
        let is_known = [Some(0), Some(geteuid().as_raw()), Invoker::of_sudo().map(Invoker::uid)];
        found.file_type().is_fifo()
            && !is_known.contains(&Some(found.uid()))
            && self
                .folder
                .0
                .metadata()
                .is_ok_and(|it| it.mode() & STICKY_AND_OPEN == STICKY_AND_OPEN)
    }

    pub fn check_writable(&self) -> io::Result<()> {
        with_own_rights(|| {
            Ok(accessat(&self.folder.0, &self.name, Access::WRITE_OK, AtFlags::EACCESS)?)
        })
    }
}

impl Folder {
    /// Makes the folders that are missing, with mode 750. Under sudo they are the user's if the user
    /// could have made them, or if `is_the_invokers`.
    pub fn reach(path: &Path, is_the_invokers: bool) -> io::Result<Self> {
        let place = with_own_rights(|| Resolved::walk(path, Missing::Make { is_the_invokers }))?;
        place.check_links(false)?;
        let found = Self(place.found.ok_or(Errno::NOENT)?);
        Ok(Self(found.open_with(
            ".".as_ref(),
            OFlags::RDONLY | OFlags::DIRECTORY,
            Mode::empty(),
        )?))
    }

    /// For one from [`Self::reach`], this can be locked and synced.
    pub fn as_file(&self) -> &File {
        &self.0
    }

    fn handle(&self, name: &OsStr) -> Result<File, Errno> {
        let open = |flags| openat(&self.0, name, HANDLE | OFlags::NOFOLLOW | flags, Mode::empty());
        // Only asking for a folder mounts one that is mounted on demand.
        match open(OFlags::DIRECTORY) {
            Err(Errno::NOTDIR) => open(OFlags::empty()),
            opened => opened,
        }
        .map(File::from)
    }

    fn make_folder(&self, name: &OsStr, is_the_invokers: bool) -> io::Result<File> {
        let make = || match rustix::fs::mkdirat(&self.0, name, Mode::from(0o750)) {
            Err(Errno::EXIST) => Ok(false),
            made => Ok(made.map(|()| true)?),
        };
        if Invoker::of_sudo().is_none_or(|invoker| user::acting_as(invoker.uid(), make).is_err()) {
            let (is_new, parent) = (make()?, self.0.metadata()?);
            // Where others can write, they could swap it for a folder that must stay root's.
            if is_new && is_the_invokers && parent.uid() == 0 && parent.mode() & 0o022 == 0 {
                user::hand_over(&self.open_with(name, OFlags::DIRECTORY, Mode::empty())?);
            }
        }
        Ok(self.handle(name)?)
    }

    pub fn is_in_proc(&self) -> bool {
        rustix::fs::fstatfs(&self.0).is_ok_and(|filesystem| filesystem.f_type == PROC_SUPER_MAGIC)
    }

    pub fn is_at(&self, path: impl AsRef<Path>) -> bool {
        let identity = |found: io::Result<Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        let there = identity(with_own_rights(|| path.as_ref().metadata()));
        there.is_some() && there == identity(self.0.metadata())
    }

    fn open_with(&self, name: &OsStr, flags: OFlags, mode: Mode) -> io::Result<File> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        with_own_rights(|| Ok(openat(&self.0, name, flags, mode)?.into()))
    }

    /// Opens a regular file for reading.
    pub fn open(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        let file = self.open_with(name.as_ref(), OFlags::RDONLY, Mode::empty())?;
        let is_regular = file.metadata()?.is_file();
        is_regular.then_some(file).ok_or_else(|| io::Error::other("it is not a regular file"))
    }

    /// Opens a regular file for writing, unless it has another name, which may be anyone's.
    pub fn open_to_change(&self, name: impl AsRef<OsStr>) -> io::Result<File> {
        let file = self.open_with(name.as_ref(), OFlags::WRONLY, Mode::empty())?;
        let found = file.metadata()?;
        (found.is_file() && found.nlink() == 1)
            .then_some(file)
            .ok_or_else(|| io::Error::other("it is not a regular file with one name"))
    }

    /// The regular files.
    pub fn files(&self) -> io::Result<Vec<(OsString, Metadata)>> {
        let entries = Dir::new(self.open_with(".".as_ref(), OFlags::DIRECTORY, Mode::empty())?)?;
        let file = |entry: rustix::fs::DirEntry| {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let found = self.open_with(name, HANDLE, Mode::empty()).ok()?.metadata().ok()?;
            found.is_file().then(|| (name.to_owned(), found))
        };
        Ok(entries.flatten().filter_map(file).collect())
    }

    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        with_own_rights(|| Ok(rustix::fs::unlinkat(&self.0, name.as_ref(), AtFlags::empty())?))
    }

    /// A file without a name, so not even SIGKILL leaves it behind.
    pub fn unnamed_file(&self) -> io::Result<File> {
        self.open_with(".".as_ref(), OFlags::TMPFILE | OFlags::RDWR, Mode::from(0o600))
    }

    pub fn check_writable(&self) -> io::Result<()> {
        match self.unnamed_file() {
            // Not every file system has such files.
            Err(error) if error.kind() == ErrorKind::Unsupported => self.remove(self.new_file()?.0),
            made => made.map(drop),
        }
    }

    fn new_file(&self) -> io::Result<(String, File)> {
        let name = format!("{TEMPORARY_PREFIX}{:016x}", fastrand::u64(..));
        // The umask applies, as for any new file.
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        self.open_with(name.as_ref(), flags, Mode::from(0o666)).map(|file| (name, file))
    }

    /// Writes a file whole or not at all. Under sudo it is the user's.
    pub fn replace<E: From<io::Error>>(
        &self,
        name: impl AsRef<OsStr>,
        write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
    ) -> Result<(), E> {
        let (temporary, file) = self.new_file()?;
        user::hand_over(&file);
        let mut out = BufWriter::with_capacity(64 << 10, &file);
        let written = write(&mut out).and_then(|()| {
            out.flush()?;
            // Otherwise a crash can leave the new name on an empty file.
            file.sync_data()?;
            let rename = || rustix::fs::renameat(&self.0, &temporary, &self.0, name.as_ref());
            Ok(with_own_rights(rename).map_err(io::Error::from)?)
        });
        written.inspect_err(|_| drop(self.remove(&temporary)))
    }
}
