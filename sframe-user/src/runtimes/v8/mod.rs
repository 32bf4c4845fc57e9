//! V8: which build a file is, and the names and lines of its functions in every tier.

mod build;
mod code;
mod headers;
mod heap;
mod isolates;
mod offsets;
mod positions;
mod safepoints;
mod script;
mod translation;

pub use self::build::{LANGUAGE, recognise};
