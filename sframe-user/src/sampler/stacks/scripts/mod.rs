//! Names a sample's script frames, and puts them in their places among the native ones.

mod catalogue;
mod placement;
mod sources;
#[cfg(test)]
mod tests;
mod weaver;

pub use self::{catalogue::Catalogue, weaver::Weaver};
