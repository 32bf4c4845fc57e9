//! All that the tracker asks or tells, besides the event in hand.

use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};

use super::{moved, procfs};
use crate::{
    sampler::kernel::{
        ProcessEntry, ProcessMap,
        events::{Change, Mapped, Stream},
    },
    sys::patience::{self, Subject},
};

/// It is always further on than the event in hand.
pub trait Machine {
    fn name(&self, pid: u32) -> Option<Box<[u8]>>;
    /// Ascending. `None` if the process is gone.
    fn mappings(&self, pid: u32) -> Option<Vec<Mapped>>;
    fn is_gone(&self, pid: u32) -> bool;
    /// See [`Stream::later_changes`].
    fn later_changes(&self, pid: u32) -> Option<Vec<Change>>;

    // The walker's side: see `ProcessMap`.
    fn listed_pids(&self) -> Vec<u32>;
    fn install(&mut self, pid: u32, entry: &ProcessEntry) -> bool;
    fn clear(&mut self, pid: u32);
}

pub struct ThisMachine {
    pub stream: Stream,
    pub processes: ProcessMap,
}

impl Machine for ThisMachine {
    fn name(&self, pid: u32) -> Option<Box<[u8]>> {
        procfs::name(pid)
    }

    /// Reading them takes the process's lock, which it holds while one of its own files hangs.
    fn mappings(&self, pid: u32) -> Option<Vec<Mapped>> {
        patience::attempt(Subject::Process(pid), move || {
            Some(moved::restored(&procfs::mappings(pid)?))
        })?
    }

    fn is_gone(&self, pid: u32) -> bool {
        Pid::from_raw(pid as i32).is_none_or(|pid| test_kill_process(pid) == Err(Errno::SRCH))
    }

    fn later_changes(&self, pid: u32) -> Option<Vec<Change>> {
        self.stream.later_changes(pid)
    }

    fn listed_pids(&self) -> Vec<u32> {
        self.processes.pids()
    }

    fn install(&mut self, pid: u32, entry: &ProcessEntry) -> bool {
        self.processes.install(pid, entry)
    }

    fn clear(&mut self, pid: u32) {
        self.processes.clear(pid);
    }
}
