//! A table's header and its index of functions.

use super::{Error, Function, fields::Fields};
use crate::tables::elf::Relocations;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1 = 1,
    V2 = 2,
    V3 = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Aarch64BigEndian,
    Aarch64LittleEndian,
    Amd64,
    S390x,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: Version,
    pub flags: u8,
    pub abi: Abi,
    /// Unless 0, where the caller's FP is by default, from the CFA.
    pub fixed_fp_offset: i8,
    /// Unless 0, where the return address is by default, from the CFA.
    pub fixed_ra_offset: i8,
    pub auxiliary_bytes: u8,
    pub function_count: u32,
    pub row_count: u32,
    pub row_area_bytes: u32,
    /// From the end of the auxiliary header.
    pub index_offset: u32,
    /// From the end of the auxiliary header.
    pub row_area_offset: u32,
}

impl Header {
    pub const FDE_SORTED: u8 = 1;
    pub const FRAME_POINTER: u8 = 2;
    pub const FDE_FUNC_START_PCREL: u8 = 4;

    fn parse(mut fields: Fields) -> Result<Self, Error> {
        let (version, known_flags) = match fields.u8()? {
            1 => (Version::V1, Self::FDE_SORTED | Self::FRAME_POINTER),
            2 => (Version::V2, Self::FDE_SORTED | Self::FRAME_POINTER | Self::FDE_FUNC_START_PCREL),
            3 => (Version::V3, Self::FDE_SORTED | Self::FDE_FUNC_START_PCREL),
            other => return Err(Error::UnknownVersion(other)),
        };
        let flags = fields.u8()?;
        // A flag can change the meaning of every address, as PCREL did.
        if flags & !known_flags != 0 {
            return Err(Error::UnknownFlags(flags & !known_flags));
        }
        Ok(Self {
            version,
            flags,
            abi: match fields.u8()? {
                1 => Abi::Aarch64BigEndian,
                2 => Abi::Aarch64LittleEndian,
                3 => Abi::Amd64,
                4 => Abi::S390x,
                other => return Err(Error::UnknownAbi(other)),
            },
            fixed_fp_offset: fields.u8()? as i8,
            fixed_ra_offset: fields.u8()? as i8,
            auxiliary_bytes: fields.u8()?,
            function_count: fields.u32()?,
            row_count: fields.u32()?,
            row_area_bytes: fields.u32()?,
            index_offset: fields.u32()?,
            row_area_offset: fields.u32()?,
        })
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The table's length, which neither its section's size nor its segment's tells (L1, L2).
    pub fn table_bytes(&self) -> u64 {
        let index_end = self.entry_position(self.function_count);
        index_end.max(self.position(self.row_area_offset) + u64::from(self.row_area_bytes))
    }

    fn position(&self, offset: u32) -> u64 {
        28 + u64::from(self.auxiliary_bytes) + u64::from(offset)
    }

    fn entry_position(&self, index: u32) -> u64 {
        let entry_bytes = match self.version {
            Version::V1 => 17,
            Version::V2 => 20,
            Version::V3 => 16,
        };
        self.position(self.index_offset) + u64::from(index) * entry_bytes
    }
}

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
