//! One function's record, and the values that it gives to runs of its code.

use std::{iter, ops::Range};

use super::{
    Table,
    table::{string_at, u32_at},
};

// Offsets in a record.
const NAME: usize = 4;
const FRAME_SIZES: usize = 16;
const FILES: usize = 20;
const LINES: usize = 24;
const EXTRA_RUNS_COUNT: usize = 28;
const UNIT: usize = 32;

// Indices in the two lists that follow it.
const INLINED_CALL_RUNS: usize = 2;
const INLINED_CALL_DATA: usize = 3;

const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;
const ASSEMBLY: u8 = 4;

/// Far above what the compiler makes. They bound the work that a damaged table can cause.
const MAX_RUNS: usize = 1 << 18;
const MAX_INLINING_DEPTH: usize = 128;

pub struct Function<'a> {
    /// With the padding that follows.
    pub addresses: Range<u64>,
    table: Table<'a>,
    record: &'a [u8],
    id: u8,
    flags: u8,
    data_count: u8,
}

/// A function, and a place in its source. The path is empty, or the line 0, if unknown.
#[derive(Debug, PartialEq, Eq)]
pub struct Position<'a> {
    pub function: &'a [u8],
    pub path: &'a [u8],
    pub line: u32,
}

impl<'a> Table<'a> {
    pub fn function(&self, index: usize) -> Option<Function<'a>> {
        let record = self.records.get(u32_at(self.index.get(index)?, 4)? as usize..)?;
        Function::new(*self, record, self.start_of(index)..self.start_of(index + 1))
    }

    /// The function that has `address`, or the padding after it.
    pub fn function_at(&self, address: u64) -> Option<Function<'a>> {
        let after = self.index.partition_point(|entry| self.start_in(entry) <= address);
        self.function(after.checked_sub(1)?).filter(|it| it.addresses.contains(&address))
    }
}

impl<'a> Function<'a> {
    fn new(table: Table<'a>, record: &'a [u8], addresses: Range<u64>) -> Option<Self> {
        let &[id, flags, _, data_count] = record.get(..table.format.record_bytes)?.last_chunk()?;
        (!addresses.is_empty()).then_some(Self { addresses, table, record, id, flags, data_count })
    }

    pub fn name(&self) -> Option<&'a [u8]> {
        string_at(self.table.names, u32_at(self.record, NAME)?)
    }

    /// Whether the runtime gives it an id. The ids themselves change from release to release.
    pub fn is_special(&self) -> bool {
        self.id != 0
    }

    /// Go's own walks end here.
    pub fn is_top_frame(&self) -> bool {
        self.flags & TOP_FRAME != 0
    }

    /// It moves SP in ways that the frame sizes do not show.
    pub fn writes_sp(&self) -> bool {
        self.flags & WRITES_SP != 0
    }

    pub fn is_assembly(&self) -> bool {
        self.flags & ASSEMBLY != 0
    }

    /// How far SP is below its value at entry. Empty for C that Go's linker has taken in.
    pub fn frame_sizes(&self) -> impl Iterator<Item = (Range<u64>, i32)> + use<'a> {
        self.runs(FRAME_SIZES)
    }

    /// The functions at `address`, innermost first.
    pub fn positions(&self, mut address: u64) -> Option<Vec<Position<'a>>> {
        let mut positions = Vec::new();
        while let Some((function, call_site)) = self.inlined_call(address) {
            if positions.len() == MAX_INLINING_DEPTH {
                return None;
            }
            positions.push(self.position(function, address));
            address = call_site;
        }
        positions.push(self.position(self.name()?, address));
        Some(positions)
    }

    fn position(&self, function: &'a [u8], address: u64) -> Position<'a> {
        let path = self.value(FILES, address).and_then(|file| {
            let index = u32_at(self.record, UNIT)? as usize + file as usize;
            string_at(self.table.paths, u32_at(self.table.units, index * 4)?)
        });
        let line = self.value(LINES, address).unwrap_or(0);
        Position { function, path: path.unwrap_or_default(), line }
    }

    /// The innermost inlined function at `address`, and an address that stands for its call.
    fn inlined_call(&self, address: u64) -> Option<(&'a [u8], u64)> {
        let format = self.table.format;
        let runs_count = u32_at(self.record, EXTRA_RUNS_COUNT)? as usize;
        if runs_count <= INLINED_CALL_RUNS || usize::from(self.data_count) <= INLINED_CALL_DATA {
            return None;
        }
        let listed = |index: usize| format.record_bytes + index * 4;
        let index = self.value(listed(INLINED_CALL_RUNS), address)? as usize;
        let calls = u32_at(self.record, listed(runs_count + INLINED_CALL_DATA))? as usize;
        let name = calls + index * format.inlined_call_bytes + format.inlined_name;
        let field = |offset| u32_at(self.table.function_data, offset);
        let call_site = self.addresses.start.checked_add(field(name + 4)?.into())?;
        Some((string_at(self.table.names, field(name)?)?, call_site))
    }

    /// Negative values stand for none.
    fn value(&self, field: usize, address: u64) -> Option<u32> {
        self.runs(field).find(|(run, _)| run.contains(&address))?.1.try_into().ok()
    }

    /// Adjacent and none empty. Each is stored as a change of the value and a length.
    fn runs(&self, field: usize) -> impl Iterator<Item = (Range<u64>, i32)> + use<'a> {
        let offset = u32_at(self.record, field).filter(|offset| *offset != 0);
        let mut bytes = offset.and_then(|at| self.table.runs.get(at as usize..)).unwrap_or(&[]);
        let (mut rest, mut value, quantum) = (self.addresses.clone(), -1i32, self.table.quantum);
        let mut is_first = true;
        let runs = iter::from_fn(move || {
            let change = varint(&mut bytes).filter(|change| *change != 0 || is_first)?;
            is_first = false;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let length = u64::from(varint(&mut bytes)?) * u64::from(quantum);
            let run = rest.start..rest.start.saturating_add(length).min(rest.end);
            rest.start = run.end;
            (!run.is_empty()).then_some((run, value))
        });
        runs.take(MAX_RUNS).fuse()
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0;
    for shift in (0..32).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}
