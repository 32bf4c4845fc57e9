//! The process that an engine leaves with a container. Anyone can start one that looks like it.

use std::{
    fs::{self, File},
    io::{BufReader, Read as _},
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

use crate::sampler::process::{procfs::ProcStatus, root::Root};

const MAX_JSON_BYTES: u64 = 16 << 20;

pub struct Monitor {
    pid: u32,
    /// The real one. A rootless engine's is its user's.
    uid: u32,
    root: Root,
    arguments: Vec<String>,
}

impl Monitor {
    pub fn of(pid: u32) -> Option<Self> {
        let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        Some(Self {
            pid,
            uid: *ProcStatus::of(pid)?.numbers("Uid:")?.first()?,
            root: Root::of_thread(pid)?,
            arguments: String::from_utf8_lossy(&line).split('\0').map(str::to_owned).collect(),
        })
    }

    /// What follows this option.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.arguments.windows(2).find(|pair| pair[0] == name).map(|pair| &*pair[1])
    }

    pub fn working_folder(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }

    /// Where a link in that folder leads.
    pub fn link(&self, name: &str) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd/{name}", self.pid)).ok()
    }

    /// Only a file of its own user's, so that it cannot have us pass on what it could not read.
    pub fn open(&self, path: &Path) -> Option<File> {
        self.root.open(path).filter(|it| it.metadata().is_ok_and(|found| found.uid() == self.uid))
    }

    pub fn json<T: DeserializeOwned>(&self, path: &Path) -> Option<T> {
        serde_json::from_reader(BufReader::new(self.open(path)?.take(MAX_JSON_BYTES))).ok()
    }
}
