//! What the kernel is to do at which places, for what a user has asked of some probes.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use bytemuck::Zeroable as _;
use sframe_common::probe::{Probe, action, context, filter::ACCEPT};

use super::{
    Mistake, Shown,
    arguments::RESULT_WORD,
    condition::{Condition, list_fields, slot},
    field::{DURATION, Field, RESULT},
    found::{Found, Kind},
    program::Program,
    timing::{self, Exits},
};
use crate::sampler::{
    kernel::{Needs, Place, Point, Reach},
    stacks::Sampler,
};

/// Each takes the kernel some tens of milliseconds to detach.
const MAX_PROBES: usize = 500;
const MAX_OPEN_CALLS: u32 = 1 << 18;

#[derive(Default)]
pub struct Request {
    pub condition: Option<String>,
    /// The field that weighs a hit.
    pub value: Option<String>,
    /// Whether hits bring their fields.
    pub shows_fields: bool,
    /// More of them, each a name, or `NAME:text`.
    pub shown: Vec<String>,
    /// If set, calls are timed, and those that take at least this long are hits.
    pub slower: Option<Duration>,
}

#[derive(Default)]
pub struct Plan {
    /// By label: each probe's name, and what its hits show.
    pub names: Vec<String>,
    pub shown: Vec<Vec<Shown>>,
    /// What ends a call or a block comes before what begins one, so that no end is missed.
    pub(super) sites: Vec<Site>,
}

pub(super) struct Site {
    pub place: Place,
    pub probe: Box<Probe>,
}

/// One that reads nothing, and lets every hit pass.
pub(super) fn probe(label: u32, actions: u32) -> Box<Probe> {
    let mut probe = Box::new(Probe {
        label,
        actions,
        result_word: RESULT_WORD,
        value_field: u16::MAX,
        ..Probe::zeroed()
    });
    probe.filter.first = ACCEPT.into();
    probe
}

impl Plan {
    pub fn new(mut probes: Vec<Found>, request: &Request) -> Result<Self> {
        let is_breakpoint = |it: &&Found| !matches!(it.kind, Kind::SystemCall(_));
        let count = probes.iter().filter(is_breakpoint).count();
        ensure!(
            count <= MAX_PROBES,
            "that is {count} probes, and the limit is {MAX_PROBES}: see `sframe trace --list`"
        );
        let condition =
            request.condition.as_ref().map(|it| Condition::parse(it, &probes)).transpose()?;
        let mut named: Vec<(&str, bool)> =
            condition.iter().flat_map(Condition::fields).map(|it| (it.0, it.2)).collect();
        let shown = request
            .shown
            .iter()
            .map(|it| it.strip_suffix(":text").map_or((&**it, false), |name| (name, true)));
        named.extend(shown);
        let names = || named.iter().map(|it| it.0).chain(request.value.as_deref());
        if let Some(name) = names().find(|name| probes.iter().all(|it| it.field(name).is_none())) {
            bail!(
                Mistake(format!("there is no field {name:?}")).followed_by(&list_fields(&probes))
            );
        }
        let needs_ends =
            request.slower.is_some() || names().any(|name| [RESULT, DURATION].contains(&name));
        let mut exits = if needs_ends { exits(&probes) } else { BTreeMap::new() };

        // Two patterns can select one probe.
        let mut seen = BTreeSet::new();
        probes.retain(|it| identity(it).is_none_or(|identity| seen.insert(identity)));
        let (mut plan, mut refusals) = (Self::default(), Vec::new());
        for found in probes {
            let label =
                plan.names.iter().position(|name| *name == found.name).unwrap_or(plan.names.len());
            let mut probe = probe(label as u32, 0);
            condition.iter().try_for_each(|condition| condition.compile(&found, &mut probe))?;
            let shown = read_fields(&found, request, (&named, needs_ends), &mut probe)?;
            let (name, exits) = (found.name.clone(), exits.remove(&key(&found)));
            match sites(found, probe, needs_ends, exits) {
                Ok(sites) => plan.sites.extend(sites),
                Err(error) => {
                    refusals.push(error.context(format!("cannot time {name}")));
                    continue;
                }
            }
            if label == plan.names.len() {
                plan.names.push(name);
                plan.shown.push(shown);
            }
        }
        if let Some(refusal) = refusals.pop_if(|_| plan.sites.is_empty()) {
            return Err(refusal);
        }
        refusals.iter().for_each(|refusal| log::warn!("{refusal:#}"));
        Ok(plan)
    }

    pub fn needs(&self) -> Needs {
        let does = |actions| self.sites.iter().any(|site| site.probe.actions & actions != 0);
        Needs {
            probes: self.sites.len() as u32,
            timed: if does(action::IS_TIMED) { self.names.len() as u32 } else { 0 },
            calls: if does(action::OPENS) { MAX_OPEN_CALLS } else { 0 },
            bursts: true,
            ..Needs::default()
        }
    }

    pub fn attach(&self, sampler: &mut Sampler, reach: &Reach) -> Result<()> {
        self.sites.iter().try_for_each(|Site { place, probe }| {
            let name = &self.names[probe.label as usize];
            sampler.attach(place, probe, reach).with_context(|| format!("cannot attach {name}"))
        })
    }
}

type FunctionKey = Option<(*const Program, u64)>;

fn key(found: &Found) -> FunctionKey {
    let Kind::Function { program, start } = &found.kind else { return None };
    Some((Rc::as_ptr(program), *start))
}

fn identity(found: &Found) -> Option<String> {
    match &found.kind {
        Kind::Function { program, start } => {
            Some(format!("{:?} {start}", program.tables.binary().file().subject()))
        }
        Kind::Point(Point::User { .. }) => None,
        _ => Some(found.name.clone()),
    }
}

fn exits(probes: &[Found]) -> BTreeMap<FunctionKey, Result<Exits>> {
    let mut by_program = BTreeMap::<_, (&Program, BTreeSet<u64>)>::new();
    for found in probes {
        if let Kind::Function { program, start } = &found.kind {
            by_program
                .entry(Rc::as_ptr(program))
                .or_insert((program, BTreeSet::new()))
                .1
                .insert(*start);
        }
    }
    let of_program = |(key, (program, starts))| {
        timing::exits(program, &starts)
            .into_iter()
            .map(move |(start, exits)| (Some((key, start)), exits))
    };
    by_program.into_iter().flat_map(of_program).collect()
}

/// `named` are those that the user has named, and whether as texts.
fn read_fields(
    found: &Found,
    request: &Request,
    (named, has_end): (&[(&str, bool)], bool),
    probe: &mut Probe,
) -> Result<Vec<Shown>> {
    let weight = if request.slower.is_some() { Some(DURATION) } else { request.value.as_deref() };
    if let Some(field) = weight.and_then(|name| found.field(name)) {
        let number =
            field.as_number().with_context(|| format!("{} is not a number", field.name))?;
        probe.value_field =
            slot(probe, number.locator).context("there are too many fields")? as u16;
    }
    if let Some(slower) = request.slower {
        probe.actions |= action::IS_TIMED;
        probe.slower = slower.as_nanos().try_into().unwrap_or(u64::MAX);
    }
    let mut shown = Vec::new();
    for field in found.fields.iter().filter(|_| request.shows_fields) {
        let mut uses = named.iter().filter(|(name, _)| field.is_called(name)).peekable();
        if found.has_own_fields() || uses.peek().is_some() || (has_end && field.is_of_end()) {
            let field: Field =
                uses.any(|it| it.1).then(|| field.as_text()).flatten().unwrap_or(field.clone());
            shown.extend(slot(probe, field.locator).map(|slot| Shown { field, slot }));
            probe.actions |= action::SHOWS_FIELDS;
        }
    }
    let ends = probe.fields[..probe.field_count.into()].iter().map(|locator| locator.offset + 8);
    probe.context_bytes = ends.filter(|end| *end <= context::RECORD_BYTES).max().unwrap_or(0);
    Ok(shown)
}

fn sites(
    found: Found,
    mut opener: Box<Probe>,
    needs_end: bool,
    exits: Option<Result<Exits>>,
) -> Result<Vec<Site>> {
    let (label, mut sites) = (opener.label, Vec::new());
    let mut close = |point, actions| {
        sites.push(Site {
            place: Place::Point(point),
            probe: probe(label, action::CLOSES | actions),
        })
    };
    let place = match found.kind {
        Kind::Point(_) if opener.actions & action::IS_TIMED != 0 => {
            bail!("it has no end: give a function, or a system call that returns")
        }
        Kind::Point(point) => Place::Point(point),
        Kind::SystemCall(number) => {
            opener.actions |= action::OPENS;
            Place::SystemCall(number)
        }
        Kind::KernelFunction(function) => {
            if needs_end {
                opener.actions |= action::OPENS;
                close(
                    Point::Kernel { function: function.clone(), on_return: true },
                    action::HAS_RETURNED,
                );
            }
            Place::Point(Point::Kernel { function, on_return: false })
        }
        Kind::Function { program, start } => {
            let entry = program.entry(start);
            if let Some(Exits { mut ends, landings }) = exits.transpose()? {
                let in_go = if program.is_compiled_go(start) { action::IN_GO } else { 0 };
                let loops = if ends.jumps_to_start && entry == start { action::LOOPS } else { 0 };
                // Two probes at one address run in no certain order.
                let closes = if ends.returns.remove(&entry) { action::CLOSES } else { 0 };
                opener.actions |= action::OPENS | in_go | loops | closes;
                if !ends.returns.is_empty() {
                    close(program.point(ends.returns, 0)?, in_go);
                }
                if !landings.is_empty() {
                    close(program.point(landings, 0)?, in_go | action::HAS_RETURNED);
                }
            }
            Place::Point(program.point([entry], 0)?)
        }
    };
    sites.push(Site { place, probe: opener });
    Ok(sites)
}
