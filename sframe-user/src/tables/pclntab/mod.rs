//! Reads the table that Go's runtime walks its own stacks by, and that `strip` therefore leaves.
//!
//! The formats are those of Go 1.18 and 1.20, for 64-bit little-endian machines. Nothing is
//! copied, and damage only makes answers `None`.

mod function;
mod locate;
mod table;
#[cfg(test)]
mod tests;

pub use self::table::Table;
pub use self::{function::Function, locate::Location};
