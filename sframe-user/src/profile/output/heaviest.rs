//! A profile's stacks one by one, the heaviest first.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::frames::{self, NamedFrame};
use crate::{
    profile::{Kind, Location, Profile, label},
    sys::text::printable,
};

/// The samples of one probe and process name that have the same frames.
pub struct Stack {
    pub probe: String,
    pub process: String,
    pub count: u64,
    pub value: u64,
    /// Leaf first.
    pub frames: Vec<NamedFrame>,
    pub stop: Option<String>,
}

/// For a profile that has a count and a value. Gives at most `limit`, and the number of all.
pub fn stacks(profile: &Profile, limit: usize) -> (Vec<Stack>, usize) {
    let mut totals = IndexMap::<_, [u64; 2], RandomState>::default();
    for sample in &profile.samples {
        let key =
            ([label::PROBE, label::PROCESS].map(|key| sample.text_label(key)), &*sample.locations);
        let total = totals.entry(key).or_default().iter_mut().zip(&sample.values);
        total.for_each(|(total, value)| *total = total.saturating_add_signed(*value));
    }
    totals.sort_by_key(|_, [_, value]| Reverse(*value));
    let stacks = totals.iter().take(limit).map(|((labels, stack), &[count, value])| {
        let [probe, process] = labels.map(|text| printable(text.unwrap_or_default()));
        let locations = || stack.iter().map(|at| &profile.locations[*at as usize]);
        let name =
            |it: &Location| Some(&*profile.functions[it.lines.first()?.function as usize].name);
        let stop = locations()
            .filter(|it| it.mapping.is_none())
            .find_map(|it| crate::profile::mark::reason(name(it)?));
        let frames = locations().flat_map(|it| named(profile, it)).collect();
        Stack { probe, process, count, value, frames, stop: stop.map(str::to_owned) }
    });
    (stacks.collect(), totals.len())
}

fn named(profile: &Profile, location: &Location) -> Vec<NamedFrame> {
    let Some(mapping) = profile.mapping_of(location) else { return Vec::new() };
    let kind: Kind = profile.kind_of(location);
    let frames = location.lines.iter().enumerate().map(|(depth, line)| {
        let function = &profile.functions[line.function as usize];
        let inlined = depth + 1 < location.lines.len();
        NamedFrame::new(
            kind,
            [&function.name, &function.source_file, &mapping.path],
            line.line,
            location.address,
            inlined,
        )
    });
    frames.collect()
}

/// `title` gives the line above each stack.
pub fn write(
    profile: &Profile,
    limit: usize,
    title: impl Fn(&Stack) -> String,
    out: &mut impl Write,
) -> io::Result<()> {
    let (stacks, count) = stacks(profile, limit);
    for stack in &stacks {
        writeln!(out, "{}", title(stack))?;
        frames::write(stack.frames.iter(), stack.stop.as_deref(), out)?;
    }
    match count - stacks.len() {
        0 => Ok(()),
        more => writeln!(out, "… and {more} more: -o FILE gets them all"),
    }
}
