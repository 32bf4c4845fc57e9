//! Where each thread has its copy of a file's thread-local variables.

use object::{
    Endianness, elf,
    read::elf::{Dyn as _, ProgramHeader as _, Rela as _, Sym as _},
};
use sframe_common::arch::Machine;

use super::{Binary, Role, entries};

/// Slots are in the file's own addresses, and other numbers count from the thread pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadLocalPlace {
    Fixed(i64),
    /// At what the dynamic linker writes into the slot, plus the addend.
    Filled {
        slot: u64,
        addend: i64,
    },
    /// The slot gets the file's index in the C library's table, whose address is at `table`.
    Indexed {
        slot: u64,
        table: i64,
        is_musl: bool,
    },
}

impl Binary {
    /// Their place, and their size.
    pub fn thread_locals(&self) -> Option<(ThreadLocalPlace, u64)> {
        let (endian, machine) = (self.endian, self.arch()?.machine);
        let segment = self.program_headers.iter().find(|it| it.p_type(endian) == elf::PT_TLS)?;
        let (bytes, alignment) = (segment.p_memsz(endian), segment.p_align(endian).max(1));
        if self.role() != Role::Executable {
            return Some((self.relocated_place(machine)?, bytes));
        }
        let offset = match machine {
            Machine::X86_64 => bytes.checked_next_multiple_of(alignment)?.wrapping_neg(),
            Machine::Aarch64 => 16_u64.checked_next_multiple_of(alignment)?,
        };
        Some((ThreadLocalPlace::Fixed(offset as i64), bytes))
    }

    /// From any relocation for one of its own variables.
    fn relocated_place(&self, machine: Machine) -> Option<ThreadLocalPlace> {
        let endian = self.endian;
        let symbols =
            entries::<elf::Sym64<Endianness>>(self.bytes_at(self.dynamic_value(elf::DT_SYMTAB)?));
        let tables = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)];
        let tables =
            tables.into_iter().filter_map(|(address, size)| self.dynamic_table(address, size));
        tables.flat_map(|it| entries::<elf::Rela64<Endianness>>(self.data(it))).find_map(|entry| {
            let (slot, index) = (entry.r_offset(endian), entry.r_sym(endian, false) as usize);
            let symbol = symbols.get(index).filter(|it| index == 0 || !it.is_undefined(endian))?;
            let addend = entry
                .r_addend(endian)
                .wrapping_add_unsigned(symbol.st_value(endian))
                .wrapping_neg();
            match entry.r_type(endian, false) {
                elf::R_X86_64_TPOFF64 | elf::R_AARCH64_TLS_TPREL => {
                    Some(ThreadLocalPlace::Filled { slot, addend })
                }
                elf::R_X86_64_TLSDESC | elf::R_AARCH64_TLSDESC => {
                    Some(ThreadLocalPlace::Filled { slot: slot.checked_add(8)?, addend })
                }
                elf::R_X86_64_DTPMOD64 | elf::R_AARCH64_TLS_DTPMOD => {
                    let is_musl = self.needs_musl();
                    let table = match machine {
                        Machine::X86_64 => 8,
                        Machine::Aarch64 if is_musl => -8,
                        Machine::Aarch64 => 0,
                    };
                    Some(ThreadLocalPlace::Indexed { slot, table, is_musl })
                }
                _ => None,
            }
        })
    }

    fn needs_musl(&self) -> bool {
        let strings = self.dynamic_value(elf::DT_STRTAB).map_or(&[][..], |it| self.bytes_at(it));
        let needed = self.dynamic_entries().filter(|it| it.d_tag(self.endian) == elf::DT_NEEDED);
        let mut names = needed.filter_map(|it| strings.get(it.d_val(self.endian) as usize..));
        names.any(|name| name.starts_with(b"libc.musl") || name.starts_with(b"libc.so\0"))
    }
}
