//! What a runtime offers whose frames are on the native stack.

use anyhow::Result;
use sframe_common::{
    address::CodeAddress,
    script::{Description, Entry, Reading},
};

use super::Bytes;
use crate::tables::elf::Binary;

pub trait Jit: Send + Sync {
    /// For a process that has loaded the file with this bias. `None` until that has come far enough.
    fn attach(
        &self,
        binary: &Binary,
        bias: u64,
        memory: &mut dyn Bytes,
    ) -> Result<Option<Box<dyn Compiler>>>;
}

/// A runtime in one process.
pub trait Compiler: Send + Sync {
    /// Fills in the reader and its detail.
    fn describe(&self, description: &mut Description);

    /// The functions that a frame runs, innermost first. `None` unless `memory` has the very code
    /// that the entry's guard stands for, both before and after. `reading` has the description.
    fn places(
        &self,
        site: (CodeAddress, Entry),
        reading: &mut Reading,
        memory: &mut dyn Bytes,
    ) -> Option<Vec<Place>>;
}

/// All text in it is untrusted.
#[derive(Debug, PartialEq, Eq)]
pub struct Place {
    pub kind: PlaceKind,
    pub function: String,
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PlaceKind {
    Script,
    /// The function whose frame it is, though the code is not, or does not tell what it has inlined.
    Enclosing,
    /// Code that the runtime has generated for its own use.
    Stub,
    /// Stands for frames that are not on the stack.
    Gap,
}
