//! The library's public face. Its types are its own, so that the stages behind it can change.

#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod profile;
mod profiler;
mod table;

use std::fmt;

pub use self::{
    profile::{Frame, Profile, Stack},
    profiler::{Profiler, Scope},
    table::{Function, Row, read_sframe},
};
pub use crate::tables::sframe::{Base, Recovery, Rules};

/// A failure. Its message names the cause and, where there is one, the cure.
pub struct Error(anyhow::Error);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}
