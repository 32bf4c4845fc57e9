//! Gives addr2line one compilation unit at a time.
//!
//! Left to itself, it parses the head of every unit in a file, which for glibc takes 20 MiB.

use std::{cell::OnceCell, convert::Infallible, ops::Range, sync::Arc};

use addr2line::Context;
use foldhash::{HashMap, HashSet};
use gimli::{
    AbbreviationsCacheStrategy, DebugInfoOffset, Dwarf, NativeEndian, Reader as _, Section as _,
    Unit, constants,
};

use super::reader::Reader;
use crate::sys::memory::{self, Purpose, Reservation};

// About how many times its size each part takes once addr2line has parsed it.
pub const ENTRIES_GROWTH: u64 = 2;
const LINES_GROWTH: u64 = 6;
const UNIT_BYTES: u64 = 16 << 10;
const MAX_RANGES: usize = 1 << 23;
/// Only code that was folded together belongs to several units.
const MAX_CANDIDATES: usize = 4;

pub struct Units {
    dwarf: Dwarf<Reader>,
    /// Ascending by start.
    ranges: Vec<(Range<u64>, DebugInfoOffset)>,
    opened: HashMap<DebugInfoOffset, Opened>,
    whole: OnceCell<Option<Parsed>>,
    _reservation: Reservation,
}

struct Parsed {
    context: Context<Reader>,
    _reservation: Reservation,
}

enum Opened {
    Alone(Box<Parsed>),
    /// It takes names from other units, as after LTO or dwz.
    WithOthers,
    Failed,
}

impl Units {
    pub fn index(dwarf: Dwarf<Reader>) -> Option<Self> {
        let (mut ranges, mut reservation) = (Vec::new(), Reservation::default());
        let mut add = |range: gimli::Range, unit| {
            // Linkers leave the entries of discarded functions at 0, where they overlap real code.
            if range.begin != 0 && range.begin < range.end {
                ranges.push((range.begin..range.end, unit));
            }
            let bytes = 2 * size_of::<(Range<u64>, DebugInfoOffset)>() as u64;
            (ranges.len() <= MAX_RANGES && reservation.grow(bytes, Purpose::Lines)).then_some(())
        };
        let (mut lists, mut listed) = (dwarf.debug_aranges.headers(), HashSet::default());
        while let Ok(Some(list)) = lists.next() {
            listed.insert(list.debug_info_offset());
            for entry in list.entries().flatten() {
                add(entry.range(), list.debug_info_offset())?;
            }
        }
        // clang lists none.
        for header in dwarf.units().map_while(Result::ok) {
            if let Some(offset) = header.debug_info_offset().filter(|it| !listed.contains(it))
                && let Ok(unit) = dwarf.unit(header)
                && let Ok(found) = dwarf.unit_ranges(&unit)
            {
                found.map_while(Result::ok).try_for_each(|range| add(range, offset))?;
            }
        }
        ranges.sort_unstable_by_key(|(range, _)| range.start);
        let (opened, whole) = Default::default();
        Some(Self { dwarf, ranges, opened, whole, _reservation: reservation })
    }

    pub fn context(&mut self, address: u64) -> Option<&Context<Reader>> {
        let before = self.ranges.partition_point(|(range, _)| range.start <= address);
        let mut candidates = self.ranges[..before].iter().rev().take(MAX_CANDIDATES);
        let (_, offset) = candidates.find(|(range, _)| range.contains(&address))?;
        let open = || open_unit(&self.dwarf, *offset).unwrap_or(Opened::Failed);
        match self.opened.entry(*offset).or_insert_with(open) {
            Opened::Alone(parsed) => Some(&parsed.context),
            Opened::WithOthers => {
                Some(&self.whole.get_or_init(|| open_all(&self.dwarf)).as_ref()?.context)
            }
            Opened::Failed => None,
        }
    }
}

fn open_unit(dwarf: &Dwarf<Reader>, offset: DebugInfoOffset) -> Option<Opened> {
    let unit = dwarf.unit(dwarf.debug_info.header_from_offset(offset).ok()?).ok()?;
    let length = unit.header.length_including_self();
    let lines = unit.line_program.as_ref().map_or(0, |program| program.header().unit_length());
    let bytes = UNIT_BYTES + ENTRIES_GROWTH * length as u64 + LINES_GROWTH * lines as u64;
    let _reservation = memory::reserve(bytes, Purpose::Lines)?;
    if !stands_alone(&unit).ok()? {
        return Some(Opened::WithOthers);
    }
    let mut entries = dwarf.debug_info.reader().clone();
    entries.skip(offset.0).and_then(|()| entries.truncate(length)).ok()?;
    let mut alone = copy(dwarf, Some(entries));
    alone.sup = dwarf.sup().map(|shared| Arc::new(copy(shared, None)));
    Some(Opened::Alone(Box::new(Parsed { context: parse(alone)?, _reservation })))
}

fn open_all(dwarf: &Dwarf<Reader>) -> Option<Parsed> {
    let bytes = |dwarf: &Dwarf<Reader>| {
        UNIT_BYTES * dwarf.units().map_while(Result::ok).count() as u64
            + ENTRIES_GROWTH * dwarf.debug_info.reader().len() as u64
            + LINES_GROWTH * dwarf.debug_line.reader().len() as u64
    };
    let _reservation =
        memory::reserve(bytes(dwarf) + dwarf.sup().map_or(0, bytes), Purpose::Lines)?;
    let mut all = copy(dwarf, Some(dwarf.debug_info.reader().clone()));
    all.debug_aranges = dwarf.debug_aranges.clone();
    all.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
    Some(Parsed { context: parse(all)?, _reservation })
}

fn parse(dwarf: Dwarf<Reader>) -> Option<Context<Reader>> {
    let report = |error: &_| log::debug!("cannot read debug information: {error}");
    Context::from_dwarf(dwarf).inspect_err(report).ok()
}

/// `dwarf` with other entries, or none, and so without its list of their addresses.
fn copy(dwarf: &Dwarf<Reader>, entries: Option<Reader>) -> Dwarf<Reader> {
    let Ok(empty) =
        Dwarf::load(|_| Ok::<_, Infallible>(Reader::new(Default::default(), NativeEndian)));
    Dwarf {
        debug_info: entries.map_or(empty.debug_info, Into::into),
        sup: dwarf.sup.clone(),
        debug_abbrev: dwarf.debug_abbrev.clone(),
        debug_addr: dwarf.debug_addr.clone(),
        debug_line: dwarf.debug_line.clone(),
        debug_line_str: dwarf.debug_line_str.clone(),
        debug_str: dwarf.debug_str.clone(),
        debug_str_offsets: dwarf.debug_str_offsets.clone(),
        ranges: dwarf.ranges.clone(),
        ..empty
    }
}

fn stands_alone(unit: &Unit<Reader>) -> gimli::Result<bool> {
    let leads_outside = |attribute: &gimli::AttributeSpecification| {
        use constants::*;
        [DW_AT_abstract_origin, DW_AT_specification].contains(&attribute.name())
            && ![DW_FORM_ref1, DW_FORM_ref2, DW_FORM_ref4, DW_FORM_ref8, DW_FORM_ref_udata]
                .contains(&attribute.form())
    };
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        if let Some(entry) = entries.read_abbreviation()? {
            if entry.attributes().iter().any(leads_outside) {
                return Ok(false);
            }
            entries.skip_attributes(entry.attributes())?;
        }
    }
    Ok(true)
}
