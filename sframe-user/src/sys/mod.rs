//! The operating system, with no profiling in it: time, files, memory, users and HTTP.

pub mod clock;
pub mod duration;
pub mod error;
pub mod file;
pub mod http;
pub mod memory;
pub mod patience;
pub mod text;
pub mod user;
