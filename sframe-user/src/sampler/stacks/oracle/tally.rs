//! Judges walks, and counts them by outcome and by place.

use std::{collections::BTreeMap, fmt};

use sframe_common::stop::Stop;

use super::walker::{self, Mapping, Walk};
use crate::names::Namer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Right,
    /// During `longjmp` or the like, the walk gave exactly the stack that the jump went to.
    Destination,
    /// The frames are true, but some are missing, and the walk says so.
    Incomplete(Stop),
    Wrong,
}

/// A walk that was not right, and the callers that it should have found.
pub struct Miss {
    pub walk: Walk,
    pub callers: Vec<u64>,
}

#[derive(Default)]
pub struct Tally {
    outcomes: BTreeMap<Outcome, u64>,
    /// By the function of the last true frame: a count, and the first example.
    places: BTreeMap<(Outcome, String), (u64, String)>,
    namer: Namer,
}

impl Tally {
    pub fn add_right(&mut self) {
        *self.outcomes.entry(Outcome::Right).or_default() += 1;
    }

    /// `destination` is the stack after the non-local jump that the function went on to make.
    pub fn add_miss(&mut self, miss: &Miss, destination: Option<&[u64]>, mappings: &[Mapping]) {
        let Miss { walk, callers } = miss;
        let (pc, found) = walk.frames.split_first().expect("the PC is in a file");
        let agreed = found.iter().zip(callers).take_while(|(found, real)| found == real).count();
        let mut place = |address: Option<&u64>| Spot::at(&mut self.namer, mappings, address);
        let (leaf, last) = (place(Some(pc)), place(walk.frames.get(agreed)));
        let (first_false, real) = (found.get(agreed), callers.get(agreed));

        let outcome = match walk.stop {
            Some(stop) if first_false.is_none() => Outcome::Incomplete(stop),
            None if destination == Some(found) => Outcome::Destination,
            _ => Outcome::Wrong,
        };
        *self.outcomes.entry(outcome).or_default() += 1;

        let (first_false, real) = (place(first_false), place(real));
        let example = format!("at {leaf}, {last} led to {first_false} instead of {real}");
        let key = (outcome, format!("{} {}", last.file, last.function));
        self.places.entry(key).or_insert((0, example)).0 += 1;
    }

    pub fn count(&self, select: impl Fn(Outcome) -> bool) -> u64 {
        self.outcomes.iter().filter(|(outcome, _)| select(**outcome)).map(|(_, count)| count).sum()
    }
}

#[derive(Default)]
struct Spot {
    file: String,
    function: String,
    /// The file's own.
    address: u64,
}

impl Spot {
    fn at(namer: &mut Namer, mappings: &[Mapping], address: Option<&u64>) -> Self {
        let mapped = address.and_then(|it| Some((walker::mapping_at(mappings, *it)?, it)));
        let Some((Mapping { module, bias, .. }, address)) = mapped else { return Self::default() };
        let address = address.wrapping_sub(*bias);
        Self {
            file: module.path.file_name().unwrap().display().to_string(),
            function: namer.name(module, address).pop().unwrap().function,
            address,
        }
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.file.as_str() {
            "" => write!(f, "nothing"),
            file => write!(f, "{file}+{:#x}", self.address),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:9} instructions", self.count(|_| true))?;
        for (outcome, count) in &self.outcomes {
            writeln!(f, "{count:9} {outcome:?}")?;
            for ((_, place), (count, example)) in self.places.iter().filter(|it| it.0.0 == *outcome)
            {
                writeln!(f, "{count:15} in {place}; first {example}")?;
            }
        }
        Ok(())
    }
}
