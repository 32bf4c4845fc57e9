//! Single-steps real programs, and at every instruction compares our walk with the true call
//! stack. `docs/correctness.md` describes the method and its results.

mod exclusive;
mod shadow;
mod tally;
mod tests;
mod tracee;
mod walker;

use std::{fs::File, os::unix::fs::FileExt as _, process::Command};

use foldhash::HashMap;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use sframe_common::arch::{HOST, Machine, Registers};

use self::{
    exclusive::Monitor,
    shadow::{Effect, Point, Shadow},
    tally::{Miss, Tally},
    tracee::{Event, Tid, Tracees},
    walker::{Mapping, Walker},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    FirstInstruction,
    /// Skips the dynamic linker's start-up, which is long and always the same.
    EntryPoint,
}

/// Checks `command` until it exits, which must be with success, or for `limit` instructions.
fn check(command: &mut Command, start: Start, limit: u64) -> Tally {
    // The two sides take turns, which is several times faster on one CPU.
    let mut this_cpu = CpuSet::new();
    this_cpu.set(sched_getcpu());
    sched_setaffinity(None, &this_cpu).unwrap();

    let (mut tracees, first) = Tracees::start(command);
    if start == Start::EntryPoint {
        tracee::run_to_entry(first);
    }
    let mut judge = Judge::default();
    let mut threads = HashMap::from_iter([(first, Thread::new(first))]);
    threads.get_mut(&first).unwrap().check_and_step(&mut judge);
    while judge.instructions < limit
        && let Some((tid, event)) = tracees.next_event()
    {
        let thread = threads.get_mut(&tid).unwrap();
        match event {
            Event::Stepped => thread.check_and_step(&mut judge),
            Event::Signal(signal) => {
                thread.is_entering_handler = tracee::has_handler(tid, signal);
                tracee::step(tid, signal);
            }
            Event::Spawned(child_tid) => {
                let mut child = thread.spawn(child_tid);
                child.check_and_step(&mut judge);
                threads.insert(child_tid, child);
                tracee::step(tid, 0);
            }
            Event::Executed => {
                thread.settle(None, &mut judge);
                *thread = Thread::new(tid);
                tracee::step(tid, 0);
            }
            Event::Exited { succeeded } => assert!(succeeded, "{command:?} failed"),
        }
    }
    threads.values_mut().for_each(|thread| thread.settle(None, &mut judge));
    judge.tally
}

#[derive(Default)]
struct Judge {
    walker: Walker,
    tally: Tally,
    instructions: u64,
}

struct Thread {
    tid: Tid,
    memory: File,
    mappings: Vec<Mapping>,
    shadow: Shadow,
    monitor: Monitor,
    /// The instruction that it was last told to run.
    last: Option<(Point, Effect)>,
    is_entering_handler: bool,
    /// Since the last call or return. Their verdict depends on how the function leaves.
    misses: Vec<Miss>,
}

impl Thread {
    fn new(tid: Tid) -> Self {
        Self {
            tid,
            memory: tracee::memory(tid),
            mappings: Vec::new(),
            shadow: Shadow::default(),
            monitor: Monitor::default(),
            last: None,
            is_entering_handler: false,
            misses: Vec::new(),
        }
    }

    /// A child inherits its parent's calls unless it was given a stack of its own.
    fn spawn(&self, tid: Tid) -> Self {
        let sp = |tid| point(&tracee::registers(tid).unwrap()).sp;
        let shadow = if sp(tid) == sp(self.tid) { self.shadow.clone() } else { Shadow::default() };
        Self { shadow, ..Self::new(tid) }
    }

    fn check_and_step(&mut self, judge: &mut Judge) {
        let Some(registers) = tracee::registers(self.tid) else { return };
        let now = point(&registers);
        self.follow(&registers, judge);
        if self.last.is_none_or(|(_, effect)| effect == Effect::SystemCall) {
            self.mappings = judge.walker.mappings(self.tid);
        }

        let walk = judge.walker.walk(&self.mappings, &registers, &self.memory);
        let callers = || self.shadow.return_addresses();
        if walk.stop.is_none() && walk.frames[1..].iter().copied().eq(callers()) {
            judge.tally.add_right();
        } else {
            self.misses.push(Miss { walk, callers: callers().collect() });
        }
        judge.instructions += 1;

        let mut code = [0; 16];
        assert!(self.memory.read_at(&mut code, now.pc).unwrap() > 0);
        self.last = Some((now, Effect::of(&code)));
        if let Some(after) = self.monitor.perform(&code, &registers, &self.memory) {
            tracee::set_registers(self.tid, after);
            return self.check_and_step(judge);
        }
        tracee::step(self.tid, 0);
    }

    /// Brings the shadow stack up to date with what has just run.
    fn follow(&mut self, registers: &Registers, judge: &mut Judge) {
        let (Some((before, effect)), now) = (self.last, point(registers)) else { return };
        if std::mem::take(&mut self.is_entering_handler) {
            self.shadow.enter_handler(before, self.return_point(registers));
        } else if self.shadow.follow(effect, before, now) {
            let callers = self.shadow.return_addresses();
            let destination: Vec<_> = [now.pc].into_iter().chain(callers).collect();
            self.settle(Some(&destination), judge);
        } else if !matches!(effect, Effect::None | Effect::SystemCall) {
            self.settle(None, judge);
        }
    }

    /// Where a function that has just been entered will return to.
    fn return_point(&self, registers: &Registers) -> Point {
        let sp = point(registers).sp;
        match HOST.machine {
            Machine::X86_64 => {
                let mut word = [0; 8];
                self.memory.read_exact_at(&mut word, sp).unwrap();
                Point { pc: u64::from_ne_bytes(word), sp: sp + 8 }
            }
            Machine::Aarch64 => Point { pc: registers[usize::from(HOST.ra)], sp },
        }
    }

    fn settle(&mut self, destination: Option<&[u64]>, judge: &mut Judge) {
        for miss in self.misses.drain(..) {
            judge.tally.add_miss(&miss, destination, &self.mappings);
        }
    }
}

fn point(registers: &Registers) -> Point {
    let word = |index: u64| registers[index as usize];
    Point { pc: word(HOST.entry.word_of_pc()), sp: word(HOST.entry.word_of(HOST.sp)) }
}
