//! The kernel's part: its frames, its verifier, its BTF, and our BPF program's diagnostics.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::support::{MAIN, Process, Recorder, SFRAME, SPIN_MS, command, program, record};

#[test]
fn kernel_frames_continue_the_user_stack() {
    let profile = record(&[&program("read-zeros"), SPIN_MS]);
    profile.assert_chain(&format!("{MAIN};read_zeros;syscall"));

    let in_order = ["ksys_read_[k]", "vfs_read_[k]"];
    let reading = profile.count(|stack| {
        stack.spins_in("syscall") && stack.kernel.windows(2).any(|pair| pair == in_order)
    });
    let in_call = profile.count(|stack| stack.spins_in("syscall"));
    assert!(reading > in_call / 2, "{reading} of {in_call}; first:\n{}", profile.stacks[0]);
}

#[test]
fn the_kernel_side_logs_only_under_verbose() {
    let command = [&program("chain"), "50"];
    let verbose = Recorder::start(&[&["-v", "--"], &command[..]].concat()).finish().stderr;
    assert!(verbose.contains("kernel:"), "{verbose}");
    let quiet = record(&command).stderr;
    assert!(!quiet.contains("kernel:"), "{quiet}");
}

#[test]
fn every_program_takes_under_a_quarter_of_the_verifiers_limit() {
    const LIMIT: u32 = 1_000_000;
    let runs = [
        "record --wall --wakers",
        "trace tracepoint:sched:sched_process_exit syscall:close uprobe:./calls:target",
    ];
    let runs = runs.map(|run| format!("{SFRAME} {run} -v -o out.folded -- true 2>&1"));
    let log = crate::tracing::scratch().run(&runs.join("\n"));
    let counts: BTreeMap<&str, u32> = log
        .lines()
        .filter_map(|line| line.strip_suffix(" instructions verified")?.rsplit_once(": "))
        .map(|(start, count)| (start.rsplit(' ').next().unwrap(), count.parse().unwrap()))
        .collect();
    // Unlike `println!`, this shows when the test passes.
    writeln!(io::stderr(), "verified instructions: {counts:?}").unwrap();
    assert_eq!(counts.len(), 11, "{log}");
    assert!(counts.values().all(|count| (1..LIMIT / 4).contains(count)), "{counts:?}");
}

#[test]
fn missing_btf_gets_one_sentence() {
    let script = r#"mount -t tmpfs tmpfs /sys/kernel/btf && exec "$0" record -- echo ran"#;
    let folder = tempfile::tempdir().unwrap();
    let mut sframe = command(&["unshare", "-m", "sh", "-c", script, SFRAME]);
    sframe.current_dir(&folder);
    let process = Process::spawn(sframe);
    process.assert_exits_with(1);
    let message = process.stderr();
    assert!(message.lines().count() == 1 && message.contains("CONFIG_DEBUG_INFO_BTF"), "{message}");
    assert_eq!(process.stdout(), "", "the command ran");
}

#[test]
fn hidden_kernel_symbols_cost_one_line_and_no_user_frame() {
    let zeroed = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&zeroed, "0000000000000000 T _stext\n0000000000000000 T vfs_read\n").unwrap();
    let script = r#"mount --bind "$0" /proc/kallsyms && exec "$@""#;
    let launcher = ["unshare", "-m", "sh", "-c", script, zeroed.path().to_str().unwrap()];
    let profile =
        Recorder::start_under(&launcher, &["--", &program("read-zeros"), SPIN_MS]).finish();
    profile.assert_chain(&format!("{MAIN};read_zeros;syscall"));
    profile.assert_none("a kernel name", |stack| {
        stack.kernel.iter().any(|name| name != "[kernel]_[k]")
    });
    assert_eq!(
        profile.stderr.lines().filter(|line| line.contains("kallsyms")).count(),
        1,
        "{}",
        profile.stderr
    );
}
