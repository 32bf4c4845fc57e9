//! Inlined functions and source lines, by way of addr2line. It sees bytes, and opens no files.

use std::sync::Arc;

use addr2line::Context;
use bytes::Bytes;
use foldhash::HashMap;
use gimli::{NativeEndian, SectionId};
use object::{elf, read::elf::SectionHeader as _};

use super::{
    Name,
    reader::{Data, Reader},
    units::Units,
};
use crate::{
    sampler::process::DebugFile,
    sys::{
        file::Kept,
        memory::{Purpose, Reservation},
        patience::survive,
    },
    tables::{
        elf::Packed,
        symbols::sections::{MAX_INFLATED_BYTES, Sections},
    },
};

/// Those that names and lines are in.
const SECTIONS: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
const MAX_INLINED_CALLS: usize = 1024;

pub struct Dwarf {
    units: Units,
    /// The units may be read only while these are as they were.
    files: Vec<Arc<Kept>>,
    _reservation: Reservation,
}

struct Content(Arc<Kept>);

impl AsRef<[u8]> for Content {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Dwarf {
    pub fn open(file: &Arc<Kept>, supplement: Option<&DebugFile>) -> Option<Self> {
        let (mut files, mut reservation) = (vec![Arc::clone(file)], Reservation::default());
        let mut dwarf = load(file, &mut reservation)?;
        if let Some(supplement) = supplement
            && let Some(shared) = load(&supplement.file, &mut reservation)
        {
            dwarf.set_sup(shared);
            files.push(Arc::clone(&supplement.file));
        }
        Some(Self { units: survive(|| Units::index(dwarf))?, files, _reservation: reservation })
    }

    pub fn release_pages(&self) {
        self.files.iter().for_each(|file| file.release_pages());
    }

    /// The functions at `address`, innermost first. The last has an empty name if only its source
    /// line is certain.
    pub fn at(&mut self, address: u64) -> Option<Vec<Name>> {
        let unchanged = || self.files.iter().all(|file| file.is_unchanged());
        unchanged()
            .then(|| survive(|| look_up(self.units.context(address)?, address)))?
            .filter(|_| unchanged())
    }
}

fn look_up(context: &Context<Reader>, address: u64) -> Option<Vec<Name>> {
    let mut frames = context.find_frames(address).skip_all_loads().ok()?;
    let (mut names, mut outermost) = (Vec::<Name>::new(), None);
    while let Some(frame) = frames.next().ok()? {
        let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let source = frame.location.as_ref();
        names.pop_if(|inlined| inlined.system_name.is_empty());
        names.push(Name {
            source_file: source.and_then(|at| at.file).unwrap_or_default().to_owned(),
            line: source.and_then(|at| at.line).unwrap_or(0),
            ..Name::of_symbol(&symbol.unwrap_or_default())
        });
        outermost = frame.dw_die_offset;
        if names.len() > MAX_INLINED_CALLS {
            return None;
        }
    }
    // Linkers leave the entries of discarded functions at 0, where they overlap real code.
    let start = outermost.and_then(|entry| start_of(context, entry, address));
    (start != Some(0)).then_some(names)
}

fn start_of(context: &Context<Reader>, entry: gimli::UnitOffset, address: u64) -> Option<u64> {
    let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
    Some(unit.die_ranges(&unit.entry(entry).ok()?).ok()?.next().ok()??.begin)
}

fn load(file: &Arc<Kept>, reservation: &mut Reservation) -> Option<gimli::Dwarf<Reader>> {
    let sections = Sections::of(file)?;
    let find = |id: SectionId| match sections.named(id.name()) {
        Some(header) => Some((id, header, false)),
        None => Some((id, sections.named(&id.name().replacen('.', ".z", 1))?, true)),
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
    let claimed = packed.iter().fold(0u64, |sum, (_, section)| sum.saturating_add(section.size));
    if claimed > MAX_INFLATED_BYTES {
        log::debug!("skipping debug information that inflates to {claimed} bytes");
        return None;
    }
    reservation.grow(claimed, Purpose::Lines).then_some(())?;
    for (id, section) in packed {
        contents.insert(id, Data(section.inflate()?.into()));
    }
    let mut section = |id| Reader::new(contents.remove(&id).unwrap_or_default(), NativeEndian);
    gimli::Dwarf::load(|id| Ok::<_, ()>(section(id))).ok()
}
