//! Functions (FDEs) and their rows (FREs).

use std::iter;

use super::{
    Error, Header, Version,
    fields::{Fields, width},
};

#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    pub start: u64,
    pub size: u32,
    pub row_count: u32,
    pub pc_type: PcType,
    /// Whether rows have the FLEX form, with control words.
    pub is_flex: bool,
    pub is_signal_frame: bool,
    /// On AArch64, whether key B signs the return address rather than key A.
    pub uses_key_b: bool,
    row_start_width: u8,
    rows: Fields<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PcType {
    /// Rows start at offsets into the function.
    Increment,
    /// Rows start at offsets into each of a run of stubs, which are `period` bytes long.
    Mask { period: u8 },
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub start: u32,
    /// The CFA's base is SP rather than FP. FLEX rows ignore this.
    pub cfa_is_on_sp: bool,
    /// The return address carries a pointer authentication code.
    pub ra_is_mangled: bool,
    /// The bytes in each data word: 1, 2 or 4.
    pub word_width: u8,
    pub is_flex: bool,
    words: Fields<'a>,
}

/// Version 1 stores no period. Its only PCMASK functions are x86_64 PLTs.
const V1_PERIOD: u8 = 16;

impl<'a> Function<'a> {
    pub(super) fn parse(
        version: Version,
        start: u64,
        mut entry: Fields<'a>,
        row_area: Fields<'a>,
    ) -> Result<Self, Error> {
        let size = entry.u32()?;
        let mut rows = row_area.after(entry.u32()?.into())?;
        let (row_count, info, info2, period) = match version {
            Version::V1 => (entry.u32()?, entry.u8()?, 0, V1_PERIOD),
            Version::V2 => (entry.u32()?, entry.u8()?, 0, entry.u8()?),
            Version::V3 => (rows.unsigned(2)? as u32, rows.u8()?, rows.u8()?, rows.u8()?),
        };
        Ok(Self {
            start,
            size,
            row_count,
            pc_type: if info & 0x10 == 0 { PcType::Increment } else { PcType::Mask { period } },
            is_flex: match info2 & 0x1f {
                0 => false,
                1 => true,
                other => return Err(Error::UnknownFdeType(other)),
            },
            is_signal_frame: version == Version::V3 && info & 0x80 != 0,
            uses_key_b: info & 0x20 != 0,
            row_start_width: width(info & 0xf)?,
            rows,
        })
    }

    /// Ends after the first error.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'a>, Error>> + use<'a> {
        let mut unread = *self;
        iter::from_fn(move || {
            unread.row_count = unread.row_count.checked_sub(1)?;
            Some(unread.take_row().inspect_err(|_| unread.row_count = 0))
        })
    }

    #[inline]
    fn take_row(&mut self) -> Result<Row<'a>, Error> {
        let start = self.rows.unsigned(self.row_start_width)? as u32;
        let info = self.rows.u8()?;
        let word_width = width(info >> 5 & 3)?;
        Ok(Row {
            start,
            cfa_is_on_sp: info & 1 != 0,
            ra_is_mangled: info & 0x80 != 0,
            word_width,
            is_flex: self.is_flex,
            words: self.rows.take(((info >> 1 & 0xf) * word_width).into())?,
        })
    }
}

impl Row<'_> {
    /// The data words, zero-extended.
    pub fn words(&self) -> impl Iterator<Item = u32> {
        let (mut words, width) = (self.words, self.word_width);
        iter::from_fn(move || Some(words.unsigned(width).ok()? as u32))
    }

    /// Rows with the same fingerprint have the same rules. `None` for a long row.
    #[inline]
    pub fn fingerprint(&self, header: &Header) -> Option<u128> {
        let bytes = Some(self.words.bytes).filter(|bytes| bytes.len() <= 8)?;
        let words = bytes.iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
        let flags = [self.cfa_is_on_sp, self.is_flex, self.words.big_endian];
        let form = u64::from_ne_bytes([
            bytes.len() as u8,
            self.word_width,
            flags.into_iter().fold(0, |all, flag| all << 1 | u8::from(flag)),
            header.version as u8,
            header.abi as u8,
            header.fixed_fp_offset as u8,
            header.fixed_ra_offset as u8,
            0,
        ]);
        Some(u128::from(form) << 64 | u128::from(words))
    }

    pub fn word_count(&self) -> usize {
        self.words.bytes.len() / usize::from(self.word_width)
    }
}
