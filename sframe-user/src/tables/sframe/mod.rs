//! The SFrame reader: versions 1 to 3, zero-copy and bounds-checked.
//!
//! A [`Table`] has [`Function`]s (FDEs), which have [`Row`]s (FREs), whose data words decode to
//! [`Rules`]. All are given as the file has them, right or wrong. Trap numbers such as L2 refer to
//! `docs/sframe.md`.

mod error;
mod fields;
mod function;
mod header;
#[cfg(test)]
pub mod random;
#[cfg(test)]
mod round_trip;
mod rules;
mod table;
#[cfg(test)]
mod tests;
#[cfg(test)]
pub mod writer;

pub use error::Error;
pub use function::{Function, PcType, Row};
pub use header::Abi;
pub use header::Header;
pub use header::Version;
pub use rules::{Base, Recovery, Rules};
pub use table::Table;

use crate::tables::elf::{Binary, Extent};

/// Linkers write one or two, and each costs a search for its relocations.
const MAX_SECTIONS: usize = 256;

/// Every table of a file, with where it starts. A damaged table hides the rest of its section.
pub fn tables(binary: &Binary) -> Vec<(Extent, Result<Table<'_>, Error>)> {
    let mut tables = Vec::new();
    // Sections can overlap, so that only this keeps the work in proportion to the file.
    let mut unread = binary.bytes().len();
    for section in binary.sections(".sframe").into_iter().take(MAX_SECTIONS) {
        let mut rest = section.extent;
        let Some(left) = unread.checked_sub(binary.data(rest).len()) else { break };
        unread = left;
        let relocations = binary.relocations(&section);
        // Linkers that do not merge tables lay them end to end, with zeros between (L2).
        while let Some(zeros) = binary.data(rest).iter().position(|byte| *byte != 0) {
            rest = rest.skip(zeros as u64);
            let offset = rest.file_offset.0 - section.extent.file_offset.0;
            let table = Table::parse(binary.data(rest), rest.address)
                .map(|table| table.relocated(relocations, offset));
            tables.push((rest, table));
            let Ok(table) = table else { break };
            rest = rest.skip(table.header.table_bytes());
        }
    }
    // The segment has one table, then leftovers (L1), or only zeros (L5).
    if tables.iter().all(|(_, table)| table.is_err())
        && let Some(segment) = binary.segment(object::elf::PT_GNU_SFRAME)
        && binary.data(segment).first().is_some_and(|byte| *byte != 0)
    {
        tables = vec![(segment, Table::parse(binary.data(segment), segment.address))];
    }
    tables
}
