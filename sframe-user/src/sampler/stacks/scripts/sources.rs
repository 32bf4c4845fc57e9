//! The memory from which a script function is named.

use crate::{runtimes::Bytes, sampler::kernel::events::Excerpt, tables::elf::Binary};

/// What the kernel has copied. A runtime's file, with its bias, has the constants that no process
/// had touched.
pub struct Copied<'a> {
    pub excerpts: &'a [Excerpt],
    pub file: Option<(&'a Binary, u64)>,
}

impl Copied<'_> {
    fn at(&self, address: u64) -> &[u8] {
        let copies = self.excerpts.iter().filter_map(|excerpt| {
            excerpt.bytes.get(address.checked_sub(excerpt.header.address)? as usize..)
        });
        let in_file = self.file.map(|(binary, bias)| binary.bytes_at(address.wrapping_sub(bias)));
        copies.chain(in_file).find(|bytes| !bytes.is_empty()).unwrap_or_default()
    }
}

impl Bytes for Copied<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> usize {
        let mut filled = 0;
        while let found @ [_, ..] = self.at(address.wrapping_add(filled as u64))
            && filled < into.len()
        {
            let length = found.len().min(into.len() - filled);
            into[filled..][..length].copy_from_slice(&found[..length]);
            filled += length;
        }
        filled
    }
}
