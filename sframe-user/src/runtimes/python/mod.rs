//! CPython: which build a file is, and the names and lines of its code objects.

mod build;
mod function;
mod lines;
mod offsets;
#[cfg(test)]
mod tests;

pub use self::build::{LANGUAGE, recognise};
