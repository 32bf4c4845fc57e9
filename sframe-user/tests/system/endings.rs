//! However a recording ends, the profile is written and the exit status is right.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::{
    FOREVER, Process, Recorder, SFRAME, SPIN_MS, chain, command, program, record, text,
};

#[test]
fn the_status_is_the_commands() {
    Recorder::start(&["--", "sh", "-c", r#""$0" "$1"; exit 7"#, &program("chain"), SPIN_MS])
        .finish_with(7)
        .assert_chain(&chain());
}

#[test]
fn a_command_killed_by_a_signal_gives_the_status_that_a_shell_would() {
    Recorder::start(&["--", "sh", "-c", r#""$0" "$1"; kill -KILL $$"#, &program("chain"), SPIN_MS])
        .finish_with(128 + 9)
        .assert_chain(&chain());
}

#[test]
fn a_command_too_short_for_a_sample_still_gives_files() {
    record(&["/bin/true"]).assert_none("another program", |stack| stack.spins_in("spin"));
}

#[test]
fn the_command_keeps_stdout_and_the_default_file_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let mut sframe = command(&[SFRAME, "record", "--", "echo", "hello"]);
    sframe.current_dir(&folder);
    assert_eq!(Process::output(sframe), "hello\n");
    let files = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(files.collect::<Vec<_>>(), ["profile.pb.gz"]);
}

#[test]
fn the_command_does_not_inherit_what_the_profiler_sets_for_itself() {
    let script = "ulimit -n; grep THP_enabled /proc/self/status";
    let folder = tempfile::tempdir().unwrap();
    let output = text(&folder.path().join("cpu.folded"));
    let run = |words: &[&str]| {
        let limited = ["prlimit", "--nofile=1000:"];
        Process::output(command(&[&limited, words, &["sh", "-c", script]].concat()))
    };
    assert_eq!(run(&[SFRAME, "record", "-o", &output, "--"]), run(&[]));
}

#[test]
fn the_profiler_takes_no_huge_pages() {
    let recorder = Recorder::start(&["--", &program("chain"), FOREVER]);
    let status = fs::read_to_string(format!("/proc/{}/status", recorder.process.pid())).unwrap();
    assert!(status.contains("THP_enabled:\t0"), "{status}");
}

fn assert_written_after(signal: Signal) {
    let script = r#"read -r line; "$0" "$1"; echo spun; exec sleep 600"#;
    let mut target = Process::spawn(command(&["sh", "-c", script, &program("chain"), SPIN_MS]));
    let recorder = Recorder::start(&["-p", &target.pid()]);
    target.close_stdin();
    target.wait_for_line("spun");
    recorder.process.signal(signal);
    recorder.finish().assert_chain(&chain());
    assert!(target.is_running());
}

#[test]
fn sigint_writes_the_profile() {
    assert_written_after(Signal::INT);
}

#[test]
fn sigterm_writes_the_profile() {
    assert_written_after(Signal::TERM);
}

#[test]
fn ctrl_c_during_a_command_writes_the_profile() {
    let script = r#"trap "exit 0" INT; "$0" "$1"; echo spun; read -r line"#;
    let mut recorder = Recorder::start(&["--", "sh", "-c", script, &program("chain"), SPIN_MS]);
    recorder.process.wait_for_line("spun");
    recorder.process.signal_group(Signal::INT);
    recorder.process.close_stdin();
    recorder.finish().assert_chain(&chain());
}

#[test]
fn a_duration_ends_the_recording_and_not_the_process() {
    let target = Process::spawn(command(&[&program("chain"), FOREVER]));
    for (text, milliseconds) in [("1", 1000), ("700ms", 700)] {
        let start = Instant::now();
        let profile = Recorder::start(&["-p", &target.pid(), "-d", text]).finish();
        assert!(start.elapsed() >= Duration::from_millis(milliseconds));
        assert!(profile.count(|stack| stack.matches(&chain())) > 0, "{:?}", profile.stats);
        assert!(target.is_running());
    }
}
