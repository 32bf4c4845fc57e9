//! Whole stacks from programs without frame pointers, walked in the Linux kernel.
//!
//! This is the library behind the `sframe` command. It [reads SFrame tables](read_sframe), and
//! [samples](Profiler) processes into [profiles](Profile) that it can write as pprof.
//!
//! With `default-features = false`, the command and its dependencies are left out.
//!
//! So that a file which is truncated while it is being read cannot end the process, the library
//! installs a handler for SIGBUS, which passes on all faults but those in the library's own
//! mappings. A [`Profiler`] starts threads of its own.
//!
//! # Reading an SFrame table
//!
//! ```no_run
#![doc = include_str!("../examples/print_sframe.rs")]
//! ```
//!
//! # Profiling a command
//!
//! This needs root, or `CAP_BPF` and `CAP_PERFMON`.
//!
//! ```no_run
#![doc = include_str!("../examples/profile_command.rs")]
//! ```

#![warn(missing_docs)]
#![cfg_attr(
    not(feature = "agent"),
    allow(dead_code, unused_imports, reason = "the stages offer what the whole command needs")
)]

// The groups are the stages of the flow, in order. None imports a later one.

mod sys;

mod tables;

mod runtimes;

mod sampler;

mod names;

mod profile;

#[cfg(feature = "cli")]
mod agent;

#[cfg(feature = "cli")]
mod cli;

mod api;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub use api::fuzzing;

#[cfg(feature = "bench")]
#[doc(hidden)]
pub use api::bench;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;

pub use api::{
    Base, Error, ErrorKind, Frame, Frames, Function, Profile, Profiler, Recovery, Row, Rules,
    Scope, Stack, read_sframe,
};
