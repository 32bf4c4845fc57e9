//! Finds the DWARF that `-gsplit-dwarf` has left out of a binary.

use std::{path::Path, sync::Arc};

use super::{locate, root::Root};
use crate::{sampler::kernel::events::Mapped, sys::file::Kept, tables::elf::Binary};

/// Of its strings. A binary with split DWARF has hardly any others.
const SEARCHED_BYTES: usize = 1 << 20;

pub struct Split {
    /// The `.dwp` file beside the binary.
    pub package: Option<Arc<Kept>>,
    viewer: Option<u32>,
    /// Of the root that has the binary.
    home: Option<(u64, u64)>,
}

impl Split {
    pub fn is_wanted_by(binary: &Binary) -> bool {
        let section = |name| Some(binary.data(binary.sections(name).first()?.extent));
        let names_one = |strings: &[u8]| {
            memchr::memmem::find(&strings[..strings.len().min(SEARCHED_BYTES)], b".dwo\0").is_some()
        };
        section(".debug_addr").is_some()
            && (section(".debug_gnu_pubnames").is_some()
                || section(".debug_str").is_some_and(names_one))
    }

    pub fn under(root: &Root, viewer: Option<u32>, mapped: &Mapped) -> Self {
        let package = open(root, &mapped.file.path.with_added_extension("dwp"));
        Self { package, viewer, home: root.identity() }
    }

    /// A program can have thousands, so each is opened only when a sample needs it.
    pub fn unit(&self, path: &Path) -> Option<Arc<Kept>> {
        let is_home = |root: &Root| self.home.is_some() && root.identity() == self.home;
        open(&locate::roots(self.viewer.as_slice()).find(|(_, root)| is_home(root))?.1, path)
    }
}

fn open(root: &Root, path: &Path) -> Option<Arc<Kept>> {
    Some(Arc::clone(Binary::open(root.open(path)?).ok()?.file()))
}
