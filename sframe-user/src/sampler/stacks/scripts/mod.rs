//! Names a sample's script frames, and puts them in their places among the native ones.

mod catalogue;
mod compiled;
mod late;
mod placement;
mod sources;
#[cfg(test)]
mod tests;
mod weaver;

pub use self::{catalogue::Catalogue, compiled::Compiled, weaver::Weaver};
