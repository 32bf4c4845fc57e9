//! A container's name and image, from the files of its engine.
//!
//! Engines' sockets are for root alone, and would let us do anything. But each container descends
//! from a monitor, which leads to those files wherever they are.

mod bolt;
mod engines;
mod monitor;

use std::{fs, iter};

use super::procfs::{self, memberships, parent_of};
use crate::{
    sampler::kernel::cgroup_mount,
    sys::patience::{self, Subject},
};
use monitor::Monitor;

const MAX_GENERATIONS: usize = 64;
const MAX_TEXT_BYTES: usize = 512;

/// Untrusted.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Option<String>,
    pub image: Option<String>,
}

impl Container {
    /// `pid` has been in the cgroup, whose path may have an id.
    pub fn around(pid: u32, cgroup: &str, id: Option<String>) -> Self {
        let find = || {
            let member =
                Some(pid).filter(|pid| is_in(*pid, cgroup)).or_else(|| member_of(cgroup))?;
            let ancestors = iter::successors(parent_of(member), |pid| parent_of(*pid));
            // The outermost, since a container can run programs of any name.
            let monitors = ancestors.take(MAX_GENERATIONS).filter_map(|pid| {
                let name = procfs::name(pid)?;
                let is_podman = &*name == b"conmon";
                (is_podman || name.starts_with(b"containerd-shim")).then_some((pid, is_podman))
            });
            let (pid, is_podman) = monitors.last().filter(|(pid, _)| !is_in(*pid, cgroup))?;
            let ask = move || {
                let monitor = Monitor::of(pid)?;
                let (name, image) = match is_podman {
                    true => engines::podman(&monitor),
                    false => engines::containerd(&monitor, id.as_deref()),
                };
                let fit = |text: &String| (1..=MAX_TEXT_BYTES).contains(&text.len());
                Some(Self { name: name.filter(fit), image: image.filter(fit) })
            };
            patience::attempt(Subject::Process(pid), ask)?
        };
        (cgroup.len() > 1).then(find).flatten().unwrap_or_default()
    }
}

fn is_in(pid: u32, cgroup: &str) -> bool {
    memberships(pid).iter().any(|(_, path)| path == cgroup)
}

fn member_of(cgroup: &str) -> Option<u32> {
    let list = cgroup_mount()?.join(cgroup.trim_start_matches('/')).join("cgroup.procs");
    fs::read_to_string(list).ok()?.lines().next()?.parse().ok()
}
