//! A file's DWARF sections, mapped or inflated.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use gimli::{NativeEndian, SectionId};
use object::{elf, read::elf::SectionHeader as _};

use super::reader::{Data, Reader};
use crate::{
    sys::{
        file::Kept,
        memory::{Purpose, Reservation},
    },
    tables::{
        elf::Packed,
        symbols::sections::{MAX_INFLATED_BYTES, Sections},
    },
};

/// Those that names and lines are in.
const SECTIONS: [SectionId; 11] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

struct Content(Arc<Kept>);

impl AsRef<[u8]> for Content {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

pub struct Contents(pub HashMap<SectionId, Data>);

impl Contents {
    pub fn of(
        file: &Arc<Kept>,
        name_of: fn(SectionId) -> Option<&'static str>,
        reservation: &mut Reservation,
    ) -> Option<Self> {
        let sections = Sections::of(file)?;
        let find = |id: SectionId| match sections.named(name_of(id)?) {
            Some(header) => Some((id, header, false)),
            None => Some((id, sections.named(&name_of(id)?.replacen('.', ".z", 1))?, true)),
        };
        // A supplement may hold nothing but strings.
        find(SectionId::DebugInfo).or_else(|| find(SectionId::DebugStr))?;
        let map = Bytes::from_owner(Content(Arc::clone(file)));

        let (mut contents, mut packed) = (HashMap::default(), Vec::new());
        for (id, header, is_gnu) in SECTIONS.into_iter().filter_map(find) {
            let stored = header.data(sections.endian, &*map).ok()?;
            if is_gnu {
                packed.push((id, Packed::gnu(stored)?));
            } else if header.sh_flags(sections.endian) & u64::from(elf::SHF_COMPRESSED) != 0 {
                packed.push((id, Packed::standard(stored, sections.endian)?));
            } else {
                contents.insert(id, Data(map.slice_ref(stored)));
            }
        }
        let claimed =
            packed.iter().fold(0u64, |sum, (_, section)| sum.saturating_add(section.size));
        if claimed > MAX_INFLATED_BYTES {
            log::debug!("skipping debug information that inflates to {claimed} bytes");
            return None;
        }
        reservation.grow(claimed, Purpose::Lines).then_some(())?;
        for (id, section) in packed {
            contents.insert(id, Data(section.inflate()?.into()));
        }
        Some(Self(contents))
    }

    pub fn reader(&self, id: SectionId) -> gimli::Result<Reader> {
        Ok(Reader::new(self.0.get(&id).cloned().unwrap_or_default(), NativeEndian))
    }
}

pub fn load(file: &Arc<Kept>, reservation: &mut Reservation) -> Option<gimli::Dwarf<Reader>> {
    let contents = Contents::of(file, |id| Some(id.name()), reservation)?;
    gimli::Dwarf::load(|id| contents.reader(id)).ok()
}
