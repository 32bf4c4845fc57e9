//! What walking does not need of a file: names of sections and symbols, and whether it is all there.

use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use object::{
    elf,
    read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym},
};

use super::Binary;

/// Longer names are cut, since a hostile string table need never end.
const MAX_NAME_BYTES: usize = 1024;

impl Binary {
    /// Fails if the file ends before its sections or segments do.
    pub fn check_extents(&self) -> Result<()> {
        let endian = self.endian;
        let sections = self
            .header
            .sections(endian, self.bytes())
            .map_err(|error| anyhow!("damaged ELF file: {error}"))?;
        let sections = sections.iter().filter_map(|section| section.file_range(endian));
        // A separate debug file keeps the program's segments, but not their bytes.
        let segments = self.program_headers.iter().filter(|_| self.section_table().is_empty());
        let segments = segments.map(|segment| segment.file_range(endian));
        let is_inside = |(offset, size): (u64, u64)| {
            size == 0 || offset.saturating_add(size) <= self.bytes().len() as u64
        };
        ensure!(
            sections.chain(segments).all(is_inside),
            "damaged ELF file: it is shorter than its headers say"
        );
        Ok(())
    }

    pub fn named_code_sections(&self) -> impl Iterator<Item = (Range<u64>, &[u8])> {
        let endian = self.endian;
        let strings =
            self.header.shstrndx(endian, self.bytes()).map_or(&[][..], |index| self.strings(index));
        let code = self
            .section_table()
            .iter()
            .filter(move |it| it.sh_flags(endian) & u64::from(elf::SHF_EXECINSTR) != 0);
        code.map(move |it| {
            let addresses =
                it.sh_addr(endian)..it.sh_addr(endian).saturating_add(it.sh_size(endian));
            (addresses, name_at(strings, it.sh_name(endian)))
        })
    }

    /// A relocatable object's functions, each at an offset in a section.
    pub fn object_symbols(&self) -> impl Iterator<Item = ((u16, u64), &[u8])> {
        let endian = self.endian;
        let table = self.section_table().symbols(endian, self.bytes(), elf::SHT_SYMTAB).ok();
        table.filter(|_| self.is_relocatable()).into_iter().flat_map(move |table| {
            let strings = self.strings(table.string_section().0 as u32);
            let functions =
                table.symbols().iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC);
            functions.map(move |it| {
                ((it.st_shndx(endian), it.st_value(endian)), name_at(strings, it.st_name(endian)))
            })
        })
    }

    /// `.symtab` and its strings.
    pub fn own_symbols(&self) -> Option<(&[elf::Sym64<object::Endianness>], &[u8])> {
        let table =
            self.section_table().symbols(self.endian, self.bytes(), elf::SHT_SYMTAB).ok()?;
        Some((table.symbols(), self.strings(table.string_section().0 as u32)))
    }

    fn strings(&self, section: u32) -> &[u8] {
        let header = self.section_table().iter().nth(section as usize);
        header.and_then(|header| header.data(self.endian, self.bytes()).ok()).unwrap_or_default()
    }
}

fn name_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let rest = &rest[..rest.len().min(MAX_NAME_BYTES)];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
