//! Whole stacks from programs without frame pointers, walked in the Linux kernel.
//!
//! This is the library behind the `sframe` command. It [reads SFrame tables](read_sframe), and
//! [samples](Profiler) processes into [profiles](Profile) that it can write as pprof.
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
#![cfg_attr(fuzzing, allow(unused, reason = "without `main`, only the parsers are compiled"))]

// The modules are the stages of the flow, group by group. None imports a later one.

// What every stage shares.
mod clock;
mod duration;
mod http;
mod memory;
mod patience;
mod user;

mod file;

// From a file to rows.
mod elf;
mod pclntab;
mod sframe;

mod rows;

// From the kernel to stacks.
mod kernel;

mod process;

mod stacks;

// From stacks to files.
mod names;

mod profile;

mod output;

// From files, or a running profiler, to what a person reads.
mod input;
mod top;

// From a profiler that never stops to those who keep its profiles.
mod kubernetes;
mod store;

mod agent;
mod push;

mod serve;

// From a probe's spelling to its places.
mod probes;

// From a file to a report on its tables.
mod inspect;

// From a machine to a report on what it allows.
mod doctor;

// What ties them together.
mod api;
mod commands;

mod cli;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;

#[cfg(not(fuzzing))]
#[doc(hidden)]
pub use cli::main;

#[cfg(not(fuzzing))]
pub use api::{
    Base, Error, Frame, Function, Profile, Profiler, Recovery, Row, Rules, Scope, Stack,
    read_sframe,
};
