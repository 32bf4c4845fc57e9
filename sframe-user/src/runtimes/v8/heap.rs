//! Reads V8's objects. Addresses here are without their tag.

use foldhash::HashMap;
use sframe_common::script::v8::{self, TYPE_OFFSET};

use super::offsets::{ELEMENTS, LENGTH, Offsets, Types};
use crate::runtimes::Bytes;

/// Of a name or a path. Longer ones are cut.
const MAX_TEXT_LENGTH: u64 = 4096;
const MAX_TABLE_BYTES: u64 = 4 << 20;
/// A string that was put together from more is not read.
const MAX_PIECES: usize = 1 << 16;
const PIECE_LENGTH: u64 = 1 << 16;
/// The types of what scripts make are at least this.
const FIRST_SCRIPT_TYPE: u16 = 290;
const MAX_MAPS: usize = 512;

/// The bits of a string's type, and its fields.
mod string {
    pub const FIRST_OTHER_TYPE: u16 = 128;
    pub const FORM: u16 = 7;
    pub const FLAT: u16 = 0;
    pub const JOINED: u16 = 1;
    pub const EXTERNAL: u16 = 2;
    pub const SLICED: u16 = 3;
    pub const FORWARDED: u16 = 5;
    pub const NARROW: u16 = 8;
    /// An external one that does not keep the address of its characters.
    pub const UNCACHED: u16 = 16;

    pub const LENGTH: u64 = 12;
    pub const FIRST: u64 = 16;
    pub const SECOND: u64 = 24;
}

pub struct Heap<'a> {
    pub memory: &'a mut dyn Bytes,
    pub offsets: &'a Offsets,
    pub types: &'a Types,
    /// By map, for V8's own objects. Their maps never move.
    pub kinds: &'a mut HashMap<u64, u16>,
    /// Set once a read has met an object that a collection is moving, or has just moved.
    pub is_disturbed: bool,
}

impl Heap<'_> {
    /// The object that a field points at, strongly or weakly.
    pub fn field(&mut self, owner: u64, offset: u64) -> Option<u64> {
        v8::object(self.memory.word(owner.wrapping_add(offset))? & !2)
    }

    pub fn integer(&mut self, owner: u64, offset: u64) -> Option<i32> {
        Some((self.memory.word(owner.wrapping_add(offset))? >> 32) as i32)
    }

    pub fn kind(&mut self, object: u64) -> Option<u16> {
        let first = self.memory.word(object)?;
        // What has moved has its new address, with no tag, in the place of its map.
        self.is_disturbed |= v8::object(first.wrapping_add(1)).is_some();
        let map = v8::object(first)?;
        if let Some(kind) = self.kinds.get(&map) {
            return Some(*kind);
        }
        let kind = self.memory.number(map.wrapping_add(TYPE_OFFSET), 2)? as u16;
        self.kinds.extend(
            (kind < FIRST_SCRIPT_TYPE && self.kinds.len() < MAX_MAPS).then_some((map, kind)),
        );
        Some(kind)
    }

    pub fn is(&mut self, object: u64, kind: u16) -> bool {
        self.kind(object) == Some(kind)
    }

    pub fn element(&mut self, array: u64, index: u64) -> Option<u64> {
        (index < u64::try_from(self.integer(array, LENGTH)?).ok()?).then_some(())?;
        self.field(array, ELEMENTS + 8 * index)
    }

    /// The content of an array of bytes, or of bytecode, which begins at `start`.
    pub fn content(&mut self, array: u64, start: u64) -> Option<Vec<u8>> {
        let length = u64::try_from(self.integer(array, LENGTH)?).ok()?;
        self.memory.bytes(array.wrapping_add(start), length, MAX_TABLE_BYTES)
    }

    /// That of the array of bytes that a field points at, if it does.
    pub fn table(&mut self, owner: u64, offset: u64) -> Option<Vec<u8>> {
        let array = self.field(owner, offset)?;
        self.types.byte_arrays.contains(&Some(self.kind(array)?)).then_some(())?;
        self.content(array, ELEMENTS)
    }

    /// `None` unless it is a string.
    pub fn length(&mut self, string: u64) -> Option<u64> {
        (self.kind(string)? < string::FIRST_OTHER_TYPE).then_some(())?;
        self.memory.number(string.wrapping_add(string::LENGTH), 4)
    }

    /// That of the string that a field points at, if it does.
    pub fn text(&mut self, owner: u64, offset: u64) -> Option<String> {
        let (string, mut units) = (self.field(owner, offset)?, Vec::new());
        let length = self.length(string).map(|it| it.min(MAX_TEXT_LENGTH));
        let read = length.and_then(|it| self.each_unit(string, it, |unit| units.push(unit)));
        self.is_disturbed |= self.field(owner, offset) != Some(string);
        read.map(|()| String::from_utf16_lossy(&units))
    }

    /// Visits the first `length` UTF-16 units of a string.
    pub fn each_unit(
        &mut self,
        string: u64,
        length: u64,
        mut visit: impl FnMut(u16),
    ) -> Option<()> {
        let mut pending = vec![(string, 0, length)];
        for _ in 0..MAX_PIECES {
            let Some((string, start, end)) = pending.pop() else { return Some(()) };
            if start >= end {
                continue;
            }
            let kind = self.kind(string).filter(|it| *it < string::FIRST_OTHER_TYPE)?;
            let units = match kind & string::FORM {
                string::FLAT => string.wrapping_add(string::FIRST),
                string::EXTERNAL if kind & string::UNCACHED == 0 => {
                    self.memory.word(string.wrapping_add(string::SECOND))?
                }
                string::JOINED => {
                    let (first, second) =
                        (self.field(string, string::FIRST)?, self.field(string, string::SECOND)?);
                    let middle = self.length(first)?;
                    pending.push((
                        second,
                        start.saturating_sub(middle),
                        end.saturating_sub(middle),
                    ));
                    pending.push((first, start, end.min(middle)));
                    continue;
                }
                form @ (string::SLICED | string::FORWARDED) => {
                    let skipped = if form == string::SLICED {
                        self.integer(string, string::SECOND)?
                    } else {
                        0
                    };
                    let skipped = u64::try_from(skipped).ok()?;
                    pending.push((
                        self.field(string, string::FIRST)?,
                        start + skipped,
                        end + skipped,
                    ));
                    continue;
                }
                _ => return None,
            };
            let (width, taken) =
                (if kind & string::NARROW == 0 { 2 } else { 1 }, PIECE_LENGTH.min(end - start));
            let bytes =
                self.memory.bytes(units.wrapping_add(width * start), width * taken, u64::MAX)?;
            match width {
                1 => bytes.iter().for_each(|byte| visit((*byte).into())),
                _ => bytes.as_chunks().0.iter().for_each(|pair| visit(u16::from_le_bytes(*pair))),
            }
            pending.push((string, start + taken, end));
        }
        None
    }
}
