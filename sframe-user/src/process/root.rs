//! Opens files under a root that a hostile process may control.

use std::{fs::File, os::fd::OwnedFd, path::Path};

use rustix::fs::{AtFlags, FsWord, Mode, OFlags, ResolveFlags, StatxFlags};

use crate::file::{descriptor_path, open_at_once};

/// A handle that reads nothing, so a FIFO or a device in a file's place cannot block or act.
pub const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// proc, sysfs, debugfs and tracefs. Their files pass for regular, but a read can block or act.
const KERNEL_FILE_SYSTEMS: [FsWord; 4] = [0x9fa0, 0x6265_6572, 0x6462_6720, 0x7472_6163];

/// A folder that no path or symbolic link leads out of. It keeps its file system in use.
pub struct Root(OwnedFd);

impl Root {
    pub fn of_thread(tid: u32) -> Option<Self> {
        Self::at(format!("/proc/{tid}/root"))
    }

    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        rustix::fs::open(path.as_ref(), HANDLE, Mode::empty()).ok().map(Self)
    }

    pub fn handle(&self, path: &Path) -> Option<File> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let open = || rustix::fs::openat2(&self.0, path, HANDLE, Mode::empty(), confined);
        // A rename or a mount anywhere on the machine makes the kernel give up on `..`.
        let settled =
            (0..8).map(|_| open()).find(|it| !matches!(it, Err(rustix::io::Errno::AGAIN)));
        settled?.ok().map(File::from)
    }

    /// A symbolic link gives a handle of the link itself.
    pub fn handle_of_entry(&self, name: &str) -> Option<File> {
        rustix::fs::openat(&self.0, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())
            .ok()
            .map(File::from)
    }

    /// Opens a regular file for reading.
    pub fn open(&self, path: &Path) -> Option<File> {
        open_regular(&self.handle(path)?)
    }

    pub fn narrowed_to(&self, folder: &Path) -> Option<Self> {
        self.handle(folder).map(|handle| Self(handle.into()))
    }

    /// Equal for roots that show the same files.
    pub fn identity(&self) -> Option<(u64, u64)> {
        let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
        let found = rustix::fs::statx(&self.0, "", AtFlags::EMPTY_PATH, wanted).ok()?;
        Some((found.stx_mnt_id, found.stx_ino))
    }
}

/// Opens the file behind a [`HANDLE`] for reading, if it is an ordinary one.
pub fn open_regular(handle: &File) -> Option<File> {
    if !handle.metadata().ok()?.is_file()
        || KERNEL_FILE_SYSTEMS.contains(&rustix::fs::fstatfs(handle).ok()?.f_type)
    {
        return None;
    }
    open_at_once(descriptor_path(handle)).ok()
}
