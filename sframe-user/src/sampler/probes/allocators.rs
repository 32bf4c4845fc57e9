//! The functions that hand out memory and take it back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, ensure};
use sframe_common::probe::{
    Locator, Probe, action,
    calls::Block,
    context,
    filter::{ACCEPT, REJECT, Test, comparison},
};

use super::{
    Plan, Viewpoint,
    arguments::{Convention, in_register},
    library,
    plan::{Site, probe},
    program::{Candidate, Program},
    timing,
};
use crate::{
    sampler::kernel::Place,
    tables::{elf::Role, symbols::Exports},
};

/// jemalloc can be built with these before its names.
const PREFIXES: [&str; 3] = ["", "je_", "_rjem_"];

/// A probe's label. The first takes blocks, and the others bring their fields: the result, the
/// duration, and then the arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryCall {
    Allocate,
    Map,
    Unmap,
    Remap,
}

impl MemoryCall {
    pub const ALL: [Self; 4] = [Self::Allocate, Self::Map, Self::Unmap, Self::Remap];
}

#[derive(Clone, Copy)]
enum Effect {
    /// The arguments whose product is the size.
    Allocates(&'static [usize]),
    Reallocates,
    /// As `posix_memalign` does.
    AllocatesThroughPointer,
    Frees,
    Maps(MemoryCall),
}

fn effect(symbol: &str) -> Option<Effect> {
    let name = PREFIXES.iter().rev().find_map(|prefix| symbol.strip_prefix(prefix))?;
    Some(match name {
        "malloc" | "valloc" | "pvalloc" | "mallocx" => Effect::Allocates(&[0]),
        "calloc" => Effect::Allocates(&[0, 1]),
        "aligned_alloc" | "memalign" => Effect::Allocates(&[1]),
        "posix_memalign" => Effect::AllocatesThroughPointer,
        "realloc" | "rallocx" => Effect::Reallocates,
        "free" | "cfree" | "free_sized" | "free_aligned_sized" | "dallocx" | "sdallocx" => {
            Effect::Frees
        }
        "mmap" | "mmap64" | "__mmap" | "__mmap64" => Effect::Maps(MemoryCall::Map),
        "munmap" | "__munmap" => Effect::Maps(MemoryCall::Unmap),
        "mremap" | "__mremap" => Effect::Maps(MemoryCall::Remap),
        // C++'s operators. Those of its own library only call the others, and get no probe.
        _ if is_operator(name, ["_Znwm", "_Znam"]) => Effect::Allocates(&[0]),
        _ if is_operator(name, ["_ZdlPv", "_ZdaPv"]) => Effect::Frees,
        _ => return None,
    })
}

/// With any of the standard further parameters: a size, an alignment, and `nothrow`.
fn is_operator(name: &str, forms: [&str; 2]) -> bool {
    forms.iter().filter_map(|form| name.strip_prefix(form)).any(|rest| {
        let parameters = ["m", "St11align_val_t", "RKSt9nothrow_t"].into_iter();
        parameters.fold(rest, |rest, it| rest.strip_prefix(it).unwrap_or(rest)).is_empty()
    })
}

/// `more` are files besides the target's own.
pub fn plan_allocations(viewpoint: &Viewpoint, more: &[String]) -> Result<Plan> {
    let mut candidates = library::all(viewpoint);
    candidates.retain(may_allocate);
    for name in more {
        let is_new = |it: &Candidate| {
            candidates
                .iter()
                .all(|known| known.binary.file().subject() != it.binary.file().subject())
        };
        let new: Vec<_> = library::find(name, viewpoint)?.into_iter().filter(is_new).collect();
        candidates.extend(new);
    }
    let names = ["malloc", "mmap", "munmap", "mremap"].map(str::to_owned);
    let mut plan = Plan { names: names.into(), ..Plan::default() };
    for candidate in candidates {
        let program = Program::read(candidate)?;
        let sites = sites(&program)
            .with_context(|| format!("cannot follow the allocator in {:?}", program.path()))?;
        plan.sites.extend(sites);
    }
    ensure!(
        !plan.sites.is_empty(),
        "no file of the target's has a function called malloc. A stripped static program needs its \
         debug file, and Go has a heap profile of its own. --allocator names a file that is loaded later"
    );
    // `realloc` both ends a block and begins one.
    let does = |site: &Site, action| site.probe.actions & action != 0;
    let order = |site: &Site| {
        (
            does(site, action::OPENS),
            site.probe.label == MemoryCall::Map as u32
                || (does(site, action::ALLOCATES) && !does(site, action::RELEASES)),
        )
    };
    plan.sites.sort_by_key(order);
    Ok(plan)
}

/// Reading all symbols of every file would take long. A program's may be in its debug file.
fn may_allocate(candidate: &Candidate) -> bool {
    let exports = Exports::of(&candidate.binary, false);
    candidate.binary.role() == Role::Executable
        || PREFIXES.iter().any(|prefix| exports.find(&format!("{prefix}malloc")).is_some())
}

fn sites(program: &Program) -> Result<Vec<Site>> {
    let named = program.symbols.all().filter_map(|(symbol, start)| {
        let symbol = str::from_utf8(symbol).ok()?;
        Some((start, (symbol, effect(symbol)?)))
    });
    let named: Vec<_> = named.filter(|(start, _)| !program.symbols.is_indirect(*start)).collect();
    if !named.iter().any(|(_, (symbol, _))| symbol.ends_with("malloc")) {
        return Ok(Vec::new());
    }
    log::debug!("following the allocator in {:?}", program.path());
    let (mut frees, mut returns, mut copies) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut openers = Vec::new();
    for (start, (symbol, effect)) in BTreeMap::from_iter(named) {
        let Some(probe) = opener(effect) else {
            frees.insert(start);
            continue;
        };
        let ends =
            timing::ends(program, start).with_context(|| format!("cannot see {symbol} return"))?;
        // `calloc` can end in `memset`, and `realloc` in `memcpy`, which return their first argument.
        let is_copy = |target| {
            let symbol = || Some(String::from_utf8_lossy(program.symbols.starting_at(target)?));
            program
                .stub_at(target)
                .or_else(symbol)
                .is_some_and(|it| ["", "memset", "memcpy", "memmove"].contains(&&*it))
        };
        copies.extend(
            ends.departures.iter().filter(|(_, target)| is_copy(*target)).map(|(jump, _)| *jump),
        );
        returns.extend(ends.returns);
        openers.push((BTreeSet::from([start]), probe));
    }
    let closer = || probe(0, action::CLOSES | action::OUTERMOST);
    let mut before_copy = closer();
    before_copy.result_word = argument(0).offset / 8;
    let all = [(frees, probe(0, action::RELEASES)), (returns, closer()), (copies, before_copy)];
    let all = all.into_iter().chain(openers).filter(|(addresses, _)| !addresses.is_empty());
    all.map(|(addresses, probe)| {
        Ok(Site { place: Place::Point(program.point(addresses, 0)?), probe })
    })
    .collect()
}

fn argument(position: usize) -> Locator {
    in_register(Convention::C.registers()[position])
}

fn opener(effect: Effect) -> Option<Box<Probe>> {
    let (result, one) = (Locator::at(context::RESULT), Locator::constant(1));
    let block = |address, factors: &[usize]| -> [Locator; Block::FIELDS] {
        [address, argument(factors[0]), factors.get(1).map_or(one, |it| argument(*it)), argument(0)]
    };
    let mut probe = probe(MemoryCall::Allocate as u32, action::OPENS | action::OUTERMOST);
    let (actions, fields) = match effect {
        Effect::Frees => return None,
        Effect::Allocates(factors) => (action::ALLOCATES, block(result, factors).to_vec()),
        Effect::Reallocates => (action::ALLOCATES | action::RELEASES, block(result, &[1]).to_vec()),
        Effect::AllocatesThroughPointer => {
            probe.filter.first = 0;
            probe.filter.tests[0] = Test {
                constant: 0,
                left: Block::FIELDS as u16,
                right: u16::MAX,
                comparison: comparison::EQUAL,
                is_signed: 0,
                if_true: ACCEPT,
                if_false: REJECT,
            };
            let address = Locator { is_address: 1, ..argument(0) };
            (
                action::ALLOCATES,
                [&block(address, &[2])[..], &[Locator { unused_bits: 32, ..result }]].concat(),
            )
        }
        Effect::Maps(call) => {
            probe.label = call as u32;
            let fields =
                [result, Locator::at(context::DURATION)].into_iter().chain((0..4).map(argument));
            (action::SHOWS_FIELDS, fields.collect())
        }
    };
    probe.actions |= actions;
    probe.field_count = fields.len() as u16;
    probe.fields[..fields.len()].copy_from_slice(&fields);
    Some(probe)
}
