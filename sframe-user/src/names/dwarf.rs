//! Inlined functions and source lines, by way of addr2line.

use std::sync::Arc;

use addr2line::{Context, LookupContinuation as _, LookupResult};

use super::{Name, reader::Reader, sections::load, split::SplitUnits, units::Units};
use crate::{
    sampler::process::{DebugFile, Split},
    sys::{file::Kept, memory::Reservation, patience::survive},
};

const MAX_INLINED_CALLS: usize = 1024;

pub struct Dwarf {
    units: Units,
    split: Option<SplitUnits>,
    /// The units may be read only while these are as they were.
    files: Vec<Arc<Kept>>,
    _reservation: Reservation,
}

impl Dwarf {
    pub fn open(
        file: &Arc<Kept>,
        supplement: Option<&DebugFile>,
        split: Option<&Arc<Split>>,
    ) -> Option<Self> {
        let (mut files, mut reservation) = (vec![Arc::clone(file)], Reservation::default());
        let mut dwarf = load(file, &mut reservation)?;
        if let Some(supplement) = supplement
            && let Some(shared) = load(&supplement.file, &mut reservation)
        {
            dwarf.set_sup(shared);
            files.push(Arc::clone(&supplement.file));
        }
        files.extend(split.and_then(|it| it.package.clone()));
        let split = split.and_then(|it| survive(|| Some(SplitUnits::new(it))));
        Some(Self {
            units: survive(|| Units::index(dwarf))?,
            split,
            files,
            _reservation: reservation,
        })
    }

    pub fn release_pages(&self) {
        self.files.iter().for_each(|file| file.release_pages());
    }

    /// The functions at `address`, innermost first. The last has an empty name if only its source
    /// line is certain.
    pub fn at(&mut self, address: u64) -> Option<Vec<Name>> {
        let unchanged = || self.files.iter().all(|file| file.is_unchanged());
        unchanged()
            .then(|| survive(|| look_up(self.units.context(address)?, &mut self.split, address)))?
            .filter(|_| unchanged())
    }
}

fn look_up(
    context: &Context<Reader>,
    split: &mut Option<SplitUnits>,
    address: u64,
) -> Option<Vec<Name>> {
    let mut search = context.find_frames(address);
    let mut frames = loop {
        search = match search {
            LookupResult::Output(frames) => break frames.ok()?,
            LookupResult::Load { load, continuation } => {
                continuation.resume(split.as_mut().and_then(|it| it.load(&load)).map(Arc::new))
            }
        }
    };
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
