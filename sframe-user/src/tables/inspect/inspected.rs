//! A file under inspection.

use std::{collections::BTreeSet, ops::Range, os::unix::fs::FileExt as _, path::Path};

use anyhow::{Context as _, Result, ensure};
use foldhash::HashMap;
use sframe_common::page::PAGE_BYTES;

use crate::{
    sys::file::open_at_once,
    tables::{
        elf::Binary,
        rows::Tables,
        sframe::{self, Table},
        symbols::{FunctionNames, readable},
    },
};

/// The largest real programs have a few million.
const MAX_ROWS: u64 = 1 << 26;
/// A row has its start and its info byte at least.
const MIN_ROW_BYTES: u64 = 2;

pub struct Inspected {
    pub tables: Tables,
    pub names: FunctionNames,
    /// Those that hold code, ascending.
    sections: Vec<(Range<u64>, String)>,
    /// In an object every section starts at 0, so names go by section and offset.
    object_symbols: HashMap<(u16, u64), String>,
}

/// Whether a file that was found in a folder is worth a look: 64-bit ELF, or unreadable.
pub fn is_walkable_elf(path: &Path) -> bool {
    let mut start = [0; 5];
    open_at_once(path)
        .map_or(true, |file| file.read_exact_at(&mut start, 0).is_ok() && start == *b"\x7fELF\x02")
}

impl Inspected {
    pub fn open(path: &Path) -> Result<Self> {
        let binary = Binary::open(open_at_once(path)?)?;
        let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
        let mut sections: Vec<_> =
            binary.named_code_sections().map(|(code, name)| (code, text(name))).collect();
        sections.sort_by_key(|(code, _)| code.start);
        let object_symbols =
            binary.object_symbols().map(|(place, name)| (place, readable(name))).collect();
        Ok(Self {
            names: FunctionNames::default(),
            tables: Tables::new(binary),
            sections,
            object_symbols,
        })
    }

    pub fn binary(&self) -> &Binary {
        self.tables.binary()
    }

    /// The numbers of the pages whose code is in the file.
    pub fn code_pages(&self) -> BTreeSet<u32> {
        let binary = self.binary();
        let in_file = |start: u64| start.saturating_add(binary.bytes_at(start).len() as u64);
        let starts = binary.code_segments().into_iter().map(|code| code.addresses.start);
        starts
            .flat_map(|start| start / PAGE_BYTES..in_file(start).div_ceil(PAGE_BYTES))
            .filter_map(|page| page.try_into().ok())
            .collect()
    }

    pub fn name_at(&self, address: u64) -> Option<String> {
        self.names.at(self.binary(), address)
    }

    pub fn name_starting_at(&self, address: u64) -> Option<String> {
        self.names.starting_at(self.binary(), address)
    }

    /// A stub table has no symbol, and goes by its section.
    pub fn function_name(&self, table: &Table, index: u32) -> Option<String> {
        let binary = self.binary();
        if binary.is_relocatable() {
            return self.object_symbols.get(&table.function_in_section(index)?).cloned();
        }
        let start = table.function_start(index).ok()?;
        let stubs = || self.section_at(start).filter(|name| name.starts_with(".plt"));
        self.name_starting_at(start).or_else(|| self.name_at(start)).or_else(stubs)
    }

    pub fn section_at(&self, address: u64) -> Option<String> {
        let before =
            &self.sections[..self.sections.partition_point(|(code, _)| code.start <= address)];
        before.last().filter(|(code, _)| code.contains(&address)).map(|(_, name)| name.clone())
    }

    /// Every SFrame table, once each of its rows has been found readable.
    pub fn sframe_tables(&self) -> Result<Vec<Table<'_>>> {
        let mut rows = 0;
        let mut sound = Vec::new();
        for (extent, table) in sframe::tables(self.binary()) {
            let place =
                || format!("the SFrame table at file offset {} is damaged", extent.file_offset);
            let table = table.with_context(place)?;
            rows += u64::from(table.header.row_count.max(table.header.function_count));
            ensure!(
                rows <= MAX_ROWS,
                "it claims over {MAX_ROWS} SFrame rows or functions, which is the limit"
            );
            verify(&table).with_context(place)?;
            sound.push(table);
        }
        // Otherwise damage would pass for the absence of a table.
        if sound.is_empty() {
            self.binary().check_extents()?;
        }
        Ok(sound)
    }

    /// What was read counts only if this holds afterwards.
    pub fn ensure_unchanged(&self) -> Result<()> {
        ensure!(self.binary().file().is_unchanged(), "it changed while it was being read");
        Ok(())
    }
}

fn verify(table: &Table) -> Result<()> {
    let header = &table.header;
    // Functions that shared rows could make a small file take any time.
    let mut rows_left =
        u64::from(header.row_count).min(u64::from(header.row_area_bytes) / MIN_ROW_BYTES);
    for index in 0..header.function_count {
        let function = table.function(index).with_context(|| format!("function {index}"))?;
        rows_left = rows_left
            .checked_sub(function.row_count.into())
            .with_context(|| format!("function {index} claims more rows than the table has"))?;
        for row in function.rows() {
            row.and_then(|row| row.rules(header)).with_context(|| format!("function {index}"))?;
        }
    }
    Ok(())
}
