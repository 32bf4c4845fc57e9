//! Reads a runtime's own frames. The kernel, userspace and the tests all run this code.
//!
//! An interpreter's are on the heap, and are read a bounded step at a time: it adds its reader to
//! the two `match`es here. A JIT compiler's are read frame by frame, along with the walk.

mod entry;
pub mod hotspot;
mod memory;
pub mod php;
pub mod python;
mod reading;
mod recall;
pub mod ruby;
mod thread_locals;
pub mod v8;
mod wanted;

pub use self::{
    entry::{Entry, MAX_ENTRIES, Section, mix},
    memory::{Block, Memory, Span},
    reading::{Description, Memo, Outcome, Reading, Subject, reader},
    thread_locals::ThreadLocals,
    wanted::{EXCERPT_BYTES, MAX_SPANS, MAX_TEXT_BYTES},
};
use crate::stop::{Stop, WalkState};

/// Bounds the time of one reading, whatever the memory holds.
pub const MAX_STEPS: u32 = 32_768;

#[inline(always)]
pub fn step(reading: &mut Reading, memory: &mut impl Memory) -> Outcome {
    match reading.subject.description.reader {
        reader::PYTHON => python::step(reading, memory),
        reader::RUBY => ruby::step(reading, memory),
        reader::PHP => php::step(reading, memory),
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

/// One of the spans from which a frame's function is named, if it can be found. They are asked
/// for in order, right after the step that found the frame. An empty one ends the list.
#[inline(always)]
pub fn span(
    reading: &mut Reading,
    memory: &mut impl Memory,
    identity: u64,
    index: u64,
) -> Option<Span> {
    match reading.subject.description.reader {
        reader::PYTHON => python::span(reading, memory, identity, index),
        reader::RUBY => ruby::span(reading, memory, identity, index),
        reader::PHP => php::span(reading, memory, identity, index),
        _ => None,
    }
}
