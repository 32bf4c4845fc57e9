//! Keeps each process's address space in step with the event stream, and the kernel's copy in step
//! with that.

use std::time::Duration;

use bytemuck::Zeroable as _;
use foldhash::{HashMap, HashSet};
use sframe_common::{
    address::CodeAddress, record::SampleHeader, script::Description, stop::WalkState, time::Time,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Files, Mapping, Space, machine::Machine, space::Region};
use crate::{
    runtimes,
    sampler::kernel::{
        ProcessEntry, Scope,
        events::{Change, Mapped},
    },
    sys::clock,
};

/// How often one process's mappings may be read from `/proc`.
const REREAD_PERIOD: Duration = Duration::from_secs(1);
/// Nothing reports an unmapping. So with this many mappings, and again whenever they have doubled,
/// a process's are compared with `/proc`. One that is not known to be in scope is forgotten.
const MANY_MAPPINGS: usize = 1024;
const MAX_WARNINGS: usize = 100;

pub struct Tracker<M> {
    pub files: Files,
    pub reads_go_labels: bool,
    /// That of the change in hand.
    pub time: Time,
    /// Set when code gives way to other code in a process that has been sampled. Until we hear of
    /// that, the kernel walks by the wrong rules.
    pub has_outdated_the_kernel: bool,
    processes: HashMap<u32, Process>,
    scope: Scope,
    machine: M,
    /// The last version of mappings given to the kernel, for any process.
    version: u64,
    /// While events are being lost, we learn of no code, and trust only what `/proc` confirms.
    is_losing: bool,
    reads_runtimes: bool,
    /// The titles of the runtimes that we have said we cannot read.
    unread: HashSet<String>,
}

struct Process {
    space: Space,
    /// In a cgroup's scope, this is known only from a sample of it or of an ancestor. Nothing is
    /// opened for others.
    in_scope: bool,
    /// Known once it has been sampled.
    stamp: Option<u64>,
    /// A hash of what we gave the kernel.
    installed: Option<u64>,
    read_at: Option<Time>,
    /// During a loss of events, its mappings hold for samples up to this time.
    confirmed_at: Time,
    max_mappings: usize,
    life: Life,
}

#[derive(PartialEq)]
enum Life {
    Running,
    MayBeGone,
    /// Since this time at the latest.
    Gone(Time),
}

impl Process {
    fn new(space: Space, in_scope: bool) -> Self {
        Self {
            max_mappings: MANY_MAPPINGS + 2 * space.mapping_count(),
            space,
            in_scope,
            stamp: None,
            installed: None,
            read_at: None,
            confirmed_at: Time::ZERO,
            life: Life::Running,
        }
    }
}

impl<M: Machine> Tracker<M> {
    pub fn new(scope: Scope, machine: M, reads_runtimes: bool) -> Self {
        let (files, processes, unread) = (Files::new(), HashMap::default(), HashSet::default());
        let mut tracker = Self {
            files,
            reads_go_labels: false,
            time: Time::ZERO,
            has_outdated_the_kernel: false,
            processes,
            scope,
            machine,
            version: 0,
            is_losing: false,
            reads_runtimes,
            unread,
        };
        tracker.read_listed();
        tracker
    }

    /// Describes the runtimes of processes that began before we did. A first sample would be too
    /// late for that: script frames are not on the stack that it copies.
    pub fn describe_runtimes(&mut self, pids: impl IntoIterator<Item = u32>) {
        for pid in pids {
            self.read(pid);
            if self.processes.get(&pid).is_some_and(|it| it.space.runtime().is_none()) {
                self.processes.remove(&pid);
            }
        }
    }

    /// Finds the runtimes in libraries of any name. A blocked thread may get only one sample.
    pub fn search_all_files(&mut self) {
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            let space = &self.processes[&pid].space;
            if space.runtime().is_none() {
                space.look_for_runtime(&mut self.files, pid, |_| true);
                self.install(pid);
            }
        }
    }

    pub fn apply(&mut self, pid: u32, change: Change) {
        match change {
            Change::Forked { .. } | Change::Executed { .. } if self.is_losing => {
                self.processes.remove(&pid);
            }
            Change::Mapped(Mapped { addresses, file, .. }) if self.is_losing => {
                // Generated code is walked alike wherever it is, and `/proc` will tell the rest.
                if file.inode != 0 {
                    self.forget(pid, |it| {
                        it.addresses.start < addresses.end && addresses.start < it.addresses.end
                    });
                }
            }
            Change::Forked { parent } => self.fork(pid, parent),
            Change::Executed { name } => {
                let before = self.processes.remove(&pid);
                let in_scope = before.as_ref().is_some_and(|before| before.in_scope)
                    || matches!(self.scope, Scope::All);
                if in_scope || !self.scope.is_listed() {
                    let parent = before.map_or(0, |before| before.space.parent);
                    self.processes
                        .insert(pid, Process::new(Space::new(name, parent, true), in_scope));
                }
            }
            Change::Mapped(mapped) => self.map(pid, mapped),
            Change::Renamed { name } => {
                self.processes.entry(pid).and_modify(|process| process.space.name = name);
            }
            Change::MainThreadExited => {
                self.processes.entry(pid).and_modify(|process| process.life = Life::MayBeGone);
            }
        }
    }

    fn fork(&mut self, pid: u32, parent: u32) {
        self.processes.remove(&pid);
        if matches!(self.scope, Scope::Launched) && parent == std::process::id() {
            self.processes
                .insert(pid, Process::new(Space::new(Box::default(), parent, false), true));
            return;
        }
        // The child may exec or exit before we could read its own mappings.
        if matches!(self.scope, Scope::All) && parent != 0 && !self.processes.contains_key(&parent)
        {
            self.read(parent);
        }
        if let Some(process) = self.processes.get(&parent) {
            let child = Process::new(process.space.fork(parent, self.time), process.in_scope);
            self.processes.insert(pid, child);
        }
    }

    fn map(&mut self, pid: u32, mapped: Mapped) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let may_be_runtime =
            || runtimes::is_likely_in(&mapped.file.path) || self.files.knows_runtime(&mapped.file);
        if !process.in_scope && self.reads_runtimes && may_be_runtime() {
            process.in_scope = self.scope.has_in_cgroup(pid);
        }
        let region = match process.in_scope {
            true => Region::opened(mapped, &mut self.files, pid, process.space.parent),
            false => Region::new(mapped),
        };
        process.space.expect_generated(&region, pid);
        // A JIT compiler is ready by the time that it maps memory for its code.
        let is_runtime = region.runtime().is_some()
            || region.is_generated() && self.reads_runtimes && process.space.awaits_compiler();
        let has_displaced = process.space.map(region, self.version + 1, false);
        self.has_outdated_the_kernel |= has_displaced && process.stamp.is_some();
        if process.space.mapping_count() > process.max_mappings {
            self.drop_unmapped(pid);
        }
        if has_displaced || is_runtime {
            self.install(pid);
        }
    }

    fn drop_unmapped(&mut self, pid: u32) {
        if self.processes.get(&pid).is_some_and(|process| !process.in_scope) {
            self.processes.remove(&pid);
        } else if let Some(current) = self.machine.mappings(pid) {
            self.forget(pid, |mapping| !mapping.is_among(&current));
        }
        self.processes.entry(pid).and_modify(|process| {
            process.max_mappings = MANY_MAPPINGS + 2 * process.space.mapping_count();
        });
    }

    fn forget(&mut self, pid: u32, is_doubtful: impl Fn(&Mapping) -> bool) {
        let process = self.processes.get_mut(&pid);
        if process.is_some_and(|it| it.space.forget(self.version + 1, is_doubtful)) {
            self.install(pid);
        }
    }

    /// Keeps the code that was there before the loss and is still there, unless the process is known
    /// to swap it: it might have been away meanwhile.
    fn confirm(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        (process.confirmed_at, process.space.is_whole) = (clock::now(), false);
        let current = self.machine.mappings(pid).unwrap_or_default();
        self.forget(pid, |mapping| mapping.is_a_successor() || !mapping.is_among(&current));
    }

    pub fn begin_loss(&mut self) {
        self.is_losing = true;
        self.processes.retain(|_, process| process.in_scope);
        self.processes.values_mut().for_each(|process| process.confirmed_at = Time::ZERO);
    }

    pub fn end_loss(&mut self) {
        self.is_losing = false;
        // The others are read when they are first sampled.
        self.processes.retain(|_, process| process.stamp.is_some());
        for pid in
            self.machine.listed_pids().into_iter().filter(|pid| !self.processes.contains_key(pid))
        {
            self.machine.clear(pid);
        }
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            self.confirm(pid);
            self.read(pid);
        }
        self.read_listed();
    }

    fn read_listed(&mut self) {
        if self.scope.is_listed() {
            for pid in self.machine.listed_pids() {
                if !self.processes.contains_key(&pid) {
                    self.read(pid);
                }
            }
        }
    }

    /// Adds what `/proc` shows to what we know of a process. That is newer than the event in hand,
    /// so whatever has changed since is left out, and comes with its own event.
    fn read(&mut self, pid: u32) {
        let (name, mappings) = (self.machine.name(pid), self.machine.mappings(pid));
        let later = self.machine.later_changes(pid).filter(|later| {
            !later
                .iter()
                .any(|change| matches!(change, Change::Forked { .. } | Change::Executed { .. }))
        });
        let unknown = || Process::new(Space::unknown(self.version + 1), true);
        let process = self.processes.entry(pid).or_insert_with(unknown);
        process.read_at = Some(clock::now());
        // Its exit may have gone by unseen.
        process.life = Life::MayBeGone;
        let Some(later) = later else { return };
        if let Some(name) = name.filter(|_| process.space.name.is_empty()) {
            process.space.name = name;
        }
        let Some(mappings) = mappings else { return };
        process.space.is_whole = true;
        for mapped in mappings {
            let range = &mapped.addresses;
            let is_newer = later.iter().any(|change| {
                matches!(change, Change::Mapped(Mapped { addresses, file, .. })
                    if addresses.start < range.end && range.start < addresses.end
                        && (file.inode != 0 || mapped.file.inode != 0))
            });
            if !is_newer && process.space.find(CodeAddress(range.start)).is_none() {
                process.space.map(Region::new(mapped), self.version + 1, true);
            }
        }
        if self.reads_runtimes {
            process.space.look_for_runtime(&mut self.files, pid, runtimes::is_likely_in);
            if process.space.runtime().is_some() {
                self.install(pid);
            }
        }
    }

    /// Readies the space of a sample that has user frames.
    pub fn prepare(&mut self, header: &SampleHeader) {
        let pid = header.origin.pid;
        let stamp = self.processes.get(&pid).and_then(|process| process.stamp);
        if stamp.is_some_and(|stamp| stamp != header.stamp) {
            self.processes.remove(&pid);
        }
        let is_unconfirmed = |process: &Process| process.confirmed_at < header.origin.time;
        if self.is_losing && self.processes.get(&pid).is_some_and(is_unconfirmed) {
            self.confirm(pid);
        }
        if self.processes.get(&pid).is_none_or(|process| !process.space.is_whole) {
            self.look_again(pid);
        }
        if let Some(process) = self.processes.get_mut(&pid) {
            process.stamp = Some(header.stamp);
            process.in_scope = true;
            if header.status == WalkState::HANDED_OVER
                && self.reads_runtimes
                && process.space.awaits_compiler()
            {
                self.install(pid);
            }
        }
    }

    /// Looks for code that came with no event of this process's: it was moved by `mremap`, or mapped
    /// by another process that shares the memory.
    pub fn look_again(&mut self, pid: u32) {
        if self.may_read(pid) {
            self.read(pid);
        }
    }

    /// Has the files opened anew that a sample of this time has found outdated.
    pub fn renew(&mut self, pid: u32, time: Time) {
        if self.may_read(pid) && self.machine.later_changes(pid).is_some_and(|it| it.is_empty()) {
            let current = self.machine.mappings(pid).unwrap_or_default();
            self.processes.entry(pid).and_modify(|it| it.space.confirm_generated(&current));
            self.forget(pid, |mapping| mapping.is_outdated(time));
            self.read(pid);
        }
    }

    fn may_read(&self, pid: u32) -> bool {
        let read_at = self.processes.get(&pid).and_then(|process| process.read_at);
        !self.is_losing
            && read_at.is_none_or(|read_at| clock::now().since(read_at) >= REREAD_PERIOD)
    }

    pub fn space_and_files(&mut self, pid: u32) -> (Option<&Space>, &mut Files) {
        (self.processes.get(&pid).map(|process| &process.space), &mut self.files)
    }

    pub fn next_version(&self) -> u64 {
        self.version + 1
    }

    /// Brings the kernel's entry for a process up to date. Until it has been sampled, that is only
    /// the description of its runtime.
    pub fn install(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let described = if self.reads_runtimes { process.space.describe(pid) } else { Ok(None) };
        let runtime = described.unwrap_or_else(|(title, why)| {
            if self.unread.len() < MAX_WARNINGS && self.unread.insert(title.clone()) {
                log::warn!("{title} gets native frames only: {why}");
            }
            None
        });
        let (stamp, (mappings, since_version)) = match process.stamp {
            Some(stamp) => (stamp, process.space.for_kernel()),
            None if runtime.is_some() => Default::default(),
            None => return,
        };
        let runtime = runtime.unwrap_or(Description::zeroed());
        let seed = xxh3_64_with_seed(bytemuck::bytes_of(&runtime), since_version);
        let hash = xxh3_64_with_seed(bytemuck::cast_slice(&mappings), seed) ^ stamp;
        if process.installed != Some(hash) || since_version > self.version {
            self.version += 1;
            let go = self.reads_go_labels.then(|| process.space.go_layout()).flatten();
            let (version, go) = (self.version, go.unwrap_or_default());
            let entry = ProcessEntry { stamp, version, runtime, go, mappings: &mappings };
            process.installed = self.machine.install(pid, &entry).then_some(hash);
        }
    }

    /// Drops the processes that were gone by `time`, up to which every event has been applied.
    /// Returns the tables that nothing needs any longer.
    pub fn sweep(&mut self, time: Time) -> Vec<u32> {
        self.processes.retain(|pid, process| {
            if matches!(process.life, Life::Gone(since) if since < time) {
                // Our last write may have come after the exit hook.
                if process.installed.is_some() && !self.scope.is_listed() {
                    self.machine.clear(*pid);
                }
                return false;
            }
            if process.life == Life::MayBeGone && self.machine.is_gone(*pid) {
                process.life = Life::Gone(clock::now());
            }
            true
        });
        self.files.close_idle()
    }
}

#[cfg(test)]
mod tests;
