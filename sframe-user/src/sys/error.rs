//! Failures have the kinds of I/O errors, so that most get theirs from their cause.

use std::io::{self, ErrorKind};

/// The same message and causes, under this kind.
pub fn of_kind(kind: ErrorKind, error: anyhow::Error) -> anyhow::Error {
    io::Error::new(kind, error).into()
}

pub fn kind(error: &anyhow::Error) -> Option<ErrorKind> {
    error.chain().find_map(|cause| cause.downcast_ref().map(io::Error::kind))
}
