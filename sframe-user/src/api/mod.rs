//! The library's public face. Its types are its own, so that the stages behind it can change.

#[cfg(feature = "bench")]
pub mod bench;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod profile;
mod profiler;
mod table;
#[cfg(test)]
mod tests;

pub use self::error::{Error, ErrorKind};
pub use self::{
    profile::{Frame, Profile, Stack},
    profiler::{Frames, Profiler, Scope},
    table::{Function, Row, read_sframe},
};
pub use crate::tables::sframe::{Base, Recovery, Rules};
