//! `record -a`, unconfined.

use std::fs;

use rustix::process::Signal;

use super::require_guest;
use crate::family::{assert_whole_family, family};
use crate::support::{
    Agent, FOREVER, MAIN, Process, Recorder, Stack, command, program, slowdown, text,
};

#[test]
fn programs_started_before_and_after_the_profiler_are_whole_on_a_busy_machine() {
    require_guest();
    let earlier = Process::spawn(command(&[&program("then-exec"), FOREVER, "/bin/true"]));
    let recorder = Recorder::start(&["-a"]);
    let churn = Process::spawn(command(&["sh", "-c", "while :; do /bin/true; done"]));
    Process::output(command(&family().each_ref().map(String::as_str)));
    assert!(earlier.is_running() && churn.is_running());
    drop((earlier, churn));
    recorder.process.signal(Signal::INT);

    let profile = recorder.finish();
    profile.assert_chain(&format!("{MAIN};before_exec"));
    assert_whole_family(&profile);
    assert_eq!(profile.stats.lost, 0);
}

#[test]
fn the_agent_samples_everything_by_default() {
    require_guest();
    let store = tempfile::tempdir().unwrap();
    let _earlier = Process::spawn(command(&[&program("chain"), FOREVER]));
    let agent = Agent::start(&["--interval", "1", "--store", &text(store.path())]);
    agent.wait_for_samples(store.path(), 10, |sample| {
        sample.label("service") == "chain"
            && sample.frames.len() == 45
            && [&sample.frames[0], &sample.frames[44]] == ["_start", "spin"]
    });
    assert!(agent.stop().contains("Sampling all processes at 19 Hz"));
}

/// The CPU time of the kernel's workers, in hundredths of a second.
fn worker_time() -> u64 {
    const STIME: usize = 12;
    let tasks = fs::read_dir("/proc").unwrap().flatten();
    let stats = tasks.filter_map(|task| fs::read_to_string(task.path().join("stat")).ok());
    let times = stats.filter_map(|stat| {
        let (name, fields) = stat.rsplit_once(") ")?;
        name.contains("(kworker/").then(|| fields.split(' ').nth(STIME)?.parse::<u64>().ok())?
    });
    times.sum()
}

#[test]
fn kernel_threads_are_complete_with_kernel_frames_alone() {
    require_guest();
    let recorder = Recorder::start(&["-a"]);
    // Each write gives every CPU's worker a job.
    let script = "while :; do echo 1 >/proc/sys/vm/stat_refresh; done";
    let employer = Process::spawn(command(&["sh", "-c", script]));
    let enough = worker_time() + 80 * slowdown();
    employer.wait_until("the workers to have worked", || worker_time() >= enough);
    drop(employer);
    recorder.process.signal(Signal::INT);

    let profile = recorder.finish();
    let is_worker = |stack: &Stack| stack.comm.starts_with("kworker/");
    profile.assert_all("complete, with kernel frames alone", is_worker, |stack| {
        stack.stop.is_none() && stack.user.is_empty() && !stack.kernel.is_empty()
    });
    // Not all: the kernel's own unwinder gives up in some thunks and interrupt entries.
    let from_start = profile.count(|stack| {
        is_worker(stack) && stack.kernel.iter().take(3).any(|name| name == "kthread_[k]")
    });
    assert!(from_start > profile.count(is_worker) / 2, "only {from_start} begin in kthread");
}
