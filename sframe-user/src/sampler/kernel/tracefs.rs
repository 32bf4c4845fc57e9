//! The kernel's tracing file system, whether or not it is mounted.

use std::{
    fs::File,
    io::{self, PipeWriter, Write as _},
    os::fd::OwnedFd,
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use crate::sys::file::descriptor_path;

pub struct Tracefs(OwnedFd);

/// Our probes' group is this and our PID.
const GROUP: &str = "sframe_";

impl Tracefs {
    /// Where it is not mounted, we get a mount that is attached nowhere, and that nobody else sees.
    pub fn open() -> Result<Self> {
        let mounted =
            || File::open("/sys/kernel/tracing/events").and(File::open("/sys/kernel/tracing"));
        let detached = || {
            let file_system = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
            fsconfig_create(&file_system)?;
            fsmount(&file_system, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
        };
        let root = mounted().map(OwnedFd::from).or_else(|_| detached());
        root.map(Self).context(
            "cannot reach tracefs: run as root, or `mount -t tracefs tracefs /sys/kernel/tracing`",
        )
    }

    fn path(&self, below: &str) -> PathBuf {
        format!("{}/{below}", descriptor_path(&self.0)).into()
    }

    pub fn read(&self, below: &str) -> io::Result<String> {
        std::fs::read_to_string(self.path(below))
    }

    /// `event` is `GROUP/NAME`.
    pub fn id(&self, event: &str) -> io::Result<u64> {
        self.read(&format!("events/{event}/id"))?.trim().parse().map_err(io::Error::other)
    }

    fn control(&self) -> io::Result<File> {
        // Opening it to truncate would remove everyone's probes.
        File::options().append(true).open(self.path("uprobe_events"))
    }

    fn command(&self, line: &str) -> io::Result<()> {
        self.control()?.write_all(line.as_bytes())
    }

    /// Defines a uprobe, which does nothing until a perf event is opened on it.
    pub(super) fn define_uprobe(
        self,
        number: u32,
        places: impl Iterator<Item = String>,
    ) -> io::Result<Definition> {
        static JANITOR: Mutex<Option<PipeWriter>> = Mutex::new(None);
        // The inode tells PID namespaces apart, and the process numbers in them.
        let group = format!("{}{}", Self::our_prefix(), std::process::id());
        let mut janitor = JANITOR.lock();
        if janitor.is_none() {
            self.remove_leftovers();
            *janitor = Some(super::janitor::start(&self.control()?, &format!("-:{group}/\n"))?);
        }
        let definition = Definition { tracefs: self, event: format!("{group}/probe{number}") };
        for place in places {
            definition.tracefs.command(&format!("p:{} {place}\n", definition.event))?;
        }
        Ok(definition)
    }

    fn our_prefix() -> String {
        format!("{GROUP}{}_", super::scope::pid_namespace().unwrap_or(0))
    }

    /// A run that was killed together with its janitor leaves its definitions.
    fn remove_leftovers(&self) {
        let (defined, prefix) =
            (self.read("uprobe_events").unwrap_or_default(), Self::our_prefix());
        for event in defined.lines().filter_map(|line| line.strip_prefix("p:")?.split(' ').next()) {
            let owner = event.strip_prefix(&prefix).and_then(|rest| rest.split('/').next());
            if owner.is_some_and(|pid| !PathBuf::from("/proc").join(pid).exists()) {
                let _in_use = self.command(&format!("-:{event}\n"));
            }
        }
    }
}

/// Drop it after the perf events that use it.
pub(super) struct Definition {
    tracefs: Tracefs,
    event: String,
}

impl Definition {
    pub fn id(&self) -> io::Result<u64> {
        self.tracefs.id(&self.event)
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        if let Err(error) = self.tracefs.command(&format!("-:{}\n", self.event)) {
            log::debug!("cannot remove the probe {}: {error}", self.event);
        }
    }
}
