//! Sections that are stored compressed.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use object::{
    Endianness,
    elf::{self, CompressionHeader64},
    read::elf::CompressionHeader as _,
};
use ruzstd::decoding::FrameDecoder;

use crate::sys::patience::survive;

/// The size that a compressed section claims, and its content.
pub struct Packed<'a> {
    pub size: u64,
    algorithm: u32,
    stream: &'a [u8],
}

impl<'a> Packed<'a> {
    /// A section with `SHF_COMPRESSED`.
    pub fn standard(section: &'a [u8], endian: Endianness) -> Option<Self> {
        let (header, stream) = object::from_bytes::<CompressionHeader64<_>>(section).ok()?;
        Some(Self { size: header.ch_size(endian), algorithm: header.ch_type(endian), stream })
    }

    /// A section whose name starts with `.zdebug`.
    pub fn gnu(section: &'a [u8]) -> Option<Self> {
        let (size, stream) = section.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        Some(Self { size: u64::from_be_bytes(*size), algorithm: elf::ELFCOMPRESS_ZLIB, stream })
    }

    /// `None` unless the content has the size that was claimed.
    pub fn inflate(&self) -> Option<Vec<u8>> {
        let mut bytes = bytemuck::try_zeroed_vec(self.size as usize).ok()?;
        let is_exact = match self.algorithm {
            elf::ELFCOMPRESS_ZLIB => {
                let mut decoder = ZlibDecoder::new(self.stream);
                decoder.read_exact(&mut bytes).ok()?;
                !decoder.read(&mut [0]).is_ok_and(|count| count > 0)
            }
            elf::ELFCOMPRESS_ZSTD => {
                survive(|| FrameDecoder::new().decode_all(self.stream, &mut bytes).ok())?
                    == bytes.len()
            }
            _ => false,
        };
        is_exact.then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    #[test]
    fn a_false_size_is_refused() {
        let inflated = |size: u64| {
            let header = [elf::ELFCOMPRESS_ZSTD.into(), size, 8].map(u64::to_le_bytes).concat();
            let section =
                [header, compress_to_vec(&[7; 100][..], CompressionLevel::Fastest)].concat();
            Packed::standard(&section, Endianness::Little).unwrap().inflate()
        };
        assert_eq!(inflated(100), Some(vec![7; 100]));
        for size in [0, 99, 101, 128 << 20, u64::MAX] {
            assert_eq!(inflated(size), None, "{size}");
        }
    }
}
