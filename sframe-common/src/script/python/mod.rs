//! CPython's frames.

mod chain;
mod layout;
mod objects;

pub(super) use self::{chain::step, objects::span};
pub use self::{
    layout::{Global, Layout},
    objects::{Part, extent, guard},
};
