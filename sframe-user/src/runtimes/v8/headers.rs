//! Finds the compiled code that holds an address.
//!
//! A function's own pointer to its code is not to what runs after a replacement on the stack, or a
//! deoptimisation. So code is found by its header, whose first word is its map.

use sframe_common::script::v8::{TYPE_OFFSET, object};

use super::{
    heap::Heap,
    offsets::{CODE_START, WRAPPED},
};

const PAGE_BYTES: u64 = 4096;
/// No function's instructions are longer.
const MAX_CODE_BYTES: u64 = 2 << 20;
/// All of an isolate's code lies within so many bytes.
const CODE_RANGE_BYTES: u64 = 1 << 30;
/// Bounds the words that one search follows.
const MAX_CANDIDATES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Found {
    pub code: u64,
    /// That of its instructions, now.
    pub start: u64,
    pub offset: u64,
}

#[derive(Default)]
pub struct Headers {
    /// All isolates share it, and it never moves.
    map: Option<u64>,
}

impl Headers {
    pub fn find(&mut self, heap: &mut Heap, pc: u64) -> Option<Found> {
        let (mut end, mut candidates) = (pc & !7, 0..MAX_CANDIDATES);
        let (old, holder) = 'search: loop {
            let start = end.checked_sub(1)? & !(PAGE_BYTES - 1);
            (pc - start <= MAX_CODE_BYTES).then_some(())?;
            let bytes = heap.memory.bytes(start, end - start, PAGE_BYTES)?;
            for (index, word) in bytes.as_chunks().0.iter().enumerate().rev() {
                let (at, word) = (start + 8 * index as u64, u64::from_le_bytes(*word));
                let may_be_map = self.map.map_or(object(word).is_some(), |map| word == map);
                // A collection that has moved the code since has left its new address here.
                let may_have_moved = word % 8 == 0
                    && word.abs_diff(at) < CODE_RANGE_BYTES
                    && word > CODE_RANGE_BYTES;
                if may_be_map || may_have_moved {
                    candidates.next()?;
                    let holder = if may_be_map { at } else { word };
                    if heap.memory.word(holder).is_some_and(|map| self.is_map(heap, map)) {
                        break 'search (at, holder);
                    }
                }
            }
            end = start;
        };
        let (code, start) = match heap.types.code_header {
            Some(header) => (holder, holder.wrapping_add(header)),
            None => {
                let code = heap.field(holder, WRAPPED)?;
                (code, heap.memory.word(code.wrapping_add(CODE_START))?)
            }
        };
        Some(Found { code, start, offset: (pc - old).checked_sub(start.checked_sub(holder)?)? })
    }

    fn is_map(&mut self, heap: &mut Heap, word: u64) -> bool {
        if self.map.is_none()
            && let Some(map) = object(word)
            && heap.memory.number(map.wrapping_add(TYPE_OFFSET), 2) == Some(heap.types.instructions.into())
            // The map of all maps is its own.
            && heap.field(map, 0).is_some_and(|meta| heap.field(meta, 0) == Some(meta))
        {
            self.map = Some(word);
        }
        self.map == Some(word)
    }
}
