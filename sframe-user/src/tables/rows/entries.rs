//! The entries of `.eh_frame` and `.debug_frame`, which differ only in how they are found.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{BaseAddresses, CieOrFde, CommonInformationEntry, UnwindSection};

use super::{
    dwarf::{Fde, Flattener},
    expression::Bytes,
    source::Function,
};

/// Functions' addresses, each with its FDE.
pub(super) type Found<'a> = Vec<(Range<u64>, Fde<'a>)>;

pub(super) struct Entries<'a, Section> {
    section: Section,
    bases: BaseAddresses,
    cies: HashMap<usize, gimli::Result<CommonInformationEntry<Bytes<'a>>>>,
}

impl<'a, Section: UnwindSection<Bytes<'a>> + Copy> Entries<'a, Section> {
    pub fn new(section: Section, bases: BaseAddresses) -> Self {
        Self { section, bases, cies: HashMap::default() }
    }

    pub fn fde(&mut self, offset: usize) -> Option<Fde<'a>> {
        let cie = |section: &Section, bases: &_, offset: Section::Offset| {
            let parse = || section.cie_from_offset(bases, offset);
            self.cies.entry(gimli::UnwindOffset::into(offset)).or_insert_with(parse).clone()
        };
        self.section.fde_from_offset(&self.bases, offset.into(), cie).ok()
    }

    /// Whether a CIE that was needed has letters that gimli does not know.
    pub fn has_unknown_augmentation(&self) -> bool {
        self.cies.values().any(|cie| matches!(cie, Err(gimli::Error::UnknownAugmentation)))
    }

    /// Each function's address and the offset of its FDE, ascending.
    pub fn index(mut self) -> Vec<(u64, usize)> {
        let (section, bases) = (self.section, self.bases.clone());
        let mut entries = section.entries(&bases);
        let mut index = Vec::new();
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Some(fde) = self.fde(entry.offset())
            {
                index.push((fde.initial_address(), fde.offset()));
            }
        }
        index.sort_unstable();
        index
    }

    pub fn functions(&self, found: Found<'a>, mut flattener: Flattener) -> Vec<Function> {
        let function = |(addresses, fde)| Function {
            spans: flattener.spans(&self.section, &self.bases, &fde, &addresses),
            addresses,
        };
        found.into_iter().map(function).collect()
    }
}
