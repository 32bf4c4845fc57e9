//! A table, and its index of functions.

use super::{Error, Function, Header, Version, fields::Fields};
use crate::tables::elf::Relocations;

#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    pub header: Header,
    /// The link-time address of the table's first byte.
    pub address: u64,
    whole: Fields<'a>,
    row_area: Fields<'a>,
    /// In an object: its section's relocations, and the table's offset in that section.
    relocations: Option<(Relocations<'a>, u64)>,
}

impl<'a> Table<'a> {
    /// Reads the table at the start of `bytes`. Its counts are checked against their length.
    pub fn parse(bytes: &'a [u8], address: u64) -> Result<Self, Error> {
        let big_endian = match *bytes {
            [0xe2, 0xde, ..] => false,
            [0xde, 0xe2, ..] => true,
            [low, high, ..] => return Err(Error::BadMagic(u16::from_le_bytes([low, high]))),
            _ => return Err(Error::Truncated("header")),
        };
        let part = |part| Fields { bytes, big_endian, part };
        let header = Header::parse(part("header").after(2)?)?;
        let whole = part("table").take(header.table_bytes())?;
        let row_area = part("row area")
            .after(header.position(header.row_area_offset))?
            .take(header.row_area_bytes.into())?;
        Ok(Self { header, address, whole, row_area, relocations: None })
    }

    pub(super) fn relocated(self, relocations: Option<Relocations<'a>>, offset: u64) -> Self {
        Self { relocations: relocations.map(|relocations| (relocations, offset)), ..self }
    }

    /// A function's address, read from the index alone.
    pub fn function_start(&self, index: u32) -> Result<u64, Error> {
        Ok(self.entry(index)?.0)
    }

    /// In an object: the number of a function's section, and its offset there.
    pub fn function_in_section(&self, index: u32) -> Option<(u16, u64)> {
        let (relocations, offset) = self.relocations.as_ref()?;
        relocations.target(offset + self.header.entry_position(index))
    }

    pub fn function(&self, index: u32) -> Result<Function<'a>, Error> {
        let (start, entry) = self.entry(index)?;
        Function::parse(self.header.version, start, entry, self.row_area)
    }

    /// An index entry's resolved address, and the fields after it.
    fn entry(&self, index: u32) -> Result<(u64, Fields<'a>), Error> {
        let header = &self.header;
        if index >= header.function_count {
            return Err(Error::NoSuchFunction(index));
        }
        let position = header.entry_position(index);
        let mut entry = self.whole.after(position)?;
        let field = entry.signed(if header.version == Version::V3 { 8 } else { 4 })?;
        let start = if let Some((relocations, offset)) = &self.relocations {
            relocations.target(offset + position).ok_or(Error::MissingRelocation(index))?.1
        } else if header.has(Header::FDE_FUNC_START_PCREL) || !header.has(Header::FDE_SORTED) {
            // Only GNU ld makes addresses relative to the table, and only it sorts them (L3).
            self.address.wrapping_add(position).wrapping_add_signed(field)
        } else {
            self.address.wrapping_add_signed(field)
        };
        Ok((start, entry))
    }
}
