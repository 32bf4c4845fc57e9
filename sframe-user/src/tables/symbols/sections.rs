//! Copies sections out of an ELF file.
//!
//! Reading, unlike mapping, is safe when somebody truncates the file, and the copies stay true
//! when somebody rewrites it.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use object::{
    Endianness, ReadCache,
    elf::{FileHeader64, SectionHeader64},
    read::elf::{FileHeader, SectionHeader},
};

use crate::sys::{
    file::Kept,
    memory::{self, Purpose},
};

/// A sparse file can claim sections of any size at no cost to its owner.
pub const MAX_SECTION_BYTES: u64 = 1 << 30;
/// For all the sections of one file together. A few kilobytes can stand for this much.
pub const MAX_INFLATED_BYTES: u64 = 1 << 30;

pub struct Sections {
    file: File,
    /// Where the ELF file begins in that.
    start: u64,
    pub endian: Endianness,
    pub machine: u16,
    pub headers: Vec<Header>,
    names: Vec<u8>,
}

pub type Header = SectionHeader64<Endianness>;

impl Sections {
    /// `None` unless `file` is 64-bit ELF with section headers.
    pub fn of(file: &Kept) -> Option<Self> {
        let (whole, start) = (ReadCache::new(file.open().ok()?), file.offset());
        let cache = whole.range(start, file.bytes().len() as u64);
        let header = FileHeader64::<Endianness>::parse(cache).ok()?;
        let endian = header.endian().ok()?;
        let count = Some(header.shnum(endian, cache).ok()?).filter(|count| *count <= 1 << 20)?;
        let _while_read =
            memory::reserve((2 * count * size_of::<Header>()) as u64, Purpose::Names)?;
        let headers = header.section_headers(endian, cache).ok()?.to_vec();
        let machine = header.e_machine(endian);
        let names = header.shstrndx(endian, cache).ok();
        let file = whole.into_inner();
        let mut sections = Self { file, start, endian, machine, headers, names: Vec::new() };
        let names = names.and_then(|index| sections.get(index));
        sections.names = names.and_then(|names| sections.read(names)).unwrap_or_default();
        Some(sections)
    }

    pub fn get(&self, index: u32) -> Option<&Header> {
        self.headers.get(index as usize)
    }

    pub fn named(&self, name: &str) -> Option<&Header> {
        let name_of = |header: &Header| string_at(&self.names, header.sh_name(self.endian));
        self.headers.iter().find(|header| name_of(header) == name.as_bytes())
    }

    pub fn of_type(&self, kind: u32) -> Option<&Header> {
        self.headers.iter().find(|header| header.sh_type(self.endian) == kind)
    }

    pub fn addresses(&self, header: &Header) -> Range<u64> {
        let start = header.sh_addr(self.endian);
        start..start.saturating_add(header.sh_size(self.endian))
    }

    pub fn read(&self, header: &Header) -> Option<Vec<u8>> {
        let (offset, size) = header.file_range(self.endian)?;
        if size > MAX_SECTION_BYTES {
            return None;
        }
        let _while_read = memory::reserve(size, Purpose::Names)?;
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, offset.checked_add(self.start)?).ok()?;
        Some(bytes)
    }
}

/// The string at `offset` in a string table, or an empty one if there is none.
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(0)]
}
