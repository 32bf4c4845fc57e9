//! A file's header and sections.

use std::{fs::File, ops::Range, sync::Arc};

use anyhow::{Context, anyhow, bail, ensure};
use gimli::RunTimeEndian;
use object::{
    Endianness, SectionIndex, elf,
    read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader, SectionTable, Sym},
};
use sframe_common::arch::{AARCH64, Arch, X86_64};

use super::Packed;
use crate::sys::file::{FileOffset, Kept};

pub(super) type Header = elf::FileHeader64<Endianness>;

/// A 64-bit ELF file of either byte order. It needs no section headers.
pub struct Binary {
    pub(super) file: Arc<Kept>,
    pub(super) endian: Endianness,
    // These two are copies, because the file can change under its mapping.
    pub(super) header: Header,
    pub(super) program_headers: Vec<elf::ProgramHeader64<Endianness>>,
}

/// Bytes of a file, and the address that they have when it is loaded without a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub address: u64,
    pub file_offset: FileOffset,
    pub size: u64,
}

impl Extent {
    /// What is left after the first `bytes`.
    pub fn skip(self, bytes: u64) -> Self {
        Self {
            address: self.address.wrapping_add(bytes),
            file_offset: FileOffset(self.file_offset.0.saturating_add(bytes)),
            size: self.size.saturating_sub(bytes),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Section {
    index: SectionIndex,
    pub extent: Extent,
    pub is_compressed: bool,
}

/// The relocations of one section of a relocatable object.
#[derive(Clone, Copy, Debug)]
pub struct Relocations<'a> {
    entries: &'a [elf::Rela64<Endianness>],
    symbols: &'a [elf::Sym64<Endianness>],
    pub(super) endian: Endianness,
}

impl Relocations<'_> {
    /// The symbol's section, and its value plus the addend, for the field at `offset`.
    pub fn target(&self, offset: u64) -> Option<(u16, u64)> {
        let index =
            self.entries.binary_search_by_key(&offset, |entry| entry.r_offset.get(self.endian));
        let entry = self.entries.get(index.ok()?)?;
        let symbol = self.symbols.get(entry.r_sym(self.endian, false) as usize)?;
        let value =
            symbol.st_value(self.endian).wrapping_add_signed(entry.r_addend.get(self.endian));
        Some((symbol.st_shndx(self.endian), value))
    }
}

/// The largest programs, with their debug information, have a few GiB.
const MAX_FILE_BYTES: u64 = 32 << 30;

/// Linkers write about a dozen. The limit keeps searches among them short.
const MAX_SEGMENTS: usize = 1024;

/// Likewise for the notes of one segment.
const MAX_NOTES: usize = 256;

impl Binary {
    /// Maps `file` and checks its headers.
    pub fn open(file: File) -> anyhow::Result<Self> {
        Self::open_at(file, 0)
    }

    /// The same for one that begins at this page of an archive.
    pub fn open_at(file: File, offset: u64) -> anyhow::Result<Self> {
        let metadata = file.metadata()?;
        ensure!(metadata.is_file(), "not a regular file");
        ensure!(
            metadata.len() <= MAX_FILE_BYTES,
            "larger than the limit of {} GiB",
            MAX_FILE_BYTES >> 30
        );
        let file = Arc::new(Kept::from_offset(file, offset).context("cannot map the file")?);
        let map = file.bytes();
        match *map {
            [0x7f, b'E', b'L', b'F', elf::ELFCLASS32, ..] => {
                bail!("a 32-bit ELF file; only 64-bit files are supported")
            }
            [0x7f, b'E', b'L', b'F', ..] => {}
            _ => bail!("not an ELF file"),
        }
        let damaged = |error| anyhow!("damaged ELF file: {error}");
        let header = *Header::parse(map).map_err(damaged)?;
        let endian = header.endian().map_err(damaged)?;
        let program_headers = header.program_headers(endian, map).map_err(damaged)?;
        ensure!(program_headers.len() <= MAX_SEGMENTS, "more than {MAX_SEGMENTS} ELF segments");
        let program_headers = program_headers.to_vec();
        Ok(Self { file, endian, header, program_headers })
    }

    pub fn file(&self) -> &Arc<Kept> {
        &self.file
    }

    pub fn bytes(&self) -> &[u8] {
        self.file.bytes()
    }

    /// As much of `extent` as the file has.
    pub fn data(&self, extent: Extent) -> &[u8] {
        let rest = self.bytes().get(extent.file_offset.0 as usize..).unwrap_or_default();
        rest.get(..extent.size as usize).unwrap_or(rest)
    }

    /// `None` for a file that is not 64-bit x86 or Arm.
    pub fn arch(&self) -> Option<Arch> {
        match self.header.e_machine(self.endian) {
            elf::EM_X86_64 => Some(X86_64),
            elf::EM_AARCH64 => Some(AARCH64),
            _ => None,
        }
    }

    pub fn byte_order(&self) -> RunTimeEndian {
        if self.endian == Endianness::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
    }

    /// The content of a section that `is_compressed`.
    pub fn packed(&self, section: &Section) -> Option<Packed<'_>> {
        Packed::standard(self.data(section.extent), self.endian)
    }

    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(self.endian) == elf::ET_REL
    }

    pub fn entry(&self) -> Option<u64> {
        Some(self.header.e_entry(self.endian)).filter(|entry| *entry != 0)
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        let (endian, bytes) = (self.endian, self.bytes());
        let find = |notes: object::Result<Option<_>>| {
            let notes: NoteIterator<Header> = notes.ok()??;
            let note = notes.map_while(Result::ok).take(MAX_NOTES).find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
            })?;
            Some(note.desc()).filter(|id| !id.is_empty())
        };
        self.program_headers.iter().find_map(|segment| find(segment.notes(endian, bytes))).or_else(
            || {
                let table = self.section_table();
                find(table.section_by_name(endian, b".note.gnu.build-id")?.1.notes(endian, bytes))
            },
        )
    }

    /// Every section of this name that has bytes in the file.
    pub fn sections(&self, name: &str) -> Vec<Section> {
        let (endian, table) = (self.endian, self.section_table());
        let strings = self.header.shstrndx(endian, self.bytes()).ok();
        let strings = strings.and_then(|index| table.section(SectionIndex(index as usize)).ok());
        let strings = strings.and_then(|strings| strings.data(endian, self.bytes()).ok());
        // Compared in place, since a search for each name's end could cross the whole file.
        let has_name = |header: &elf::SectionHeader64<_>| {
            let rest = strings?.get(header.sh_name(endian) as usize..)?;
            rest.strip_prefix(name.as_bytes())?.starts_with(&[0]).then_some(())
        };
        let section = |(index, header)| {
            has_name(header)?;
            let (start, size) = header.file_range(endian).filter(|(_, size)| *size != 0)?;
            let extent =
                Extent { address: header.sh_addr(endian), file_offset: FileOffset(start), size };
            let is_compressed = header.sh_flags(endian) & u64::from(elf::SHF_COMPRESSED) != 0;
            Some(Section { index, extent, is_compressed })
        };
        table.enumerate().filter_map(section).collect()
    }

    /// The addresses of the sections that hold instructions.
    pub fn code_sections(&self) -> Vec<Range<u64>> {
        let (endian, flags) = (self.endian, u64::from(elf::SHF_ALLOC | elf::SHF_EXECINSTR));
        let code = self.section_table().iter().filter(|it| it.sh_flags(endian) & flags == flags);
        code.map(|it| it.sh_addr(endian)..it.sh_addr(endian).saturating_add(it.sh_size(endian)))
            .collect()
    }

    /// `None` unless this is a relocatable object with relocations for `section`.
    pub fn relocations(&self, section: &Section) -> Option<Relocations<'_>> {
        let (endian, table) = (self.endian, self.is_relocatable().then(|| self.section_table())?);
        let (entries, symbols) = table
            .iter()
            .filter(|header| header.info_link(endian) == section.index)
            .find_map(|header| header.rela(endian, self.bytes()).ok()?)?;
        let symbols = table.symbol_table_by_index(endian, self.bytes(), symbols).ok()?.symbols();
        Some(Relocations { entries, symbols, endian })
    }

    /// The addresses of the function symbols, static and dynamic, in no order.
    pub fn function_symbols(&self) -> impl Iterator<Item = Range<u64>> {
        let (endian, table) = (self.endian, self.section_table());
        [elf::SHT_SYMTAB, elf::SHT_DYNSYM]
            .into_iter()
            .filter_map(move |kind| table.symbols(endian, self.bytes(), kind).ok())
            .flat_map(|symbols| symbols.symbols())
            .filter(move |symbol| {
                matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                    && !symbol.is_undefined(endian)
            })
            .map(move |symbol| {
                let start = symbol.st_value(endian);
                start..start.saturating_add(symbol.st_size(endian))
            })
    }

    /// Empty if the section headers are missing or damaged.
    pub(super) fn section_table(&self) -> SectionTable<'_, Header> {
        self.header.sections(self.endian, self.bytes()).unwrap_or_default()
    }
}

/// The whole entries of a table.
pub fn entries<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(table, _)| table)
}
