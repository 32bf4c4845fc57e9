//! Follows processes' address spaces, and opens the files in them.

mod attached;
mod cgroups;
mod containers;
mod debug_files;
mod files;
pub mod generated;
mod inventory;
mod kernel_code;
mod locate;
mod machine;
mod module;
mod moved;
mod procfs;
mod rescue;
mod root;
mod space;
mod split;
mod tracker;

pub use attached::Attached;
pub use cgroups::{Cgroups, Placement};
pub use debug_files::{DebugFile, DebugFiles};
pub use files::Files;
pub use generated::Generated;
pub use inventory::Inventory;
pub use kernel_code::KernelCode;
pub use machine::ThisMachine;
pub use module::{Annex, Code, Image, Module};
pub use procfs::{
    enlist, is_running, mapped_files, other_processes, processes_called, processes_of_threads,
    threads,
};
#[cfg(test)]
pub use procfs::{executable_mappings, own_vdso};
pub use root::Root;
pub use space::{Mapping, Space};
pub use split::Split;
pub use tracker::Tracker;
