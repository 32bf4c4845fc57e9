//! Opens what may be a FIFO or a device, and names what is open.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd as _},
        unix::fs::OpenOptionsExt as _,
    },
    path::Path,
};

use rustix::fs::OFlags;

/// A handle that reads nothing, so a FIFO or a device in a file's place cannot block or act.
pub const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The kernel's own limit for one path.
pub const MAX_LINKS: usize = 40;

/// Opens a file for reading. A FIFO does not wait for a writer, nor a file for a lease's holder.
pub fn open_at_once(path: impl AsRef<Path>) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// A path that leads to `file` even once it is deleted, or its mount namespace is gone.
pub fn descriptor_path(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}
