//! Finds the file in which a JIT compiler lists its functions.

use std::{
    fs::File,
    os::unix::fs::MetadataExt as _,
    path::Path,
    time::{Duration, SystemTime},
};

use rustix::time::ClockId;

use crate::sampler::process::{
    Root,
    procfs::{ProcStatus, start_of},
    root,
};

/// Where a process's `/tmp/perf-PID.map` is or will be. Some runtimes write it as they exit, so all
/// that is needed to find and check it is taken while the process lives.
pub struct MapLocation {
    folder: Root,
    /// In our PID namespace, and in the process's own.
    pid: u32,
    own_pid: u32,
    /// Real, effective, saved and file system.
    users: Vec<u32>,
    /// In ticks since boot.
    start: u64,
}

impl MapLocation {
    pub fn of_thread(tid: u32) -> Option<Self> {
        let status = ProcStatus::of(tid)?;
        let pids = status.numbers("NStgid:").or_else(|| status.numbers("Tgid:"))?;
        Some(Self {
            folder: Root::of_thread(tid)?.narrowed_to(Path::new("/tmp"))?,
            pid: *pids.first()?,
            own_pid: *pids.last()?,
            users: status.numbers("Uid:")?,
            start: start_of(*pids.first()?)?,
        })
    }

    pub fn is_running(&self) -> bool {
        start_of(self.pid) == Some(self.start)
    }

    /// `None` unless the process's user owns the file, and it was written in the process's time.
    pub fn open(&self) -> Option<File> {
        let handle = self.folder.handle_of_entry(&format!("perf-{}.map", self.own_pid))?;
        let found = handle.metadata().ok()?;
        let is_its_own = self.users.contains(&found.uid())
            && found.modified().ok()?
                >= self.start_date()?.checked_sub(crate::sys::clock::file_tick())?;
        is_its_own.then(|| root::open_regular(&handle))?
    }

    fn start_date(&self) -> Option<SystemTime> {
        // In this order, a delay between the two makes the date earlier, which loses no names.
        let now = SystemTime::now();
        let uptime = Duration::try_from(rustix::time::clock_gettime(ClockId::Boottime)).ok()?;
        let start =
            Duration::from_secs(self.start) / rustix::param::clock_ticks_per_second() as u32;
        now.checked_sub(uptime.saturating_sub(start))
    }
}
