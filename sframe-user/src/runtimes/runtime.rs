//! What every runtime offers.

use std::ops::Range;

use sframe_common::{
    outline::Outline,
    script::{Description, Entry},
};

use super::{Bytes, Jit, Language};

pub struct Runtime {
    pub language: &'static Language,
    /// Such as "CPython 3.11.2".
    pub title: String,
    /// One of its native functions, in the file's own addresses. An interpreter's is the one that
    /// runs script frames, or as much of it as is known.
    pub landmark: Range<u64>,
    /// Or why its frames are not read.
    pub access: Result<Access, String>,
}

pub enum Access {
    /// Its frames are on the heap.
    Interpreter(Box<dyn Reader>),
    /// Its frames are on the native stack.
    Jit(Box<dyn Jit>),
}

pub trait Reader: Send + Sync {
    /// Fills in the reader and its detail, for a file that was loaded with this bias.
    fn describe(&self, bias: u64, description: &mut Description);

    fn anchoring(&self) -> Anchoring;

    /// How the code that it compiles scripts to uses the stack, where that is always alike.
    fn compiled_frames(&self) -> Option<CompiledFrames> {
        None
    }

    /// `None` unless `memory` has the very function that the entry's guard stands for.
    fn function(&self, bias: u64, called: Called, memory: &mut dyn Bytes) -> Option<Function>;
}

/// What tells which call of the interpreter runs a script frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchoring {
    /// Each run of frames ends with an address in that call's frame.
    ByAddress,
    /// Each run ends with an anchor that has none.
    ByCount,
    /// Each frame has a call of its own, and there are no anchors.
    EachFrame,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CompiledFrames {
    /// The runtime calls the code, which makes one frame for all that it runs.
    Called(Outline),
    /// The interpreter jumps to the code, which so has that one's frame.
    InInterpreter,
}

/// A frame's entry, and the [`Entry::owner`] before it or 0.
#[derive(Clone, Copy)]
pub struct Called {
    pub entry: Entry,
    pub owner: u64,
}

impl Runtime {
    /// Lacks the reader and its detail.
    pub fn blank_description(&self, table: u32, bias: u64) -> Description {
        let code = self.landmark.start.wrapping_add(bias);
        Description { table, code, ..bytemuck::Zeroable::zeroed() }
    }

    pub fn reader(&self) -> Option<&dyn Reader> {
        match &self.access {
            Ok(Access::Interpreter(reader)) => Some(&**reader),
            _ => None,
        }
    }

    pub fn jit(&self) -> Option<&dyn Jit> {
        match &self.access {
            Ok(Access::Jit(jit)) => Some(&**jit),
            _ => None,
        }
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
