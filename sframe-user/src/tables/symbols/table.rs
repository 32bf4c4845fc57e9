//! ELF symbol tables.

use std::ops::Range;

use object::{
    Endianness,
    elf::{self, Sym64},
    read::elf::{SectionHeader, Sym},
};

use super::{
    dynamic, plt,
    sections::{MAX_SECTION_BYTES, Sections, string_at},
};
use crate::{
    sys::memory::{Purpose, Reservation},
    tables::elf::{Binary, entries},
};

type Entry = Sym64<Endianness>;

/// How far a lookup goes back for a function that encloses others, or across aliases.
const MAX_CANDIDATES: usize = 1024;

/// The functions of a file and of its debug file.
#[derive(Default)]
pub struct Symbols {
    /// Both ascend by start.
    sized: Vec<Symbol>,
    labels: Vec<Symbol>,
    /// The highest end among `sized[..=index]`.
    reach: Vec<u64>,
    string_tables: Vec<Vec<u8>>,
    reservation: Reservation,
}

struct Symbol {
    start: u64,
    /// For a label, which has no size, the end of its section.
    end: u64,
    name: u32,
    string_table: u8,
    local: bool,
    /// The code only chooses the function that the name stands for.
    indirect: bool,
    /// From `.dynsym`, which leaves most functions out.
    dynamic: bool,
}

impl Symbols {
    pub fn read<'a>(binary: &Binary, files: impl IntoIterator<Item = &'a Sections>) -> Self {
        let mut symbols = Self::default();
        for sections in files {
            symbols.add_section(sections, elf::SHT_SYMTAB);
            symbols.add_section(sections, elf::SHT_DYNSYM);
        }
        if symbols.string_tables.is_empty() {
            symbols.add_dynamic(binary);
        }
        symbols.sized.sort_unstable_by_key(|symbol| symbol.start);
        symbols.labels.sort_unstable_by_key(|symbol| symbol.start);
        let mut reach = 0;
        symbols.reach.extend(symbols.sized.iter().map(|symbol| {
            reach = symbol.end.max(reach);
            reach
        }));
        symbols
    }

    fn add_section(&mut self, sections: &Sections, kind: u32) -> Option<()> {
        let endian = sections.endian;
        let header = sections.of_type(kind)?;
        let strings = sections.get(header.sh_link(endian))?;
        self.reserve(header.sh_size(endian), strings.sh_size(endian))?;
        let (table, strings) = (sections.read(header)?, sections.read(strings)?);
        let code_end = |entry: &Entry| {
            let section = sections.get(entry.st_shndx(endian).into())?;
            let is_code = section.sh_flags(endian) & u64::from(elf::SHF_EXECINSTR) != 0;
            is_code.then(|| sections.addresses(section).end)
        };
        self.add_table(entries(&table), strings, kind, code_end);
        Some(())
    }

    fn add_dynamic(&mut self, binary: &Binary) -> Option<()> {
        let (endian, code) = (Endianness::default(), binary.code_segments());
        let (table, strings) = dynamic::tables(binary)?;
        self.reserve(size_of_val(table) as u64, strings.len() as u64)?;
        let code_end = |entry: &Entry| {
            let segment = code.iter().find(|it| it.addresses.contains(&entry.st_value(endian)))?;
            (!entry.is_undefined(endian)).then_some(segment.addresses.end)
        };
        self.add_table(table, strings.to_vec(), elf::SHT_DYNSYM, code_end);
        Some(())
    }

    fn reserve(&mut self, table_bytes: u64, string_bytes: u64) -> Option<()> {
        let count = table_bytes.min(MAX_SECTION_BYTES) / size_of::<Entry>() as u64;
        let symbol_bytes = count * (size_of::<Symbol>() + size_of::<u64>()) as u64;
        let bytes = symbol_bytes + string_bytes.min(MAX_SECTION_BYTES);
        self.reservation.grow(bytes, Purpose::Names).then_some(())
    }

    /// `code_end` gives the end of the code that a symbol is in, if it is in any.
    fn add_table(
        &mut self,
        table: &[Entry],
        strings: Vec<u8>,
        kind: u32,
        code_end: impl Fn(&Entry) -> Option<u64>,
    ) {
        let endian = Endianness::default();
        for entry in table {
            let name = entry.st_name(endian);
            let is_function = match (entry.st_type(), strings.get(name as usize)) {
                (_, None | Some(0)) => false,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) => true,
                // Assembly often omits the type. `$x` and `.L1` are the assembler's own marks.
                (elf::STT_NOTYPE, Some(first)) => !b"$.".contains(first),
                _ => false,
            };
            let Some(code_end) = code_end(entry).filter(|_| is_function) else { continue };
            let start = entry.st_value(endian);
            let (list, end) = match entry.st_size(endian) {
                0 => (&mut self.labels, code_end),
                size => (&mut self.sized, start.saturating_add(size)),
            };
            list.push(Symbol {
                start,
                end,
                name,
                string_table: self.string_tables.len() as u8,
                local: entry.st_bind() == elf::STB_LOCAL,
                indirect: entry.st_type() == elf::STT_GNU_IFUNC,
                dynamic: kind == elf::SHT_DYNSYM,
            });
        }
        self.string_tables.push(strings);
    }

    /// The function that does nothing but jump to `target`.
    pub fn jumping_to(&self, target: u64, binary: &Binary) -> Option<&[u8]> {
        self.best_known(self.sized.iter().filter(|symbol| {
            let code = binary.bytes_at(symbol.start).get(..(symbol.end - symbol.start) as usize);
            code.and_then(|code| plt::sole_jump(code, symbol.start)) == Some(target)
        }))
    }

    /// The innermost symbol whose size covers `address`.
    pub fn covering(&self, address: u64) -> Option<&[u8]> {
        self.best_known(self.aliases_covering(address).into_iter())
    }

    /// The addresses of that symbol.
    pub fn bounds(&self, address: u64) -> Option<Range<u64>> {
        self.aliases_covering(address).first().map(|symbol| symbol.start..symbol.end)
    }

    /// As `covering`, but a name of the function that DWARF has there comes first. A linker can fold
    /// equal functions into one, whose names are then no aliases. False if none is that function's.
    pub fn covering_as(&self, address: u64, described: &[u8]) -> Option<(&[u8], bool)> {
        let aliases = self.aliases_covering(address);
        let best = self.best_known(aliases.iter().copied())?;
        // A C library calls a function `__GI___libc_malloc`, and exports it as `malloc`.
        let is_reserved = matches!(described, [b'_', second, ..] if !b"ZR".contains(second));
        if described.is_empty() || is_reserved {
            return Some((best, true));
        }
        let name = |symbol: &Symbol| self.best_known([symbol].into_iter()).unwrap_or_default();
        // DWARF may lack a local function's mangled name, and never has a clone's suffix.
        let mangled = [described.len().to_string().as_bytes(), described].concat();
        let is_it = |name: &[u8]| {
            name.strip_prefix(described).is_some_and(|rest| matches!(rest, [] | [b'.', ..]))
                || name.starts_with(b"_Z") && memchr::memmem::find(name, &mangled).is_some()
        };
        match self.best_known(aliases.iter().copied().filter(|symbol| is_it(name(symbol)))) {
            Some(own) => Some((own, true)),
            None => {
                let readable = |name| super::readable(name);
                Some((
                    best,
                    aliases
                        .iter()
                        .all(|it| name(it) == best || readable(name(it)) == readable(best)),
                ))
            }
        }
    }

    fn aliases_covering(&self, address: u64) -> Vec<&Symbol> {
        let before = self.sized.partition_point(|symbol| symbol.start <= address);
        let mut covering = (0..before)
            .rev()
            .take(MAX_CANDIDATES)
            .take_while(|&index| self.reach[index] > address)
            .map(|index| &self.sized[index])
            .filter(|symbol| symbol.end > address)
            .peekable();
        let start = covering.peek().map(|symbol| symbol.start);
        covering.take_while(|symbol| Some(symbol.start) == start).collect()
    }

    /// The symbol without a size that leads up to `address`, unless another function may have
    /// begun in between. `function_start` tells what the unwind tables have at an address.
    pub fn label_before(
        &self,
        address: u64,
        function_start: impl Fn(u64) -> Option<u64>,
    ) -> Option<&[u8]> {
        let labels = &self.labels[..self.labels.partition_point(|label| label.start <= address)];
        let start = labels.last()?.start;
        let next_sized = self.sized.partition_point(|symbol| symbol.start < start);
        let function = function_start(address);
        if self.sized.get(next_sized).is_some_and(|symbol| symbol.start <= address)
            || function != function_start(start)
        {
            return None;
        }
        let certain = function.is_some() || start == address;
        let aliases = labels.iter().rev().take(MAX_CANDIDATES);
        let aliases = aliases.take_while(|label| label.start == start);
        self.best_known(aliases.filter(|label| address < label.end && (certain || !label.dynamic)))
    }

    /// The function that starts exactly at `address`, whether or not it has a size.
    pub fn starting_at(&self, address: u64) -> Option<&[u8]> {
        [&self.sized, &self.labels].into_iter().find_map(|list| {
            let from = &list[list.partition_point(|symbol| symbol.start < address)..];
            self.best_known(from.iter().take(MAX_CANDIDATES).take_while(|it| it.start == address))
        })
    }

    /// Whether any symbol has this in its name, be it only a wanted one.
    pub fn mention(&self, part: &[u8]) -> bool {
        self.string_tables.iter().any(|table| memchr::memmem::find(table, part).is_some())
    }

    /// The function for which the code at `address` chooses a variant.
    pub fn chosen_by(&self, address: u64) -> Option<&[u8]> {
        let from = &self.sized[self.sized.partition_point(|symbol| symbol.start < address)..];
        let aliases = from.iter().take(MAX_CANDIDATES).take_while(|it| it.start == address);
        self.best_known(aliases.filter(|symbol| symbol.indirect))
    }

    pub fn is_indirect(&self, address: u64) -> bool {
        let from = &self.sized[self.sized.partition_point(|symbol| symbol.start < address)..];
        from.iter().take_while(|symbol| symbol.start == address).any(|symbol| symbol.indirect)
    }

    /// Every name, with its address.
    pub fn all(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let symbols = self.sized.iter().chain(&self.labels);
        symbols.filter_map(|symbol| Some((self.best_known([symbol].into_iter())?, symbol.start)))
    }

    fn best_known<'a>(&self, aliases: impl Iterator<Item = &'a Symbol>) -> Option<&[u8]> {
        let named = aliases.filter_map(|symbol| {
            let name =
                string_at(&self.string_tables[usize::from(symbol.string_table)], symbol.name);
            let unversioned = name.split(|&byte| byte == b'@').next()?;
            (!unversioned.is_empty()).then_some((symbol, unversioned))
        });
        let best =
            named.min_by_key(|(symbol, name)| (symbol.indirect, alias_rank(name, symbol.local)));
        best.map(|(_, name)| name)
    }
}

/// Orders the names of one function, with the one that people know first.
pub fn alias_rank(name: &[u8], local: bool) -> (bool, usize, usize, &[u8]) {
    (local, name.iter().take_while(|&&byte| byte == b'_').count(), name.len(), name)
}
