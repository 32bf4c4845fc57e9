//! Profiles as files.

mod destination;
#[cfg(feature = "cli")]
pub mod difference;
pub mod drawn;
mod folded;
#[cfg(feature = "cli")]
mod format;
#[cfg(feature = "cli")]
mod frames;
#[cfg(feature = "cli")]
pub mod heaviest;
#[cfg(feature = "cli")]
pub mod histogram;
#[cfg(feature = "cli")]
pub mod html;
pub mod pprof;
#[cfg(feature = "cli")]
mod stacks;
#[cfg(feature = "cli")]
mod svg;
#[cfg(feature = "cli")]
pub mod table;
#[cfg(test)]
mod tests;
#[cfg(feature = "cli")]
mod timeline;

pub use self::destination::Destination;
#[cfg(feature = "cli")]
pub use self::{
    format::{Format, encode, write, write_in_turn},
    stacks::StackPrinter,
};
