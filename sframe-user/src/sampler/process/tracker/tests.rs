use std::collections::{BTreeMap, VecDeque};

use bytemuck::Zeroable;
use fastrand::Rng;
use sframe_common::{
    address::CodeAddress,
    mappings::Mapping,
    record::{Origin, SampleHeader},
    time::Time,
};

use super::{Change, Machine, Mapped, ProcessEntry, Scope, Tracker};
use crate::{
    sampler::process::space::tests::{SLOT_BYTES, mapped},
    sys::clock,
};

/// Above the kernel's limit, so that no real process is ever looked at.
const FIRST_PID: u32 = 1 << 23;

/// A process has slots, each of which a numbered file can fill.
#[derive(Clone, Default)]
struct Process {
    stamp: u64,
    files: BTreeMap<u64, u64>,
}

enum Event {
    Change(u32, Change),
    /// With the slot, its true file, and the one that the walker took it for.
    Sample(SampleHeader, u64, u64, Option<u64>),
    LossBegan,
    LossEnded,
}

#[derive(Default)]
struct Simulation {
    processes: BTreeMap<u32, Process>,
    /// By PID: the stamp, the version and the mappings.
    walker: BTreeMap<u32, (u64, u64, Vec<Mapping>)>,
    events: VecDeque<Event>,
    drops_events: bool,
    last_number: u64,
}

/// The file's number is the mapping's length too, by which the walker's copy is known.
fn file_in(slot: u64, file: u64) -> Mapped {
    let start = slot * SLOT_BYTES;
    Mapped { addresses: start..start + file, ..mapped(slot..slot + 1, file) }
}

impl Simulation {
    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn report(&mut self, pid: u32, change: Change) {
        self.events.extend((!self.drops_events).then_some(Event::Change(pid, change)));
    }

    fn exec(&mut self, pid: u32) {
        let stamp = self.number();
        self.processes.insert(pid, Process { stamp, ..Process::default() });
        self.report(pid, Change::Executed { name: (*b"program").into() });
    }

    fn fork(&mut self, parent: u32, pid: u32) {
        let (stamp, theirs) = (self.number(), self.processes[&parent].clone());
        let inherited = self.walker.get(&parent).filter(|it| it.0 == theirs.stamp).cloned();
        self.walker.extend(inherited.map(|(_, version, all)| (pid, (stamp, version, all))));
        self.processes.insert(pid, Process { stamp, ..theirs });
        self.report(pid, Change::Forked { parent });
    }

    fn exit(&mut self, pid: u32) {
        self.processes.remove(&pid);
        self.walker.remove(&pid);
        self.report(pid, Change::MainThreadExited);
    }

    fn map(&mut self, pid: u32, slot: u64) -> u64 {
        let file = self.number();
        self.processes.get_mut(&pid).unwrap().files.insert(slot, file);
        self.report(pid, Change::Mapped(file_in(slot, file)));
        file
    }

    fn sample(&mut self, pid: u32, slot: u64) {
        let Process { stamp, ref files } = self.processes[&pid];
        let Some(&file) = files.get(&slot) else { return };
        let entry = self.walker.get(&pid).filter(|it| it.0 == stamp);
        let taken_for = entry.and_then(|it| it.2.iter().find(|it| it.contains(slot * SLOT_BYTES)));
        let (origin, version) =
            (Origin { time: clock::now(), pid, tid: pid }, entry.map_or(0, |it| it.1));
        let header = SampleHeader { origin, stamp, version, ..Zeroable::zeroed() };
        self.events.push_back(Event::Sample(
            header,
            slot,
            file,
            taken_for.map(|it| it.length.into()),
        ));
    }

    fn set_losing(&mut self, drops_events: bool) {
        self.drops_events = drops_events;
        self.events.push_back(if drops_events { Event::LossBegan } else { Event::LossEnded });
    }
}

impl Machine for Simulation {
    fn name(&self, _: u32) -> Option<Box<[u8]>> {
        None
    }

    fn mappings(&self, pid: u32) -> Option<Vec<Mapped>> {
        Some(
            self.processes
                .get(&pid)?
                .files
                .iter()
                .map(|(slot, file)| file_in(*slot, *file))
                .collect(),
        )
    }

    fn is_gone(&self, pid: u32) -> bool {
        !self.processes.contains_key(&pid)
    }

    fn later_changes(&self, of: u32) -> Option<Vec<Change>> {
        let change = |event: &Event| match event {
            Event::Change(pid, change) if *pid == of => Some(Some(change.clone())),
            Event::LossBegan => Some(None),
            _ => None,
        };
        self.events.iter().filter_map(change).collect()
    }

    fn listed_pids(&self) -> Vec<u32> {
        self.walker.keys().copied().collect()
    }

    fn install(&mut self, pid: u32, entry: &ProcessEntry) -> bool {
        self.walker.insert(pid, (entry.stamp, entry.version, entry.mappings.to_vec()));
        true
    }

    fn clear(&mut self, pid: u32) {
        self.walker.remove(&pid);
    }
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Right,
    Stale,
    Unknown,
    Wrong,
}

/// Takes this many events, as the worker does.
fn follow(tracker: &mut Tracker<Simulation>, count: usize) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for _ in 0..count {
        let Some(event) = tracker.machine.events.pop_front() else { break };
        match event {
            Event::Change(pid, change) => tracker.apply(pid, change),
            Event::LossBegan => tracker.begin_loss(),
            Event::LossEnded => tracker.end_loss(),
            Event::Sample(header, slot, file, taken_for) => {
                let pid = header.origin.pid;
                tracker.prepare(&header);
                let (space, files) = tracker.space_and_files(pid);
                let found = space.and_then(|space| {
                    let mapping = space.find(CodeAddress(slot * SLOT_BYTES))?;
                    Some((space.module(mapping, files, [pid; 2]).1, mapping.since_version))
                });
                outcomes.push(match (found, taken_for) {
                    (None, _) => Outcome::Unknown,
                    (Some((ours, _)), _) if ours != file => Outcome::Wrong,
                    (Some((_, since)), Some(_)) if since > header.version => Outcome::Stale,
                    (_, Some(theirs)) if theirs != file => Outcome::Wrong,
                    _ => Outcome::Right,
                });
                tracker.install(pid);
            }
        }
    }
    outcomes
}

/// The walker has the first process's file in slot 1.
fn warm_tracker() -> Tracker<Simulation> {
    let mut tracker = Tracker::new(Scope::All, Simulation::default(), false);
    tracker.machine.exec(FIRST_PID);
    tracker.machine.map(FIRST_PID, 1);
    tracker.machine.sample(FIRST_PID, 1);
    assert_eq!(follow(&mut tracker, 9), [Outcome::Right]);
    tracker
}

#[test]
fn a_walk_with_a_replaced_mapping_is_known_as_stale() {
    let mut tracker = warm_tracker();
    tracker.machine.sample(FIRST_PID, 1);
    tracker.machine.map(FIRST_PID, 1);
    tracker.machine.sample(FIRST_PID, 1);
    assert_eq!(follow(&mut tracker, 9), [Outcome::Right, Outcome::Stale]);
    tracker.machine.sample(FIRST_PID, 1);
    assert_eq!(follow(&mut tracker, 9), [Outcome::Right]);
}

#[test]
fn a_child_that_is_gone_before_we_hear_of_it_has_its_parents_code_and_is_swept() {
    let (mut tracker, child) = (warm_tracker(), FIRST_PID + 1);
    tracker.machine.fork(FIRST_PID, child);
    tracker.machine.sample(child, 1);
    tracker.machine.exit(child);
    assert_eq!(follow(&mut tracker, 9), [Outcome::Right]);
    (0..2).for_each(|_| drop(tracker.sweep(Time::NEVER)));
    assert_eq!(Vec::from_iter(tracker.processes.keys()), [&FIRST_PID]);
    assert_eq!(tracker.machine.listed_pids(), [FIRST_PID]);
}

#[test]
fn a_loss_costs_only_the_code_that_came_meanwhile() {
    let mut tracker = warm_tracker();
    tracker.machine.set_losing(true);
    tracker.machine.map(FIRST_PID, 2);
    [1, 2].into_iter().for_each(|slot| tracker.machine.sample(FIRST_PID, slot));
    tracker.machine.set_losing(false);
    tracker.machine.sample(FIRST_PID, 2);
    assert_eq!(follow(&mut tracker, 9), [Outcome::Right, Outcome::Unknown, Outcome::Right]);
}

#[test]
fn no_sample_gets_another_files_code_when_events_are_lost_late_or_repeated() {
    let (mut right, mut stale, mut unknown) = (0, 0, 0);
    for seed in 0..1000 {
        let (mut random, mut tracker, loses) =
            (Rng::with_seed(seed), warm_tracker(), seed % 2 == 1);
        let (mut outcomes, mut next_pid) = (Vec::new(), FIRST_PID + 1);
        for _ in 0..300 {
            let machine = &mut tracker.machine;
            let pid = *random.choice(machine.processes.keys()).unwrap();
            let slot = random.u64(1..4);
            match random.usize(..24) {
                0 => machine.exec(pid),
                1 if machine.processes.len() > 1 => machine.exit(pid),
                2 => {
                    // A PID takes a while to come round again.
                    let unused = (FIRST_PID..next_pid).find(|pid| machine.is_gone(*pid));
                    machine.fork(
                        pid,
                        unused.filter(|_| machine.events.is_empty()).unwrap_or(next_pid),
                    );
                    next_pid += 1;
                }
                3..7 => _ = machine.map(pid, slot),
                // As when its protection changes.
                7 => {
                    let file = machine.map(pid, slot);
                    machine.report(pid, Change::Mapped(file_in(slot, file)));
                }
                8 if loses => machine.set_losing(!machine.drops_events),
                9..13 => outcomes.extend(follow(&mut tracker, random.usize(..16))),
                _ => machine.sample(pid, slot),
            }
        }
        outcomes.extend(follow(&mut tracker, usize::MAX));
        let count = |outcome| outcomes.iter().filter(|it| **it == outcome).count();
        assert_eq!(count(Outcome::Wrong), 0, "seed {seed}");
        assert!(loses || count(Outcome::Unknown) == 0, "seed {seed}");
        (right, stale) = (right + count(Outcome::Right), stale + count(Outcome::Stale));
        unknown += count(Outcome::Unknown);
    }
    assert!(
        right > 3 * (stale + unknown) / 2 && stale > 100 && unknown > 100,
        "{right} {stale} {unknown}"
    );
}
