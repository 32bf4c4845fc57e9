//! Uprobes and USDT probes.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use anyhow::{Result, ensure};
use sframe_common::{arch::HOST, probe::space};

use super::{
    arguments::{self, Convention},
    field::Field,
    found::{Found, Kind},
    program::{Candidate, Program},
    suggest::{not_found, select},
    usdt,
    wildcard::Wildcard,
};
use crate::tables::symbols::{alias_rank, readable};

/// The most that the note of a USDT probe lists.
const MAX_ARGUMENTS: usize = 12;

/// `place` is a function, a pattern, `FUNCTION+OFFSET`, `FILE+ADDRESS`, or an address with `0x`.
pub fn uprobes(candidates: Vec<Candidate>, file: &str, place: &str) -> Result<Vec<Found>> {
    let number = |text: &str| {
        text.strip_prefix("0x")
            .map_or(text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
    };
    let (symbol, offset) = place
        .rsplit_once('+')
        .and_then(|(symbol, offset)| Some((symbol, number(offset)?)))
        .unwrap_or((place, 0));
    let mut found = Vec::new();
    for candidate in candidates {
        let program = Rc::new(Program::read(candidate)?);
        let mut starts: BTreeSet<u64> = match number(place) {
            Some(address) => [address].into(),
            None => program.starts_of(symbol).into_iter().collect(),
        };
        // As profiles call a function that has no name.
        if starts.is_empty() && offset != 0 && program.path().file_name() == Some(symbol.as_ref()) {
            starts.insert(0);
        }
        let is_chooser =
            |start: &u64| number(place).is_none() && program.symbols.is_indirect(*start);
        ensure!(
            starts.is_empty() || !starts.iter().all(is_chooser),
            "{symbol} only chooses an implementation for this CPU, once: \
             trace that implementation by name or address"
        );
        starts.retain(|start| !is_chooser(start));
        let mut named: BTreeMap<u64, String> =
            starts.iter().map(|start| (start.saturating_add(offset), place.to_owned())).collect();
        if named.is_empty() && Wildcard::is_in(place) {
            named = matching(&program, &Wildcard::new(place));
        }
        if named.is_empty() {
            return Err(not_found(
                "function",
                symbol,
                program.functions().map(|it| readable(it.0)),
            ));
        }
        for (start, name) in named {
            found.push(uprobe(&program, &format!("uprobe:{file}:{name}"), start)?);
        }
    }
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

/// The functions that can be called, each under the best of its names that match.
fn matching(program: &Program, wildcard: &Wildcard) -> BTreeMap<u64, String> {
    let all = program.functions().map(|(symbol, start)| (start, readable(symbol)));
    let matches = |name: &str| {
        wildcard.matches(name)
            || name.split_once('(').is_some_and(|(bare, _)| wildcard.matches(bare))
    };
    let mut found: Vec<_> =
        all.filter(|(_, name)| !name.contains(".cold") && matches(name)).collect();
    found.retain(|(start, _)| !program.symbols.is_indirect(*start));
    found.sort_by(|(_, a), (_, b)| {
        alias_rank(b.as_bytes(), false).cmp(&alias_rank(a.as_bytes(), false))
    });
    found.into_iter().collect()
}

fn uprobe(program: &Rc<Program>, name: &str, start: u64) -> Result<Found> {
    let convention = if program.is_compiled_go(start) { Convention::Go } else { Convention::C };
    let mut fields = convention.fields(space::USER);
    let is_inside = program.function_at(start).is_some_and(|function| function.start != start)
        && program.symbols.starting_at(start).is_none();
    let point = program.point([start], 0)?;
    if is_inside {
        fields.retain(|field| !field.is_of_end());
        return Ok(Found::new(name, fields, Kind::Point(point)));
    }
    Ok(Found::new(name, fields, Kind::Function { program: Rc::clone(program), start }))
}

/// `pattern` is for `PROVIDER:NAME`.
pub fn usdt(candidates: Vec<Candidate>, file: &str, pattern: &str) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for candidate in candidates {
        let notes = usdt::notes(&candidate.binary);
        let names: Vec<_> =
            notes.iter().map(|note| format!("{}:{}", note.provider, note.name)).collect();
        let selected = select("USDT probe", pattern, names.iter().map(String::as_str))?;
        let program = Program::read(candidate)?;
        for (note, name) in
            notes.iter().zip(&names).filter(|(_, name)| selected.contains(name.as_str()))
        {
            let field = |position| {
                let locator = arguments::of_usdt(HOST.machine, &note.arguments, position).ok()?;
                Some(Field::argument(position, locator, space::USER))
            };
            let kind = Kind::Point(program.point([note.address], note.semaphore)?);
            let fields = (0..MAX_ARGUMENTS).filter_map(field).collect();
            found.push(Found::new(&format!("usdt:{file}:{name}"), fields, kind));
        }
    }
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}
