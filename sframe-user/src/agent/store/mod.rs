//! The agent's profiles: in a folder, where old ones are rolled up, or the last few in memory.

mod entry;
mod folder;
mod hold;
mod index;
mod own;
mod reading;
mod roller;
#[cfg(test)]
mod tests;
mod time;
mod visit;
mod window;

pub use self::{
    entry::{Bookmark, Entry},
    folder::{check_format, is_store},
    own::{OwnFiles, Retention, Store},
    reading::{Reading, all_time},
    roller::Roller,
    time::{describe_range, parse_end, parse_time},
    visit::Visit,
};

/// The store of the time off the CPU has this name, in that of CPU time.
pub const OFF_CPU_FOLDER: &str = "off-cpu";
