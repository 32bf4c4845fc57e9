//! Bad input is refused before profiling starts: one message, no file, no command run.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{Process, SFRAME, command};

const WRONG_USAGE: i32 = 2;
const FAILURE: i32 = 1;
/// Every PID is below this.
const PID_LIMIT: &str = "4194304";

fn record(args: &str) -> Command {
    let mut sframe = command(&[SFRAME, "record", "-o", "good.folded", "--stats", "stats.json"]);
    sframe.args(args.split(' '));
    sframe
}

#[track_caller]
fn assert_refused(mut sframe: Command, status: i32, cause: &str) {
    let folder = tempfile::tempdir().unwrap();
    sframe.current_dir(&folder);
    let process = Process::spawn(sframe);
    process.assert_exits_with(status);

    let stderr = process.stderr();
    assert!(stderr.contains(cause), "the message does not mention {cause:?}:\n{stderr}");
    assert!(!stderr.contains("panicked") && !stderr.contains("backtrace"), "{stderr}");
    assert_eq!(process.stdout(), "", "the command ran");
    let files: Vec<_> = folder.path().read_dir().unwrap().collect();
    assert!(files.is_empty(), "{files:?}");
}

#[test]
fn no_privilege() {
    let mut sframe = record("-- echo ran");
    // Root with an empty bounding set has no capabilities after exec, but can still reach the binary.
    // SAFETY: the closure only makes system calls. Numbers that are no capability just fail.
    unsafe {
        sframe.pre_exec(|| {
            for capability in 0..64 {
                libc::prctl(libc::PR_CAPBSET_DROP, capability as libc::c_ulong);
            }
            Ok(())
        });
    }
    assert_refused(sframe, FAILURE, "sudo");
}

#[test]
fn no_such_pid() {
    assert_refused(record(&format!("-p {PID_LIMIT}")), FAILURE, PID_LIMIT);
}

#[test]
fn no_such_command() {
    assert_refused(record("-- no-such-command"), FAILURE, "no-such-command");
}

#[test]
fn no_such_cgroup() {
    assert_refused(record("--cgroup /no/such/cgroup"), FAILURE, "/no/such/cgroup");
}

#[test]
fn unwritable_output() {
    assert_refused(record("-o missing/cpu.svg -- echo ran"), FAILURE, "missing/cpu.svg");
}

#[test]
fn unknown_extension() {
    assert_refused(record("-o cpu.docx -- echo ran"), WRONG_USAGE, ".folded");
}

#[test]
fn rate_of_zero() {
    assert_refused(record("-F 0 -- echo ran"), WRONG_USAGE, "'0'");
}

#[test]
fn malformed_duration() {
    assert_refused(record("-d soon -- echo ran"), WRONG_USAGE, "soon");
}

#[test]
fn no_scope_or_two() {
    assert_refused(record("-F 99"), WRONG_USAGE, "--cgroup");
    assert_refused(record(&format!("-p {PID_LIMIT} -- echo ran")), WRONG_USAGE, "COMMAND");
}

#[test]
fn a_command_without_its_dashes() {
    assert_refused(record("sh -c true"), WRONG_USAGE, "-- sh");
}

#[test]
fn options_that_cannot_be_obeyed() {
    for (options, cause) in [
        ("--off-cpu -F 99", "--frequency"),
        ("--off-cpu -c 5", "--period"),
        ("--wall -c 5", "--period"),
        ("-c 5", "--event"),
        ("-e page-faults --min-block 1ms", "--min-block"),
        ("-e cpu-clock -c 5", "nanoseconds"),
        ("--memory-limit 1M", "at least 128M"),
    ] {
        assert_refused(record(&format!("{options} -- echo ran")), WRONG_USAGE, cause);
    }
    assert_refused(record(&format!("--as-root -p {PID_LIMIT}")), WRONG_USAGE, "--as-root");
}
