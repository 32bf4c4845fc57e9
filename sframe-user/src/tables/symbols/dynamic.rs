//! The dynamic symbols of a file without section headers, found as the dynamic linker finds them.

use object::{
    Endianness,
    elf::{self, FileHeader64, Sym64},
    read::elf::{GnuHashTable, HashTable},
};

use super::sections::MAX_SECTION_BYTES;
use crate::tables::elf::{Binary, entries};

type Header = FileHeader64<Endianness>;

/// The symbol table and its strings.
pub fn tables(binary: &Binary) -> Option<(&[Sym64<Endianness>], &[u8])> {
    let endian = Endianness::default();
    let bytes = |tag| {
        let rest = binary.bytes_at(binary.dynamic_value(tag)?);
        Some(rest.get(..MAX_SECTION_BYTES as usize).unwrap_or(rest))
    };
    // Only the hash tables tell how many symbols there are.
    let count = match bytes(elf::DT_GNU_HASH) {
        Some(hash) => GnuHashTable::<Header>::parse(endian, hash).ok()?.symbol_table_length(endian),
        None => Some(
            HashTable::<Header>::parse(endian, bytes(elf::DT_HASH)?).ok()?.symbol_table_length(),
        ),
    };
    let symbols = entries(bytes(elf::DT_SYMTAB)?).get(..count? as usize)?;
    let string_bytes = binary.dynamic_value(elf::DT_STRSZ)? as usize;
    Some((symbols, bytes(elf::DT_STRTAB)?.get(..string_bytes)?))
}
