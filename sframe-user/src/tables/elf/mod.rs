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
mod thread_locals;

pub use self::binary::{Binary, Extent, Relocations, entries};
pub use self::thread_locals::ThreadLocalPlace;
pub use compression::Packed;
pub use segments::Role;
