//! PHP: which build a file is, and the names of its functions.

mod build;
mod function;

pub use self::build::{LANGUAGE, recognise};
