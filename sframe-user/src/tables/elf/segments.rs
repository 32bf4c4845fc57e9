//! What the program headers say: how a file is laid out in memory, and what it is for.

use std::ops::Range;

use object::{
    elf,
    read::elf::{FileHeader, ProgramHeader},
};

use super::{Binary, Extent};
use crate::sys::file::FileOffset;

#[derive(Clone, Debug)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub file_offset: FileOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Executable,
    /// A shared object that needs no other, as a dynamic linker does.
    Freestanding,
    Library,
}

const CPU_PAGE_SIZES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];

impl Binary {
    /// The first segment of a `PT_*` kind.
    pub fn segment(&self, kind: u32) -> Option<Extent> {
        self.extents(kind, 0).next()
    }

    /// The executable segments, in the file's own addresses.
    pub fn code_segments(&self) -> Vec<Segment> {
        self.loaded(elf::PF_X)
    }

    fn loaded(&self, flags: u32) -> Vec<Segment> {
        let segment = |extent: Extent| {
            let addresses = extent.address..extent.address.checked_add(extent.size)?;
            Some(Segment { addresses, file_offset: extent.file_offset })
        };
        self.extents(elf::PT_LOAD, flags).filter_map(segment).collect()
    }

    /// Where the executable segments begin. A debug file tells that too.
    pub fn code_starts(&self) -> Vec<u64> {
        let endian = self.endian;
        let loaded = self.program_headers.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
        loaded
            .filter(|it| it.p_flags(endian) & elf::PF_X != 0)
            .map(|it| it.p_vaddr(endian))
            .collect()
    }

    /// False for a debug file.
    pub fn has_code(&self) -> bool {
        let has_text = self.section_table().is_empty() || !self.sections(".text").is_empty();
        has_text && self.code_segments().iter().any(|segment| !segment.addresses.is_empty())
    }

    /// From `address` to the end of the loaded segment that has it.
    pub fn extent_at(&self, address: u64) -> Option<Extent> {
        self.extents(elf::PT_LOAD, 0).find_map(|extent| {
            let into = address.checked_sub(extent.address)?;
            (into < extent.size).then(|| extent.skip(into))
        })
    }

    /// The bytes from `address` to the end of their segment.
    pub fn bytes_at(&self, address: u64) -> &[u8] {
        self.extent_at(address).map_or(&[], |extent| self.data(extent))
    }

    /// Run-time address minus the file's own, for an executable mapping of it.
    pub fn load_bias(&self, mapping: Range<u64>, file_offset: FileOffset) -> Option<u64> {
        bias(&self.code_segments(), mapping, file_offset)
    }

    /// The same for any mapping of it.
    pub fn bias_of_any(&self, mapping: Range<u64>, file_offset: FileOffset) -> Option<u64> {
        bias(&self.loaded(0), mapping, file_offset)
    }

    pub fn role(&self) -> Role {
        if self.header.e_type(self.endian) == elf::ET_EXEC
            || self.segment(elf::PT_INTERP).is_some()
            || self.dynamic_value(elf::DT_FLAGS_1).unwrap_or(0) & u64::from(elf::DF_1_PIE) != 0
        {
            Role::Executable
        } else if self.dynamic_value(elf::DT_NEEDED).is_none() {
            Role::Freestanding
        } else {
            Role::Library
        }
    }

    /// The segments of a `PT_*` kind that have all these `PF_*` flags.
    pub fn extents(&self, kind: u32, flags: u32) -> impl Iterator<Item = Extent> {
        let endian = self.endian;
        self.program_headers
            .iter()
            .filter(move |it| it.p_type(endian) == kind && it.p_flags(endian) & flags == flags)
            .map(move |it| Extent {
                address: it.p_vaddr(endian),
                file_offset: FileOffset(it.p_offset(endian)),
                size: it.p_filesz(endian),
            })
            .filter(|extent| extent.size != 0)
    }
}

/// Segments can share a page of the file, so a mapping can hold bytes of several. It belongs to
/// the one whose pages it matches best.
pub(super) fn bias(
    segments: &[Segment],
    mapping: Range<u64>,
    file_offset: FileOffset,
) -> Option<u64> {
    let mapped =
        file_offset.0..file_offset.0.checked_add(mapping.end.checked_sub(mapping.start)?)?;
    let candidate = |segment: &Segment| {
        let start = segment.file_offset.0;
        let end = start.checked_add(segment.addresses.end - segment.addresses.start)?;
        let shared = end.min(mapped.end).saturating_sub(start.max(mapped.start));
        let shift = segment.addresses.start.wrapping_sub(start);
        let bias = mapping.start.wrapping_sub(file_offset.0).wrapping_sub(shift);
        let fit =
            |page: u64| {
                let pages = start - start % page..end.checked_next_multiple_of(page)?;
                let is_part = pages.start <= mapped.start && mapped.end <= pages.end;
                // Loaders first map a whole file's span the way its first segment needs it.
                let starts_alike = pages.start == mapped.start;
                (mapping.start | mapped.start | mapped.end | shift)
                    .is_multiple_of(page)
                    .then_some((pages == mapped, is_part, starts_alike))
            };
        (shared != 0).then(|| (CPU_PAGE_SIZES.map(fit).into_iter().max(), shared, bias))
    };
    segments.iter().filter_map(candidate).max().map(|(_, _, bias)| bias)
}
