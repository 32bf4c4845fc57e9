//! Where to see a function's calls end, without touching its stack. A return probe replaces the
//! return address, which kills a Go program whose stack moves, and a C++ one that throws.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::program::Program;
use crate::tables::rows::Ends;

/// Each is a breakpoint.
const MAX_ENDS: usize = 1024;

pub struct Exits {
    pub ends: Ends,
    /// The instructions after its direct calls, if it can end in code that we do not follow.
    pub landings: Vec<u64>,
}

/// Follows jumps within the file, also through its stubs.
pub fn ends(program: &Program, start: u64) -> Result<Ends> {
    program.tables.ends(start, |target| {
        let target = match program.stub_at(target) {
            Some(name) if name.is_empty() => return None,
            Some(name) => {
                let own = program.symbols.all().find(|(symbol, _)| *symbol == name.as_bytes())?.1;
                Some(own).filter(|own| !program.symbols.is_indirect(*own))?
            }
            None => target,
        };
        Some((target, program.function_at(target).or_else(|| program.tables.run_from(target))?))
    })
}

/// By their starts. Searching the file for calls takes as long for one as for all.
pub fn exits(program: &Program, starts: &BTreeSet<u64>) -> BTreeMap<u64, Result<Exits>> {
    let all: BTreeMap<_, _> = starts.iter().map(|start| (*start, ends(program, *start))).collect();
    let may_depart = |ends: &Ends| ends.has_indirect_jumps || !ends.departures.is_empty();
    let departing = all.iter().filter(|(_, ends)| ends.as_ref().is_ok_and(may_depart));
    let departing = departing.map(|(start, _)| *start).collect();
    let sites = program.tables.call_sites(&departing, |address| program.function_at(address));
    let complete = |start: u64, ends: Ends| {
        let mut landings: Vec<_> = sites.iter().filter(|it| it.0 == start).map(|it| it.1).collect();
        if ends.returns.len() > MAX_ENDS {
            bail!("it has more than {MAX_ENDS} return instructions");
        }
        if landings.len() > MAX_ENDS {
            landings.clear();
        }
        if !ends.returns.is_empty() || !landings.is_empty() {
            return Ok(Exits { ends, landings });
        }
        match ends.departures.iter().find_map(|(_, target)| program.stub_at(*target)) {
            Some(name) if !name.is_empty() => {
                bail!(
                    "it ends by jumping to {name:?}, and its file has no call of it: time that function"
                )
            }
            _ if may_depart(&ends) => {
                bail!("it ends by jumping to other code, and its file has no call of it")
            }
            _ => bail!("it never returns"),
        }
    };
    all.into_iter()
        .map(|(start, ends)| (start, ends.and_then(|ends| complete(start, ends))))
        .collect()
}
