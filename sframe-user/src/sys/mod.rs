//! The operating system, with no profiling in it: time, files, memory, users and HTTP.

pub mod clock;
#[cfg(feature = "cli")]
pub mod duration;
pub mod error;
pub mod file;
pub mod foreign;
#[cfg(feature = "cli")]
pub mod http;
#[cfg(feature = "agent")]
pub mod identity;
pub mod memory;
pub mod patience;
pub mod text;
pub mod user;
