//! Finds a function or a variable by its name, without reading all symbols.

use std::ops::Range;

use object::{
    Endianness,
    elf::{self, Sym64},
    read::elf::{Rela as _, Sym as _},
};

use super::sections::MAX_SECTION_BYTES;
use crate::tables::elf::{Binary, entries};

type Symbol = Sym64<Endianness>;

/// Linkers make chains of a few symbols.
const MAX_CHAIN: usize = 1024;

pub struct Exports<'a> {
    binary: &'a Binary,
    has_own_symbols: bool,
}

impl<'a> Exports<'a> {
    /// `with_own_symbols` adds a search of `.symtab`, which costs as much as that is long.
    pub fn of(binary: &'a Binary, with_own_symbols: bool) -> Self {
        Self { binary, has_own_symbols: with_own_symbols }
    }

    /// The addresses of what the file defines under this name.
    pub fn find(&self, name: &str) -> Option<Range<u64>> {
        let endian = Endianness::default();
        let symbol = self.exported(name).map(|(_, symbol)| symbol).or_else(|| self.own(name))?;
        let start = symbol.st_value(endian);
        Some(start..start.saturating_add(symbol.st_size(endian)))
    }

    /// Where the dynamic linker writes the address of the definition that it has chosen.
    pub fn slot_of(&self, name: &str) -> Option<u64> {
        let (endian, (index, _)) = (Endianness::default(), self.exported(name)?);
        let table = self.binary.data(self.binary.dynamic_table(elf::DT_RELA, elf::DT_RELASZ)?);
        // Those without a symbol come first, and are most of them.
        let skipped = self.binary.dynamic_value(elf::DT_RELACOUNT).unwrap_or(0) as usize;
        let slot = entries::<elf::Rela64<Endianness>>(table).iter().skip(skipped).find(|it| {
            matches!(it.r_type(endian, false), elf::R_X86_64_GLOB_DAT | elf::R_AARCH64_GLOB_DAT)
                && it.r_sym(endian, false) as usize == index
        });
        Some(slot?.r_offset(endian))
    }

    fn table<T: object::Pod>(&self, tag: i64) -> Option<&'a [T]> {
        let rest = self.binary.bytes_at(self.binary.dynamic_value(tag)?);
        Some(entries(rest.get(..MAX_SECTION_BYTES as usize).unwrap_or(rest)))
    }

    fn exported(&self, name: &str) -> Option<(usize, &'a Symbol)> {
        let (symbols, strings) =
            (self.table::<Symbol>(elf::DT_SYMTAB)?, self.table(elf::DT_STRTAB)?);
        let found = |index: usize| {
            symbols.get(index).filter(|it| defines(it, strings, name)).map(|it| (index, it))
        };
        let words = |tag| {
            let words = self.table::<object::U32<Endianness>>(tag)?;
            Some(move |index: usize| Some(words.get(index)?.get(Endianness::default()) as usize))
        };
        if let Some(word) = words(elf::DT_GNU_HASH) {
            let (buckets, first, buckets_at) = (word(0)?, word(1)?, 4 + 2 * word(2)?);
            let bucket = (elf::gnu_hash(name.as_bytes()) as usize).checked_rem(buckets)?;
            let next = |index: &usize| {
                (word(buckets_at + buckets + index.checked_sub(first)?)? & 1 == 0)
                    .then_some(index + 1)
            };
            return std::iter::successors(word(buckets_at + bucket), next)
                .take(MAX_CHAIN)
                .find_map(found);
        }
        let word = words(elf::DT_HASH)?;
        let buckets = word(0)?;
        let bucket = (elf::hash(name.as_bytes()) as usize).checked_rem(buckets)?;
        let next = |index: &usize| word(2 + buckets + index).filter(|next| *next != 0);
        std::iter::successors(word(2 + bucket), next).take(MAX_CHAIN).find_map(found)
    }

    fn own(&self, name: &str) -> Option<&'a Symbol> {
        let (symbols, strings) = self.has_own_symbols.then(|| self.binary.own_symbols())??;
        symbols.iter().find(|symbol| defines(symbol, strings, name))
    }
}

fn defines(symbol: &Symbol, strings: &[u8], name: &str) -> bool {
    let endian = Endianness::default();
    let rest = strings.get(symbol.st_name(endian) as usize..).unwrap_or_default();
    !symbol.is_undefined(endian)
        && rest.strip_prefix(name.as_bytes()).is_some_and(|end| end.starts_with(&[0]))
}
