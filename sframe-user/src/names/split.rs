//! The compilation units that lie in `.dwo` files, or in a package of them.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt as _, path::PathBuf, sync::Arc};

use addr2line::SplitDwarfLoad;
use bytes::Bytes;
use gimli::{Dwarf, DwarfPackage, NativeEndian, Reader as _, Section as _, SectionId};

use super::{
    reader::{Data, Reader},
    sections::Contents,
    units::ENTRIES_GROWTH,
};
use crate::{
    sampler::process::Split,
    sys::memory::{Purpose, Reservation},
    tables::symbols::sections::MAX_INFLATED_BYTES,
};

pub struct SplitUnits {
    files: Arc<Split>,
    package: Option<DwarfPackage<Reader>>,
    /// Many units can name one file, or a sparse one.
    copied_bytes: u64,
    reservation: Reservation,
}

impl SplitUnits {
    pub fn new(files: &Arc<Split>) -> Self {
        let mut reservation = Reservation::default();
        let package = files.package.as_ref().and_then(|file| {
            let contents = Contents::of(file, SectionId::dwo_name, &mut reservation)?;
            let empty = Reader::new(Data::default(), NativeEndian);
            DwarfPackage::load(|id| contents.reader(id), empty).ok()
        });
        Self { files: Arc::clone(files), package, copied_bytes: 0, reservation }
    }

    pub fn load(&mut self, wanted: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let packed =
            self.package.as_ref().and_then(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let dwarf = packed.or_else(|| self.load_file(wanted))?;
        let parsed = ENTRIES_GROWTH * dwarf.debug_info.reader().len() as u64;
        self.reservation.grow(parsed, Purpose::Lines).then_some(dwarf)
    }

    /// It is copied, since the next build rewrites it.
    fn load_file(&mut self, wanted: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let parts = [&wanted.comp_dir, &wanted.path].into_iter().flatten();
        let path: PathBuf = parts.map(|part| OsStr::from_bytes(part.bytes())).collect();
        let file = self.files.unit(&path)?;
        let mut contents = Contents::of(&file, SectionId::dwo_name, &mut self.reservation)?;
        let bytes = contents.0.values().map(|it| it.len() as u64).sum();
        self.copied_bytes =
            Some(self.copied_bytes + bytes).filter(|it| *it <= MAX_INFLATED_BYTES)?;
        self.reservation.grow(bytes, Purpose::Lines).then_some(())?;
        contents.0.values_mut().for_each(|it| *it = Data(Bytes::copy_from_slice(it)));

        let mut dwarf = Dwarf::load(|id| contents.reader(id)).ok()?;
        dwarf.make_dwo(&wanted.parent);
        let id = dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id;
        (id == Some(wanted.dwo_id) && file.is_unchanged()).then_some(dwarf)
    }
}
