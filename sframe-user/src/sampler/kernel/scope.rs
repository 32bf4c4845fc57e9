//! Which processes are sampled.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::MetadataExt as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use sframe_common::config::scope;
use walkdir::WalkDir;

use crate::sys::{error::of_kind, file::descriptor_path, user::with_own_rights};

/// Children are always included, future ones too.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Every process in our PID namespace.
    All,
    Processes(Vec<u32>),
    Cgroup(PathBuf),
    /// The commands that this process starts from now on, from their exec.
    Launched,
}

impl Scope {
    pub(super) fn code(&self) -> u32 {
        match self {
            Self::All => scope::ALL,
            Self::Processes(_) | Self::Launched => scope::PROCESSES,
            Self::Cgroup(_) => scope::CGROUP,
        }
    }

    /// The processes that are now in a cgroup's scope. `None` for any other scope.
    pub fn cgroup_members(&self) -> Option<BTreeSet<u32>> {
        let Self::Cgroup(path) = self else { return None };
        let folder = open_cgroup(path).ok()?;
        let entries = WalkDir::new(descriptor_path(&folder) + "/").into_iter().flatten();
        let lists = entries
            .filter(|entry| entry.file_name() == "cgroup.procs")
            .flat_map(|list| fs::read_to_string(list.path()));
        Some(
            lists
                .flat_map(|list| list.lines().flat_map(str::parse).collect::<Vec<u32>>())
                .collect(),
        )
    }

    /// Whether a process is now in a cgroup's scope. False for any other scope.
    pub fn has_in_cgroup(&self, pid: u32) -> bool {
        let Self::Cgroup(path) = self else { return false };
        let is_below = || {
            let ours = fs::read_link(descriptor_path(&open_cgroup(path).ok()?)).ok()?;
            let listing = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
            let theirs = listing.lines().find_map(|line| line.strip_prefix("0::/"))?;
            Some(cgroup_mount()?.join(theirs).starts_with(ours))
        };
        is_below() == Some(true)
    }

    /// Whether the process map lists the scope, rather than only holding mappings.
    pub fn is_listed(&self) -> bool {
        self.code() == scope::PROCESSES
    }
}

const CGROUP2_SUPER_MAGIC: rustix::fs::FsWord = 0x6367_7270;

fn is_cgroup(path: &Path) -> bool {
    path.is_dir() && rustix::fs::statfs(path).is_ok_and(|fs| fs.f_type == CGROUP2_SUPER_MAGIC)
}

/// Where cgroup v2 is mounted: by itself, or beside v1.
pub fn cgroup_mount() -> Option<&'static Path> {
    ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
        .map(Path::new)
        .into_iter()
        .find(|path| is_cgroup(path))
}

/// Opens a cgroup v2 folder, or a path as `/proc/PID/cgroup` shows it.
pub(super) fn open_cgroup(path: &Path) -> Result<File> {
    let below_mount =
        cgroup_mount().map(|mount| mount.join(path.strip_prefix("/").unwrap_or(path)));
    let folder = [path.to_owned()]
        .into_iter()
        .chain(below_mount)
        .find(|path| with_own_rights(|| is_cgroup(path)))
        .with_context(|| {
            format!(
                "{path:?} is not a cgroup v2 folder: `findmnt -t cgroup2` shows where those are"
            )
        })
        .map_err(|error| of_kind(ErrorKind::NotFound, error))?;
    with_own_rights(|| File::open(&folder))
        .with_context(|| format!("cannot open the cgroup {folder:?}"))
}

/// The inode of our PID namespace, or 0 for the initial one.
pub(super) fn pid_namespace() -> Result<u32> {
    const INITIAL: u64 = 0xefff_fffc;
    ensure!(
        fs::read_link("/proc/self")
            .is_ok_and(|pid| pid == Path::new(&std::process::id().to_string())),
        "/proc does not show this PID namespace: mount it with `mount -t proc proc /proc`"
    );
    // The link is missing from kernels without namespaces.
    let inode = fs::metadata("/proc/self/ns/pid").map_or(INITIAL, |link| link.ino());
    Ok(if inode == INITIAL { 0 } else { inode as u32 })
}
