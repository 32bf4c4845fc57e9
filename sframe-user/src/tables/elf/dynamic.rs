//! What a file tells the dynamic linker.

use object::{
    Endianness, elf,
    read::elf::{Dyn as _, Rela as _},
};

use super::{Binary, Extent, entries};

/// Linkers write a few dozen, and one for each library that is needed.
const MAX_ENTRIES: usize = 1 << 16;

impl Binary {
    /// The value of the first entry with a `DT_*` tag.
    pub fn dynamic_value(&self, tag: i64) -> Option<u64> {
        let entry = self.dynamic_entries().find(|entry| entry.d_tag(self.endian) == tag)?;
        Some(entry.d_val(self.endian))
    }

    pub(super) fn dynamic_entries(&self) -> impl Iterator<Item = &elf::Dyn64<Endianness>> {
        let bytes = self.segment(elf::PT_DYNAMIC).map_or(&[][..], |it| self.data(it));
        let all = entries::<elf::Dyn64<Endianness>>(bytes).iter().take(MAX_ENTRIES);
        all.take_while(|entry| entry.d_tag(self.endian) != elf::DT_NULL)
    }

    /// The table whose address and size have these tags.
    pub fn dynamic_table(&self, address: i64, size: i64) -> Option<Extent> {
        let start = self.extent_at(self.dynamic_value(address)?)?;
        Some(Extent { size: self.dynamic_value(size)?.min(start.size), ..start })
    }

    /// The addresses and values of pointers within the file. Some linkers leave zeros in their place.
    pub fn relocated_pointers(&self) -> impl Iterator<Item = (u64, u64)> {
        let (endian, table) = (self.endian, self.dynamic_table(elf::DT_RELA, elf::DT_RELASZ));
        let table = entries::<elf::Rela64<Endianness>>(table.map_or(&[], |it| self.data(it)));
        let is_relative = move |entry: &&elf::Rela64<_>| {
            matches!(entry.r_type(endian, false), elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE)
        };
        let pointers = table.iter().filter(is_relative);
        pointers.map(move |entry| (entry.r_offset(endian), entry.r_addend(endian) as u64))
    }
}
