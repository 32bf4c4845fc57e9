//! HotSpot: where a JVM keeps its code and methods, by its own account, and their names and lines.

mod build;
mod jvm;
mod layout;
mod method;
mod stream;
mod structures;

pub use self::build::{LANGUAGE, recognise};
