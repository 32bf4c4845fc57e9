//! What the targets in `fuzz/` run. Each panics where a promise that holds for any input is broken.

mod input;
mod naming;
mod profiles;
mod sampler;
mod tables;

#[cfg(test)]
pub(crate) use self::tables::EncodedPage;
pub use self::{
    naming::{demangle, names},
    profiles::profile,
    sampler::{events, perf_map},
    tables::{flatten, pclntab, sframe},
};
