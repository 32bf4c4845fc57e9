//! A scope and what to sample on go in. Stacks of addresses come out, each frame with its module.

pub mod kernel;
#[cfg(feature = "cli")]
pub mod probes;
pub mod process;
pub mod stacks;
