//! The library's failures.

use std::{fmt, io};

use crate::sys::error;

/// A failure. Its message names the cause and, where there is one, the cure.
pub struct Error {
    kind: ErrorKind,
    cause: anyhow::Error,
}

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller lacks a capability, or the rights to a file.
    PermissionDenied,
    /// There is no such file, folder, process or cgroup.
    NotFound,
    /// A rate is out of range, or a path names the wrong sort of thing.
    InvalidInput,
    /// A file is not 64-bit ELF, or is damaged.
    InvalidData,
    /// The kernel lacks a feature, or is of a version that may deadlock.
    Unsupported,
    /// Anything else, such as a full disk. Some of these may get kinds of their own.
    Other,
}

impl Error {
    /// For deciding what to do. Messages may change.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// It is of the kind `otherwise`, unless a cause has a kind.
    pub(super) fn new(cause: anyhow::Error, otherwise: ErrorKind) -> Self {
        use io::ErrorKind as Io;
        let kind = match error::kind(&cause) {
            None => otherwise,
            Some(Io::PermissionDenied | Io::ReadOnlyFilesystem) => ErrorKind::PermissionDenied,
            Some(Io::NotFound) => ErrorKind::NotFound,
            Some(Io::InvalidInput | Io::IsADirectory | Io::NotADirectory) => {
                ErrorKind::InvalidInput
            }
            Some(Io::Unsupported) => ErrorKind::Unsupported,
            Some(_) => ErrorKind::Other,
        };
        Self { kind, cause }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:#}", self.cause)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}
