//! PHP's frames.

mod chain;
pub mod objects;

pub use self::objects::Layout;
pub(super) use self::{chain::step, objects::span};
