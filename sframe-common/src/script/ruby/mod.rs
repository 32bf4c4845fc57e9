//! CRuby's frames.

mod chain;
mod layout;
pub mod objects;

pub(super) use self::chain::{span, step};
pub use self::layout::Layout;
