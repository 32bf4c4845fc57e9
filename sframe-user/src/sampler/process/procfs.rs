//! Reads `/proc`, for processes that began before we did. Names there are bytes, not text.

use std::{ffi::OsStr, fs, io::ErrorKind, os::unix::ffi::OsStrExt as _, path::Path, str::FromStr};

use anyhow::{Context as _, Result};
use foldhash::{HashMap, HashSet};

use crate::{
    sampler::kernel::{
        ProcessMap,
        events::{FileName, Mapped, c_text},
    },
    sys::{error::of_kind, file::FileOffset},
};

fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// `/proc/ID/status`.
pub struct ProcStatus(String);

impl ProcStatus {
    pub fn of(id: u32) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&fs::read(format!("/proc/{id}/status")).ok()?).into()))
    }

    pub fn numbers(&self, field: &str) -> Option<Vec<u32>> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(field))?;
        line.split_ascii_whitespace().map(|number| number.parse().ok()).collect()
    }
}

fn status_field(pid: u32, field: &str) -> Option<u32> {
    ProcStatus::of(pid)?.numbers(field)?.pop()
}

/// A field of `/proc/PID/stat` that follows the name, by its number in proc(5).
fn stat_field<T: FromStr>(pid: u32, number: usize) -> Option<T> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    after_name.split_ascii_whitespace().nth(number - 3)?.parse().ok()
}

pub fn parent_of(pid: u32) -> Option<u32> {
    stat_field(pid, 4).filter(|parent| *parent != 0)
}

/// A process's cgroup in each hierarchy, and whether that is the v2 one.
pub fn memberships(pid: u32) -> Vec<(bool, String)> {
    let lines = fs::read(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let membership =
        |line: &str| Some((line.starts_with("0::"), line.splitn(3, ':').nth(2)?.to_owned()));
    String::from_utf8_lossy(&lines).lines().filter_map(membership).collect()
}

/// In ticks since boot.
pub fn start_of(pid: u32) -> Option<u64> {
    stat_field(pid, 22)
}

/// The PID of the running process that has this PID or thread id.
fn process_of_thread(id: u32) -> Result<u32> {
    status_field(id, "Tgid:")
        .filter(|pid| is_running(*pid))
        .with_context(|| format!("no running process has PID {id}: look it up with `pgrep NAME`"))
        .map_err(|error| of_kind(ErrorKind::NotFound, error))
}

/// False also for a zombie, unless it is only the main thread that has exited.
pub fn is_running(pid: u32) -> bool {
    let Some(state) = stat_field(pid, 3) else { return false };
    !matches!(state, 'Z' | 'X') || status_field(pid, "Threads:") > Some(1)
}

/// Brings processes and their descendants into scope. The fork hook must be attached already.
pub fn enlist(roots: &[u32], map: &ProcessMap) -> Result<()> {
    let mut enlisted = HashSet::default();
    let mut found = roots.to_vec();
    // A process may fork before it is enlisted, so look again until nobody is new.
    while !found.is_empty() {
        for pid in found.drain(..) {
            enlisted.insert(pid);
            map.add(pid)?;
            // The exit hook may have run just before.
            if !is_running(pid) {
                map.remove(pid);
            }
        }
        let mut children: HashMap<u32, Vec<u32>> = HashMap::default();
        for pid in other_processes() {
            children.entry(status_field(pid, "PPid:").unwrap_or(0)).or_default().push(pid);
        }
        let mut parents: Vec<u32> = enlisted.iter().copied().collect();
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).unwrap_or_default() {
                parents.push(child);
                if !enlisted.contains(&child) && !map.contains(child) {
                    found.push(child);
                }
            }
        }
    }
    Ok(())
}

/// Every process but ours.
pub fn other_processes() -> impl Iterator<Item = u32> {
    numbered_entries("/proc").filter(|pid| *pid != std::process::id())
}

pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// Opens the files of code that a process has mapped under a path that `is_wanted`.
pub fn mapped_files(
    pid: u32,
    mut is_wanted: impl FnMut(&Mapped, &Path) -> bool,
) -> Vec<(Mapped, fs::File)> {
    let mappings = executable_mappings(pid).unwrap_or_default().into_iter();
    let wanted = mappings
        .filter(|it| it.file.inode != 0 && is_wanted(it, without_deleted(&it.file.path).as_ref()));
    wanted.filter_map(|it| super::locate::open(&it, &[it.tid]).map(|file| (it, file))).collect()
}

/// The running processes that have this name, or whose program has.
pub fn processes_called(wanted: &str) -> Vec<u32> {
    let is_called = |pid: &u32| {
        let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let program = Path::new(OsStr::from_bytes(c_text(&words)));
        name(*pid).as_deref() == Some(wanted.as_bytes())
            || program.file_name() == Some(wanted.as_ref())
    };
    other_processes().filter(is_called).filter(|pid| is_running(*pid)).collect()
}

pub fn name(pid: u32) -> Option<Box<[u8]>> {
    Some(fs::read(format!("/proc/{pid}/comm")).ok()?.strip_suffix(b"\n")?.into())
}

/// A process's executable mappings. `None` if it is gone, or has no memory of its own.
pub fn executable_mappings(pid: u32) -> Option<Vec<Mapped>> {
    let all = mappings(pid)?.into_iter();
    Some(all.filter_map(|(mapped, is_executable)| is_executable.then_some(mapped)).collect())
}

/// All of them, each with whether it is executable.
pub fn mappings(pid: u32) -> Option<Vec<(Mapped, bool)>> {
    let read = |tid: u32| {
        let maps = fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty())?;
        Some(maps.split(|byte| *byte == b'\n').filter_map(|line| mapping(line, tid)).collect())
    };
    // Once the main thread has exited, only the others show the mappings.
    read(pid).or_else(|| threads(pid).find_map(read))
}

/// Parses `start-end permissions offset major:minor inode   path`.
fn mapping(line: &[u8], tid: u32) -> Option<(Mapped, bool)> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, permissions, offset, device, inode) = (text()?, text()?, text()?, text()?, text()?);
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
    let addresses = hex(start)?..hex(end)?;
    let shown = fields.next().unwrap_or_default().trim_ascii_start();
    // A newline is shown as `\012`, and so are those four characters. The link tells them apart.
    let exact = memchr::memmem::find(shown, br"\012").and_then(|_| {
        fs::read_link(format!("/proc/{tid}/map_files/{:x}-{:x}", addresses.start, addresses.end))
            .ok()
    });
    let file = FileName {
        device: rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32),
        inode: inode.parse().ok()?,
        generation: 0,
        path: exact.unwrap_or_else(|| OsStr::from_bytes(shown).into()),
    };
    let mapped = Mapped { addresses, file_offset: FileOffset(hex(offset)?), file, tid, time: None };
    Some((mapped, permissions.contains('x')))
}

/// The vDSO's bytes. Every 64-bit process has the same.
pub fn own_vdso() -> Option<&'static [u8]> {
    let mappings = executable_mappings(std::process::id())?;
    let range =
        mappings.into_iter().find(|mapped| mapped.file.path.as_os_str() == "[vdso]")?.addresses;
    // SAFETY: the kernel keeps these bytes mapped and readable for the life of the process.
    Some(unsafe {
        std::slice::from_raw_parts(range.start as *const u8, (range.end - range.start) as usize)
    })
}

/// Fails if one of them does not exist.
pub fn processes_of_threads(ids: &[u32]) -> Result<Vec<u32>> {
    ids.iter().map(|id| process_of_thread(*id)).collect()
}

pub(super) fn without_deleted(path: &Path) -> &OsStr {
    let path = path.as_os_str().as_bytes();
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path))
}
