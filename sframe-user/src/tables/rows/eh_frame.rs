//! Finds functions in `.eh_frame`.

use std::{ops::Range, sync::OnceLock};

use gimli::{BaseAddresses, EhFrameHdr, Endianity, RunTimeEndian};
use sframe_common::{
    arch::{Arch, Machine},
    rule::Source,
};

use super::{
    augmentation::without_arm_letters,
    dwarf::Flattener,
    entries::{Entries, Found},
    expression::Bytes,
    source::{self, Function, RuleSource},
};
use crate::{
    sys::memory::Held,
    tables::elf::{Binary, Extent},
};

pub(super) struct EhFrame {
    arch: Arch,
    endian: RunTimeEndian,
    frames: Option<Extent>,
    header: Option<Extent>,
    /// Each function's address and the offset of its FDE. `None` where the header's table serves.
    index: OnceLock<Option<Held<(u64, usize)>>>,
    /// The frames as gimli can read them, copied only if it refuses the file's own.
    respelled: OnceLock<Held<u8>>,
}

/// How every linker starts `.eh_frame_hdr`: version 1, a 4-byte pointer to the frames, a 4-byte
/// count, and pairs of 4-byte offsets from the header.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

impl EhFrame {
    pub fn find(binary: &Binary, arch: Arch) -> Self {
        let endian = binary.byte_order();
        let header = binary.segment(object::elf::PT_GNU_EH_FRAME);
        let section = binary.sections(".eh_frame").first().map(|section| section.extent);
        // The header is what programs themselves unwind by, so it outranks the section table.
        let pointed_at = header.and_then(|header| {
            let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
            let parsed = EhFrameHdr::new(binary.data(header), endian).parse(&bases, 8).ok()?;
            binary.extent_at(parsed.eh_frame_ptr().direct().ok()?)
        });
        Self {
            arch,
            endian,
            frames: pointed_at.or(section),
            header,
            index: OnceLock::new(),
            respelled: OnceLock::new(),
        }
    }

    fn open<'a>(&self, bytes: &'a [u8], address: u64) -> Frames<'a> {
        let mut section = gimli::EhFrame::new(bytes, self.endian);
        section.set_address_size(8);
        if self.arch.machine == Machine::Aarch64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        Entries::new(section, BaseAddresses::default().set_eh_frame(address))
    }

    /// The length of the header's table, and a reader of its entries.
    fn header_table(&self, binary: &Binary) -> Option<(usize, impl Fn(usize) -> (u64, usize))> {
        let (header, frames, endian) = (self.header?, self.frames?, self.endian);
        let (fields, table) =
            binary.data(header).strip_prefix(&USUAL_HEADER)?.split_at_checked(8)?;
        let table = table.as_chunks::<8>().0.get(..endian.read_u32(&fields[4..]) as usize)?;
        let address =
            move |field: &[u8]| header.address.wrapping_add_signed(endian.read_i32(field).into());
        let entry = move |at: usize| {
            (address(&table[at]), address(&table[at][4..]).wrapping_sub(frames.address) as usize)
        };
        (!table.is_empty()).then_some((table.len(), entry))
    }

    fn build_index(&self, binary: &Binary, extent: Extent) -> Option<Held<(u64, usize)>> {
        if let Some((count, entry)) = self.header_table(binary)
            && (0..count).is_sorted_by_key(|at| entry(at).0)
        {
            return None;
        }
        // A copy of the frames, and an index that is smaller than they are.
        let peak = 2 * binary.data(extent).len() as u64;
        let frames = || without_arm_letters(binary.data(extent), self.endian);
        Some(Held::for_stacks(peak, || self.open(&frames(), extent.address).index()))
    }

    fn search<'a>(
        &'a self,
        binary: &'a Binary,
        window: &Range<u64>,
    ) -> Option<(Frames<'a>, Found<'a>)> {
        let extent = self.frames?;
        let index = self.index.get_or_init(|| self.build_index(binary, extent)).as_deref();
        let search = |bytes| {
            let mut frames = self.open(bytes, extent.address);
            let found = self.search_in(binary, &mut frames, index, window);
            (frames, found)
        };
        let (frames, found) = search(binary.data(extent));
        if frames.has_unknown_augmentation() {
            let bytes = binary.data(extent);
            let respell =
                || Held::for_stacks(bytes.len() as u64, || without_arm_letters(bytes, self.endian));
            return Some(search(self.respelled.get_or_init(respell)));
        }
        Some((frames, found))
    }

    fn search_in<'a>(
        &self,
        binary: &Binary,
        frames: &mut Frames<'a>,
        index: Option<&[(u64, usize)]>,
        window: &Range<u64>,
    ) -> Found<'a> {
        let mut search = |count, entry: &dyn Fn(usize) -> (u64, usize)| {
            let read = |at| {
                let (start, offset) = entry(at);
                let fde = frames.fde(offset).filter(|fde| fde.initial_address() == start)?;
                Some((fde.len(), fde))
            };
            source::overlapping(window, count, |at| entry(at).0, read, |_| 0)
        };
        match (index, self.header_table(binary)) {
            (Some(index), _) => search(index.len(), &|at| index[at]),
            (None, Some((count, entry))) => search(count, &entry),
            (None, None) => Vec::new(),
        }
    }
}

impl RuleSource for EhFrame {
    fn bounds(&self, binary: &Binary, window: &Range<u64>) -> Vec<Range<u64>> {
        let Some((_, found)) = self.search(binary, window) else { return Vec::new() };
        found.into_iter().map(|(addresses, _)| addresses).collect()
    }

    fn functions(&self, binary: &Binary, window: &Range<u64>) -> Vec<Function> {
        let Some((frames, found)) = self.search(binary, window) else { return Vec::new() };
        frames.functions(found, Flattener::new(binary, self.arch, Source::EhFrame, window.clone()))
    }
}

type Frames<'a> = Entries<'a, gimli::EhFrame<Bytes<'a>>>;
