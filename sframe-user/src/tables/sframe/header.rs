//! A table's header.

use super::{Error, fields::Fields};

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

    pub(super) fn parse(mut fields: Fields) -> Result<Self, Error> {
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

    pub(super) fn position(&self, offset: u32) -> u64 {
        28 + u64::from(self.auxiliary_bytes) + u64::from(offset)
    }

    pub(super) fn entry_position(&self, index: u32) -> u64 {
        let entry_bytes = match self.version {
            Version::V1 => 17,
            Version::V2 => 20,
            Version::V3 => 16,
        };
        self.position(self.index_offset) + u64::from(index) * entry_bytes
    }
}
