//! Reads an interpreter's own frames, a bounded step at a time. The kernel, snapshots and the tests
//! all run this code. A runtime adds its reader here, to the two `match`es.

mod entry;
mod memory;
pub mod python;
mod reading;

pub use self::{
    entry::{Entry, MAX_ENTRIES, Section, mix},
    memory::{Block, Memory, Span},
    reading::{Description, Outcome, Reading, Subject},
};
use crate::stop::{Stop, WalkState};

/// The values of [`Description::reader`].
pub mod reader {
    pub const NONE: u32 = 0;
    pub const PYTHON: u32 = 1;
}

/// Bounds the time of one reading, whatever the memory holds.
pub const MAX_STEPS: u32 = 16_384;
/// A function is named from at most so many [`Span`]s.
pub const MAX_SPANS: u32 = 32;

#[inline(always)]
pub fn step(reading: &mut Reading, memory: &mut impl Memory) -> Outcome {
    match reading.subject.description.reader {
        reader::PYTHON => python::step(reading, memory),
        _ => Outcome::End(WalkState::COMPLETE),
    }
}

/// Takes all the steps. The kernel has a loop of its own, which also announces new functions.
pub fn read_all(
    reading: &mut Reading,
    memory: &mut impl Memory,
    entries: &mut [Entry; MAX_ENTRIES],
) -> Section {
    reading.begin(reading.hint);
    let end = (0..MAX_STEPS).find_map(|_| match step(reading, memory) {
        Outcome::Nothing => None,
        Outcome::Found(entry) => {
            reading.next_index().map(|index| entries[index] = entry).err().map(WalkState::stopped)
        }
        Outcome::End(status) => Some(status),
    });
    reading.section(end.unwrap_or(WalkState::stopped(Stop::BadScriptFrame)))
}

/// One of the spans from which a frame's function is named, if it can be found. An empty one ends
/// the list.
#[inline(always)]
pub fn span(
    reading: &mut Reading,
    memory: &mut impl Memory,
    identity: u64,
    index: u64,
) -> Option<Span> {
    match reading.subject.description.reader {
        reader::PYTHON => python::span(reading, memory, identity, index),
        _ => None,
    }
}
