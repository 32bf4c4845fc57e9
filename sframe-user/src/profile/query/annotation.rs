//! Where in one function the weight lies: by source line, and by address.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::{Result, bail};
use foldhash::HashSet;

use super::{Grain, Graph, Stacks, Total, Weight};
use crate::{
    profile::{Kind, Profile},
    sys::text::printable,
};

const CHOICES_SHOWN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine<'a> {
    pub file: &'a str,
    /// 0 if unknown.
    pub number: u32,
}

pub struct Annotation<'a> {
    pub function: Total,
    /// The heaviest first, with callees.
    pub lines: Vec<(SourceLine<'a>, Weight)>,
    /// By mapping and address, with the line's number. What is inlined there counts as its own.
    pub addresses: BTreeMap<u32, BTreeMap<u64, (u32, Weight)>>,
}

impl<'a> Annotation<'a> {
    pub fn of(profile: &'a Profile, wanted: &str) -> Result<Self> {
        let (stacks, mut graph) = (Stacks::of(profile, Grain::Functions), Graph::default());
        graph.add(&stacks, &profile.samples);
        let function = choose(graph.totals(), wanted.trim())?;
        let name = stacks.names.get_index_of(&function.name).map(|name| name as u32);
        let (mut lines, mut addresses) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        let (mut seen_lines, mut seen_locations) = (HashSet::default(), HashSet::default());
        for sample in profile.samples.iter().filter(|sample| sample.weight() > 0) {
            let add = |weight: &mut Weight, is_leaf: bool| {
                weight.total += sample.weight();
                weight.own += if is_leaf { sample.weight() } else { 0 };
            };
            for (depth, at) in sample.locations.iter().map(|at| *at as usize).enumerate() {
                let location = &profile.locations[at];
                let frames = location.lines.iter().zip(&stacks.by_location[at]).enumerate();
                for (inlined, (line, _)) in frames.filter(|(_, (_, it))| Some(**it) == name) {
                    let file = &profile.functions[line.function as usize].source_file;
                    let line = SourceLine { file, number: line.line };
                    if seen_lines.insert(line) {
                        add(lines.entry(line).or_default(), depth + inlined == 0);
                    }
                    if let Some(mapping) = location.mapping
                        && profile.kind_of(location) == Kind::Native
                        && seen_locations.insert(at)
                    {
                        let of_mapping = addresses.entry(mapping).or_default();
                        let entry = of_mapping.entry(location.address);
                        add(&mut entry.or_insert((line.number, Weight::default())).1, depth == 0);
                    }
                }
            }
            seen_lines.clear();
            seen_locations.clear();
        }
        let mut lines: Vec<(_, Weight)> = lines.into_iter().collect();
        lines.sort_by_key(|(_, weight)| Reverse((weight.total, weight.own)));
        Ok(Self { function, lines, addresses })
    }
}

/// By its whole name, its name without parameters, the end of that, or any part.
fn choose(mut totals: Vec<Total>, wanted: &str) -> Result<Total> {
    totals.sort_by_key(|it| Reverse(it.weight.total));
    let bare = |name: &'_ str| {
        let function = Kind::parse(name).1;
        let parameters =
            function.rfind(')').filter(|_| function.ends_with(')') || function.ends_with(" const"));
        parameters.and_then(|_| function.rsplit_once('(')).map_or(function, |it| it.0).to_owned()
    };
    let tests: [&dyn Fn(&str) -> bool; 4] = [
        &|name| name == wanted,
        &|name| bare(name) == wanted,
        &|name| bare(name).strip_suffix(wanted).is_some_and(|start| start.ends_with([':', '.'])),
        &|name| name.contains(wanted),
    ];
    let list = |totals: &[&Total]| {
        let names =
            totals.iter().take(CHOICES_SHOWN).map(|it| format!("\n  {}", printable(&it.name)));
        names.collect::<String>()
    };
    for test in tests {
        match totals.iter().filter(|it| test(&it.name)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            ref several => {
                bail!("{wanted:?} fits {} functions; give one:{}", several.len(), list(several))
            }
        }
    }
    totals.sort_by_key(|it| Reverse(it.weight.own));
    bail!(
        "no sampled function is called {wanted:?}; the hottest are:{}",
        list(&Vec::from_iter(&totals))
    )
}
