//! Unaligned integers of either byte order.

use super::Error;

#[derive(Clone, Copy, Debug)]
pub(super) struct Fields<'a> {
    pub bytes: &'a [u8],
    pub big_endian: bool,
    /// What the bytes are, for errors.
    pub part: &'static str,
}

impl Fields<'_> {
    /// Splits off the next `count` bytes.
    #[inline]
    pub fn take(&mut self, count: u64) -> Result<Self, Error> {
        let (bytes, rest) =
            self.bytes.split_at_checked(count as usize).ok_or(Error::Truncated(self.part))?;
        self.bytes = rest;
        Ok(Self { bytes, ..*self })
    }

    pub fn after(mut self, count: u64) -> Result<Self, Error> {
        self.take(count)?;
        Ok(self)
    }

    /// `width` is 1 to 8 bytes.
    #[inline]
    pub fn unsigned(&mut self, width: u8) -> Result<u64, Error> {
        // Where it can be, one load is faster than a loop over the bytes.
        let word = self.bytes.first_chunk().copied();
        let bytes = self.take(width.into())?.bytes.iter();
        let unused = 64 - 8 * u32::from(width);
        let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        Ok(match (word, self.big_endian) {
            (Some(word), false) => u64::from_le_bytes(word) << unused >> unused,
            (_, false) => bytes.rfold(0, append),
            (_, true) => bytes.fold(0, append),
        })
    }

    pub fn signed(&mut self, width: u8) -> Result<i64, Error> {
        Ok(sign_extend(self.unsigned(width)?, width))
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Error> {
        Ok(self.unsigned(1)? as u8)
    }

    pub fn u32(&mut self) -> Result<u32, Error> {
        Ok(self.unsigned(4)? as u32)
    }
}

pub(super) fn sign_extend(value: u64, width: u8) -> i64 {
    let unused = 64 - 8 * u32::from(width);
    (value << unused) as i64 >> unused
}

/// The bytes that a width code stands for.
pub(super) fn width(code: u8) -> Result<u8, Error> {
    if code <= 2 { Ok(1 << code) } else { Err(Error::BadWidth(code)) }
}
