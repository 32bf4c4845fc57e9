//! ELF files, mapped into memory.

mod binary;
mod compression;
#[cfg(test)]
pub mod corpus;
mod dynamic;
mod listing;
mod segments;
#[cfg(test)]
mod tests;

pub use self::binary::{Binary, Extent, Relocations, entries};
pub use compression::Packed;
pub use segments::Role;
