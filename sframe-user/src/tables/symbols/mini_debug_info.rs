//! The ELF file of symbols that MiniDebugInfo keeps inside a stripped one.

use std::{
    fs::File,
    io::{self, Read},
};

use lzma_rust2::XzReader;
use rustix::fs::MemfdFlags;

use super::sections::{MAX_INFLATED_BYTES, Sections};
use crate::sys::{
    file::Kept,
    memory::{self, Purpose},
    patience::survive,
};

/// xz's strongest preset needs 65 MiB.
const MAX_XZ_MEMORY: u64 = 128 << 20;
/// Its default preset needs 9 MiB.
const MIN_XZ_MEMORY: u64 = 10 << 20;

pub fn unpack(sections: &Sections) -> Option<Kept> {
    let packed = sections.read(sections.named(".gnu_debugdata")?)?;
    // The file is in memory too.
    let room = Purpose::Names.room() / 2;
    let kibibytes = MAX_XZ_MEMORY.min(room.max(MIN_XZ_MEMORY)) >> 10;
    let decoder = XzReader::new_mem_limit(&packed[..], false, kibibytes as u32);
    let mut file = File::from(rustix::fs::memfd_create("symbols", MemfdFlags::CLOEXEC).ok()?);
    let size =
        survive(|| io::copy(&mut decoder.take(MAX_INFLATED_BYTES.min(room) + 1), &mut file).ok())?;
    if size > MAX_INFLATED_BYTES {
        log::warn!("a debug section inflates past the limit of 1 GiB, and is not used");
        return None;
    }
    memory::reserve(2 * size, Purpose::Names).and_then(|_| Kept::new(file).ok())
}
