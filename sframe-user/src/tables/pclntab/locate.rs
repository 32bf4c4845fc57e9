//! Finds the table in an ELF file.
//!
//! Newer headers do not say where the code starts, and none says where the inlined calls are. The
//! runtime's `moduledata` has both. It is found as the data that points at the table, which also
//! tells the file's own table from that of a program embedded in it.

use std::array;

use memchr::memmem;
use object::elf;

use super::{
    Table,
    table::{FORMATS, u64_at},
};
use crate::tables::elf::{Binary, Extent};

const TABLE_SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
/// Other linkers merge the table into a section of theirs, but keep these.
const GO_SECTIONS: [&str; 2] = [".go.buildinfo", ".note.go.buildid"];

/// Each candidate costs a search of the file's data.
const MAX_CANDIDATES: usize = 8;

// Words of `moduledata`.
const MIN_PC: usize = 20;
const MAX_PC: usize = 21;
const TEXT: usize = 22;
const WORDS: usize = 44;

#[derive(Clone, Copy, Debug)]
pub struct Location {
    table: u64,
    text_start: u64,
    function_data: Option<u64>,
}

impl Location {
    pub fn find(binary: &Binary) -> Option<Self> {
        let named = TABLE_SECTIONS.iter().flat_map(|name| binary.sections(name));
        let named = named.map(|section| section.extent.address);
        named.take(MAX_CANDIDATES).find_map(|table| Self::confirm(binary, table)).or_else(|| {
            let may_be_go = GO_SECTIONS.iter().any(|name| !binary.sections(name).is_empty())
                || binary.code_sections().is_empty();
            let formats = FORMATS.iter().filter(|_| may_be_go);
            formats
                .flat_map(|format| occurrences(binary, elf::PF_R, &format.magic))
                .filter(|table| Table::parse(binary.bytes_at(*table), 0, &[]).is_some())
                .take(MAX_CANDIDATES)
                .find_map(|table| Self::confirm(binary, table))
        })
    }

    pub fn table<'a>(&self, binary: &'a Binary) -> Option<Table<'a>> {
        let function_data = self.function_data.map_or(&[][..], |at| binary.bytes_at(at));
        Table::parse(binary.bytes_at(self.table), self.text_start, function_data)
    }

    fn confirm(binary: &Binary, address: u64) -> Option<Self> {
        let pointer = address.to_le_bytes();
        let relocated = binary.relocated_pointers().filter(|(_, value)| *value == address);
        let in_place = occurrences(binary, elf::PF_W, &pointer);
        relocated.map(|(at, _)| at).chain(in_place).take(MAX_CANDIDATES).find_map(|module| {
            let words = words_at(binary, module);
            let table = Table::parse(binary.bytes_at(address), words[TEXT], &[])?;
            // They differ too if the linker has split the code and moved the parts.
            let bounds = (table.start_of(0), table.start_of(table.function_count()));
            (bounds == (words[MIN_PC], words[MAX_PC])).then_some(Self {
                table: address,
                text_start: words[TEXT],
                function_data: function_data(&words[table.format.types_word..]),
            })
        })
    }
}

/// `words` start at `types`. The layout changes without a new magic number, so its shape must tell.
pub(super) fn function_data(words: &[u64]) -> Option<u64> {
    match *words {
        // From Go 1.27: a length within the types, their end, and the place of the itabs among them.
        [types, length, end, itabs, _, _, data, ..]
            if end.checked_sub(types).is_some_and(|size| length <= size && itabs <= size) =>
        {
            Some(data)
        }
        [types, end, _, data, ..] if types < end => Some(data),
        _ => None,
    }
}

/// The aligned addresses at which segments with these flags hold `needle`.
fn occurrences<'a>(binary: &'a Binary, flags: u32, needle: &'a [u8]) -> impl Iterator<Item = u64> {
    // Segments of a damaged file can all cover the same bytes.
    let segments = binary.extents(elf::PT_LOAD, flags).take(MAX_CANDIDATES);
    let search = move |extent: Extent| {
        let offsets = memmem::find_iter(binary.data(extent), needle);
        offsets.map(move |offset| extent.address.wrapping_add(offset as u64))
    };
    segments.flat_map(search).filter(|address| address % 4 == 0)
}

/// As the dynamic linker would leave them, without a bias.
fn words_at(binary: &Binary, address: u64) -> [u64; WORDS] {
    let bytes = binary.bytes_at(address);
    let mut words = array::from_fn(|index| u64_at(bytes, index * 8).unwrap_or(0));
    for (at, value) in binary.relocated_pointers() {
        if let Some(word) = words.get_mut((at.wrapping_sub(address) / 8) as usize) {
            *word = value;
        }
    }
    words
}
