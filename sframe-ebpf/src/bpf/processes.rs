//! Keeps the process map right across fork and exit, and decides who is in scope.
//!
//! An exec changes the process's stamp, which disowns its mappings at that instant.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_log_ebpf::warn;
use sframe_common::{config::scope, mappings::Process, record::kind};

use super::{
    maps::{self, CGROUP, LEAVING, PROCESSES, RECORDS, config},
    task::Task,
};

/// A task in scope.
pub struct Sampled {
    pub task: Task,
    pub pid: u32,
    pub stamp: u64,
    /// Its mappings hold only if they have this stamp.
    pub process: Option<&'static Process>,
}

// SAFETY: `Process` is plain numbers.
static NO_MAPPINGS: Process = unsafe { core::mem::zeroed() };

#[inline(always)]
fn process(pid: u32) -> Option<&'static Process> {
    // SAFETY: the element's memory outlives this program. If it is reused meanwhile, its version
    // changes, which `rules` checks.
    unsafe { PROCESSES.get(pid) }
}

#[inline(always)]
pub fn in_scope(task: Task) -> Option<Sampled> {
    if config!(scope) == scope::CGROUP && CGROUP.current_task_under_cgroup(0) != Ok(true) {
        return None;
    }
    followed(task)
}

/// The part of the scope that can be tested for any task, which a cgroup cannot.
#[inline(always)]
pub fn followed(task: Task) -> Option<Sampled> {
    let pid = task.pid();
    // 0 is an idle task, or one outside our PID namespace.
    if pid == 0 || pid == config!(excluded) {
        return None;
    }
    let process = process(pid);
    if config!(scope) == scope::PROCESSES && process.is_none() && !is_leaving(task, pid) {
        return None;
    }
    let stamp = task.stamp();
    if process.is_some_and(|process| process.launch_stamp == stamp) {
        return None;
    }
    Some(Sampled { task, pid, stamp, process })
}

#[inline(always)]
fn is_leaving(task: Task, pid: u32) -> bool {
    // SAFETY: the value is read at once.
    task.is_exiting() && unsafe { LEAVING.get(pid) }.is_some_and(|stamp| *stamp == task.stamp())
}

/// Gives a new process its parent's scope and mappings, before it first runs.
#[inline(always)]
pub fn inherit(parent: Task, child: Task<false>) {
    if !child.is_leader() {
        return;
    }
    let (parent_pid, child_pid) = (parent.pid(), child.pid());
    if child_pid == 0 {
        return;
    }
    let launched = parent_pid != 0 && parent_pid == config!(launcher);
    let Some(template) = (if launched { Some(&NO_MAPPINGS) } else { process(parent_pid) }) else {
        return remove(child_pid);
    };
    let inserted = PROCESSES.insert(child_pid, template, 0);
    let (Ok(()), Some(copy)) = (inserted, PROCESSES.get_ptr_mut(child_pid)) else {
        return count_untracked(child_pid);
    };
    // SAFETY: the child has not run yet, so nothing else uses its element.
    let copy = unsafe { &mut *copy };
    let stamp = child.stamp();
    copy.launch_stamp = if launched { stamp } else { 0 };
    copy.stamp = if copy.stamp == parent.stamp() { stamp } else { 0 };
}

/// Wakes a reader that lets the events of the rest of the machine wait.
#[inline(always)]
pub fn announce_program(task: Task) {
    if in_scope(task).is_some() {
        // A full ring buffer has woken it already.
        let _ = RECORDS.output::<u64>(u64::from(kind::EXECUTED), BPF_RB_FORCE_WAKEUP.into());
    }
}

#[inline(always)]
fn count_untracked(pid: u32) {
    warn!(&(), "the process map is full: PID {} has no entry", pid);
    if let Some(scratch) = maps::timer_scratch() {
        scratch.counters.untracked_processes += 1;
    }
}

#[inline(always)]
pub fn forget(task: Task) {
    if !task.is_last_thread_to_exit() {
        return;
    }
    let pid = task.pid();
    if config!(scope) == scope::PROCESSES
        && let Some(process) = process(pid)
        && process.launch_stamp != task.stamp()
    {
        let _ = LEAVING.insert(pid, task.stamp(), 0);
    }
    remove(pid);
}

/// Most processes have no entry, and a lookup takes no lock.
#[inline(always)]
fn remove(pid: u32) {
    if process(pid).is_some() {
        let _ = PROCESSES.remove(pid);
    }
}
