//! What every runtime offers.

use std::ops::Range;

use sframe_common::script::{Description, Entry, Memory};

use super::Language;

pub struct Runtime {
    pub language: &'static Language,
    /// Such as "CPython 3.11.2".
    pub title: String,
    /// The native function that runs script frames, in the file's own addresses.
    pub interpreter: Range<u64>,
    /// Or why its frames are not read.
    pub reader: Result<Box<dyn Reader>, String>,
}

pub trait Reader: Send + Sync {
    /// Fills in the reader and its detail, for a file that was loaded with this bias.
    fn describe(&self, bias: u64, description: &mut Description);

    /// Whether each script frame has a native frame of its own, and there are no anchors.
    fn pairs_frames(&self) -> bool;

    /// `None` unless `memory` has the very function that the entry's guard stands for.
    fn function(&self, bias: u64, entry: Entry, memory: &mut dyn Bytes) -> Option<Function>;
}

impl Runtime {
    pub fn describe(&self, table: u32, bias: u64) -> Option<Description> {
        let code = self.interpreter.start.wrapping_add(bias);
        let mut description = Description { table, code, ..bytemuck::Zeroable::zeroed() };
        self.reader.as_ref().ok()?.describe(bias, &mut description);
        Some(description)
    }
}

/// A process's memory, or copies of parts of it.
pub trait Bytes {
    /// Says how much of `into` it has filled.
    fn read(&mut self, address: u64, into: &mut [u8]) -> usize;
}

/// A copy ends with its object, and readers fetch ahead. So what is missing reads as zeros.
impl Memory for &mut dyn Bytes {
    fn copy<const N: usize>(&mut self, address: u64, bytes: u64, into: &mut [u64; N]) -> bool {
        into.fill(0);
        let into: &mut [u8] = bytemuck::cast_slice_mut(into);
        self.read(address, &mut into[..(bytes as usize).min(8 * N)]) > 0
    }
}

/// All text in it is untrusted.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    pub file: String,
    /// From each position on, the line or 0. Ascending.
    pub lines: Box<[(i32, u32)]>,
    /// False if other memory might tell more.
    pub is_whole: bool,
}

impl Function {
    pub fn line(&self, position: i32) -> u32 {
        let after = self.lines.partition_point(|(start, _)| *start <= position);
        self.lines[..after].last().map_or(0, |(_, line)| *line)
    }
}
