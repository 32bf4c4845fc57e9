//! Tests that drive the `sframe` binary as root, on real programs. Run them with
//! `cargo xtask test`.
//!
//! `xtask/src/suites.rs` says which run where. Those that run in guests have only the test programs
//! and what busybox offers.

mod support;

mod bad_input;
mod chains;
mod containers;
mod crashes;
mod damage;
mod depth;
mod doctor;
mod endings;
mod family;
mod fibers;
mod fields;
mod foreign_probes;
mod frames;
mod go;
mod go_labels;
mod guest;
mod host;
mod inspect;
mod java;
mod javascript;
mod jit;
mod kernel;
mod latency;
mod leaks;
mod names;
mod no_tables;
mod overload;
mod php;
mod places;
mod processes;
mod python;
mod ruby;
mod scopes;
mod sframe_versions;
mod tracing;
mod waits;
