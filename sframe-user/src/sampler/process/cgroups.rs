//! Finds the cgroup and the container that a sample comes from.

use std::{
    fs::{self, File},
    os::fd::{AsRawFd as _, FromRawFd as _, OwnedFd},
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::HashMap;
use sframe_common::record::SampleHeader;

use super::{containers::Container, procfs::memberships};
use crate::sys::file::descriptor_path;

/// A cache that reaches this size starts afresh.
const MAX_CACHED: usize = 4096;
const CONTAINER_ID_DIGITS: usize = 64;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    /// As `/proc/PID/cgroup` shows it, or empty if unknown. Untrusted.
    pub cgroup: String,
    pub container_id: Option<String>,
    pub container: Container,
}

impl Placement {
    /// `pid` is a process that has been there.
    fn at(cgroup: &str, pid: u32) -> Arc<Self> {
        let container_id = container_id(cgroup).map(str::to_owned);
        let container = Container::around(pid, cgroup, container_id.clone());
        Arc::new(Self { cgroup: cgroup.to_owned(), container_id, container })
    }
}

/// Every runtime and cgroup driver puts the id in the path, with its own prefix and suffix.
fn container_id(cgroup: &str) -> Option<&str> {
    // conmon is CRI-O's and Podman's monitor, outside the container that it is named for.
    let words = cgroup
        .rsplit('/')
        .filter(|part| !part.contains("conmon-"))
        .flat_map(|part| part.split(['-', ':', '.']));
    words.into_iter().find(|word| {
        word.len() == CONTAINER_ID_DIGITS && word.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

pub struct Cgroups {
    mount: Option<(PathBuf, File)>,
    /// With cgroup v1, a container may have no v2 cgroup of its own.
    has_v1: bool,
    by_id: HashMap<u64, Arc<Placement>>,
    by_process: HashMap<(u32, u64), Arc<Placement>>,
    /// Of cgroup v1.
    by_path: HashMap<String, Arc<Placement>>,
}

impl Cgroups {
    pub fn new() -> Self {
        Self {
            mount: crate::sampler::kernel::cgroup_mount()
                .and_then(|path| Some((path.to_owned(), File::open(path).ok()?))),
            has_v1: memberships(std::process::id()).iter().any(|(is_v2, _)| !is_v2),
            by_id: HashMap::default(),
            by_process: HashMap::default(),
            by_path: HashMap::default(),
        }
    }

    pub fn of(&mut self, sample: &SampleHeader) -> &Arc<Placement> {
        let (id, pid) = (sample.cgroup, sample.origin.pid);
        if self.by_id.len().max(self.by_process.len()) >= MAX_CACHED {
            self.by_id.clear();
            self.by_process.clear();
            self.by_path.clear();
        }
        if id == 0 {
            let placement = || Placement::at(&v2_membership(pid).unwrap_or_default(), pid);
            return self.by_process.entry((pid, sample.stamp)).or_insert_with(placement);
        }
        let unified = self.by_id.entry(id).or_insert_with(|| {
            let by_id = self.mount.as_ref().and_then(|(path, mount)| path_of_id(path, mount, id));
            Placement::at(&by_id.or_else(|| v2_membership(pid)).unwrap_or_default(), pid)
        });
        if !self.has_v1 || unified.container_id.is_some() {
            return unified;
        }
        let in_container = self.by_process.entry((pid, sample.stamp)).or_insert_with(|| {
            let path = memberships(pid)
                .into_iter()
                .map(|(_, path)| path)
                .find(|path| container_id(path).is_some());
            let place = |path: String| {
                Arc::clone(self.by_path.entry(path).or_insert_with_key(|it| Placement::at(it, pid)))
            };
            path.map_or_else(|| Arc::clone(unified), place)
        });
        if in_container.container_id.is_some() { in_container } else { unified }
    }
}

fn v2_membership(pid: u32) -> Option<String> {
    memberships(pid).into_iter().find_map(|(is_v2, path)| is_v2.then_some(path))
}

/// A cgroup's id is also its file handle. Unlike `/proc`, that works after the process has exited.
fn path_of_id(mount_path: &Path, mount: &File, id: u64) -> Option<String> {
    const FILEID_KERNFS: i32 = 0xfe;
    #[repr(C)]
    struct Handle {
        bytes: u32,
        kind: i32,
        id: u64,
    }
    let handle = Handle { bytes: 8, kind: FILEID_KERNFS, id };
    let flags = libc::O_PATH | libc::O_CLOEXEC;
    // SAFETY: `Handle` is a `file_handle` with 8 bytes of data, and a new descriptor is ours alone.
    let folder = unsafe {
        let opened =
            libc::syscall(libc::SYS_open_by_handle_at, mount.as_raw_fd(), &raw const handle, flags);
        (opened >= 0).then(|| OwnedFd::from_raw_fd(opened as i32))?
    };
    let path = fs::read_link(descriptor_path(&folder)).ok()?;
    Some(format!("/{}", path.strip_prefix(mount_path).ok()?.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::container_id;

    #[test]
    fn finds_the_id_under_every_runtime_and_driver() {
        let id = "0123456789abcdef".repeat(4);
        let pod = "kubepods-burstable-pod1b2c3d4e_0000_1111_2222_333344445555.slice";
        for path in [
            format!("/kubepods.slice/kubepods-burstable.slice/{pod}/cri-containerd-{id}.scope"),
            format!("/kubepods/burstable/pod1b2c3d4e-0000/crio-{id}"),
            format!("/system.slice/containerd.service/{pod}:cri-containerd:{id}"),
            format!("/../../system.slice/docker-{id}.scope/init"),
            format!("/docker/{}/docker/{id}", "f".repeat(64)),
        ] {
            assert_eq!(container_id(&path), Some(&*id), "{path}");
        }
        for path in [
            "/".to_owned(),
            format!("/{pod}"),
            format!("/{pod}/crio-conmon-{id}.scope"),
            format!("/{id}0"),
        ] {
            assert_eq!(container_id(&path), None, "{path}");
        }
    }
}
