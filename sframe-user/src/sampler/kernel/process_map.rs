//! Userspace's side of the hash map of processes.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use aya::maps::{HashMap, Map, MapData};
use bytemuck::Zeroable as _;
use parking_lot::Mutex;
use sframe_common::{
    go,
    mappings::{Mapping, Process},
    script::Description,
};

use super::maps::Plain;

const ANY: u64 = 0;
const ONLY_IF_NEW: u64 = 1;
const ONLY_IF_PRESENT: u64 = 2;

/// What the walker is told of a process: see [`Process`].
pub struct ProcessEntry<'a> {
    pub stamp: u64,
    pub version: u64,
    pub runtime: Description,
    pub go: go::Layout,
    pub mappings: &'a [Mapping],
}

#[derive(Clone)]
pub struct ProcessMap {
    map: Arc<Mutex<HashMap<MapData, u32, Plain<Process>>>>,
    /// Whether an entry puts its process in scope. If so, only the kernel adds and removes them
    /// once sampling has begun.
    lists_scope: bool,
}

impl ProcessMap {
    pub(super) fn new(map: Map, lists_scope: bool) -> Result<Self> {
        Ok(Self { map: Arc::new(Mutex::new(map.try_into()?)), lists_scope })
    }

    /// Brings a running process into scope. It may be there already, as a new child of another.
    pub fn add(&self, pid: u32) -> Result<()> {
        let added = self.map.lock().insert(pid, Plain(Process::zeroed()), ONLY_IF_NEW);
        if self.contains(pid) {
            Ok(())
        } else {
            added.with_context(|| format!("cannot follow PID {pid}"))
        }
    }

    pub fn remove(&self, pid: u32) {
        let _absent = self.map.lock().remove(&pid);
    }

    pub fn contains(&self, pid: u32) -> bool {
        self.map.lock().get(&pid, 0).is_ok()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.map.lock().keys().filter_map(Result::ok).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.map.lock().keys().next().is_none()
    }

    /// Fails when the process is gone or the map is full.
    pub fn install(&self, pid: u32, entry: &ProcessEntry) -> bool {
        let &ProcessEntry { stamp, version, runtime, go, mappings } = entry;
        let count = mappings.len() as u64;
        let mut process = Process { version, stamp, count, runtime, go, ..Process::zeroed() };
        process.mappings[..mappings.len()].copy_from_slice(mappings);
        let mode = if self.lists_scope { ONLY_IF_PRESENT } else { ANY };
        self.map.lock().insert(pid, Plain(process), mode).is_ok()
    }

    /// Takes a process's mappings away, and leaves it in scope.
    pub fn clear(&self, pid: u32) {
        if self.lists_scope {
            let (runtime, go) = (Description::zeroed(), go::Layout::default());
            self.install(pid, &ProcessEntry { stamp: 0, version: 0, runtime, go, mappings: &[] });
        } else {
            self.remove(pid);
        }
    }
}
