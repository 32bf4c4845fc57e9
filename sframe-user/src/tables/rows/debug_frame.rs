//! Finds functions in `.debug_frame`. It has no index and may be compressed, so it is read only
//! once the other tables have left code uncovered.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use gimli::BaseAddresses;
use sframe_common::{
    arch::{Arch, Machine},
    rule::Source,
};

use super::{
    dwarf::Flattener,
    entries::{Entries, Found},
    expression::Bytes,
    source::{self, Function, RuleSource},
};
use crate::{
    sys::memory::Held,
    tables::elf::{Binary, Extent, Packed},
};

/// A section that is longer, once decompressed, is ignored.
const MAX_BYTES: u64 = 128 << 20;

/// Opens the debug file that has a binary's `.debug_frame`.
pub type Elsewhere = Arc<dyn Fn() -> Option<Binary> + Send + Sync>;

pub(super) struct DebugFrame {
    arch: Arch,
    elsewhere: Option<Elsewhere>,
    contents: OnceLock<Option<Contents>>,
}

struct Contents {
    debug_file: Option<Binary>,
    extent: Extent,
    decompressed: Option<Held<u8>>,
    /// Each function's address and the offset of its FDE, ascending.
    index: Held<(u64, usize)>,
}

impl DebugFrame {
    pub fn new(arch: Arch, elsewhere: Option<Elsewhere>) -> Self {
        Self { arch, elsewhere, contents: OnceLock::new() }
    }

    fn read(&self, binary: &Binary) -> Option<Contents> {
        let debug_file = self.elsewhere.as_ref().and_then(|open| open());
        let binary = debug_file.as_ref().unwrap_or(binary);
        let section = *binary.sections(".debug_frame").first()?;
        let extent = Some(section.extent).filter(|extent| is_within_limit(extent.size))?;
        let decompressed =
            if section.is_compressed { Some(decompress(&binary.packed(&section)?)?) } else { None };
        let bytes = decompressed.as_deref().unwrap_or(binary.data(extent));
        // The index is smaller than the frames.
        let index = Held::for_stacks(bytes.len() as u64, || self.open(binary, bytes).index());
        Some(Contents { debug_file, extent, decompressed, index })
    }

    fn open<'a>(&self, binary: &Binary, bytes: &'a [u8]) -> Frames<'a> {
        let mut section = gimli::DebugFrame::new(bytes, binary.byte_order());
        section.set_address_size(8);
        if self.arch.machine == Machine::Aarch64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        Entries::new(section, BaseAddresses::default())
    }

    fn search<'a>(
        &'a self,
        binary: &'a Binary,
        window: &Range<u64>,
    ) -> Option<(Frames<'a>, Found<'a>)> {
        let contents = self.contents.get_or_init(|| self.read(binary)).as_ref()?;
        let binary = contents.debug_file.as_ref().unwrap_or(binary);
        let bytes = contents.decompressed.as_deref().unwrap_or(binary.data(contents.extent));
        let (mut frames, index) = (self.open(binary, bytes), &contents.index);
        let read = |at: usize| frames.fde(index[at].1).map(|fde| (fde.len(), fde));
        let found = source::overlapping(window, index.len(), |at| index[at].0, read, |_| 0);
        Some((frames, found))
    }
}

impl RuleSource for DebugFrame {
    fn bounds(&self, binary: &Binary, window: &Range<u64>) -> Vec<Range<u64>> {
        let Some((_, found)) = self.search(binary, window) else { return Vec::new() };
        found.into_iter().map(|(addresses, _)| addresses).collect()
    }

    fn functions(&self, binary: &Binary, window: &Range<u64>) -> Vec<Function> {
        let Some((frames, found)) = self.search(binary, window) else { return Vec::new() };
        frames
            .functions(found, Flattener::new(binary, self.arch, Source::DebugFrame, window.clone()))
    }
}

type Frames<'a> = Entries<'a, gimli::DebugFrame<Bytes<'a>>>;

fn is_within_limit(bytes: u64) -> bool {
    if bytes > MAX_BYTES {
        log::warn!("a .debug_frame is over the limit of {} MiB, and is not used", MAX_BYTES >> 20);
    }
    bytes <= MAX_BYTES
}

fn decompress(packed: &Packed) -> Option<Held<u8>> {
    let size = Some(packed.size).filter(|size| is_within_limit(*size))?;
    let bytes = Held::for_stacks(size, || packed.inflate().unwrap_or_default());
    (!bytes.is_empty()).then_some(bytes)
}
