//! Opening files that anybody may have put there, and naming those that are open.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd as _},
        unix::fs::OpenOptionsExt as _,
    },
    path::Path,
};

/// Opens a file for reading. A FIFO does not wait for a writer, nor a file for a lease's holder.
pub fn open_at_once(path: impl AsRef<Path>) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// A path that leads to `file` even once it is deleted, or its mount namespace is gone.
pub fn descriptor_path(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}
