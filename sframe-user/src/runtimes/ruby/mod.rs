//! CRuby: which build a file is, and the names and lines of its functions.

mod build;
mod function;
mod lines;

pub use self::build::{LANGUAGE, recognise};
