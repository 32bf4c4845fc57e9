//! What the kernel and userspace halves of `sframe` share: the unwind rule, the step function
//! that applies it, and the layouts of maps and records.
//!
//! This crate is an implementation detail of `sframe-user`, and has no stable interface.
//!
//! Most functions are `#[inline(always)]` because a BPF function can neither take more than five
//! arguments nor return a pair of registers.
#![no_std]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch))]

pub mod address;
pub mod arch;
pub mod config;
pub mod frame;
pub mod go;
pub mod lottery;
pub mod mappings;
mod opaque;
pub mod outline;
pub mod packed;
pub mod page;
pub mod probe;
pub mod record;
pub mod rule;
pub mod scratch;
pub mod script;
pub mod short;
pub mod step;
pub mod stop;
pub mod time;

pub use opaque::{NoResult, opaque};

/// For `sframe-user`'s build script, which compiles this crate for BPF too.
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
