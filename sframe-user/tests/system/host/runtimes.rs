//! Node and Java as if they were any JIT compiler: by frame pointers and perf maps alone.

use std::fs;

use crate::support::{Excuse, Profile, Recorder, Scratch, Stack};

const GENERATED_CODE: Excuse = Excuse {
    reasons: &["no_unwind_info", "uncertain_caller", "bad_frame_pointer", "bad_return_address"],
    percent: 1,
};

const JAVASCRIPT: &str = "
function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
function work() { return JSON.parse(JSON.stringify([fib(25)])).map(String); }
while (process.cpuUsage().user < 2e6) work();
";

const JAVA: &str = "
public class Work {
    static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    public static void main(String[] arguments) {
        var clock = java.lang.management.ManagementFactory.getThreadMXBean();
        while (clock.getCurrentThreadCpuTime() < 2_000_000_000L) String.valueOf(fib(25));
    }
}";

/// Runs the command with a /tmp of its own, so that its perf map goes away with it.
fn record_as_it_comes(scratch: &Scratch, command: &str) -> Profile {
    let script = format!(
        "mkdir tmp; exec unshare -m sh -ec 'mount --rbind . /mnt; cd /mnt; mount --bind tmp /tmp; exec {command}'"
    );
    Recorder::start(&["--frames", "native", "--", "sh", "-c", &scratch.script(&script)]).finish()
}

fn record(scratch: &Scratch, command: &str) -> Profile {
    let profile = record_as_it_comes(scratch, command);
    profile.assert_complete(GENERATED_CODE, |_| true);
    profile
}

#[track_caller]
fn assert_called_from(profile: &Profile, leaf: &str, callers: &[&str]) {
    profile.assert_all_but(
        GENERATED_CODE,
        &format!("{leaf} under {callers:?}"),
        |stack| stack.user.last().is_some_and(|name| name.contains(leaf)),
        |stack| {
            let mut frames = stack.user.iter();
            stack.stop.is_none() && callers.iter().all(|it| frames.any(|name| name.contains(it)))
        },
    );
}

#[test]
fn node() {
    let scratch = Scratch::new();
    fs::write(scratch.path("work.js"), JAVASCRIPT).unwrap();
    let profile = record(&scratch, "node --perf-basic-prof work.js");
    assert_called_from(&profile, "fib /mnt/work.js", &["node::Start", "v8::Function::Call"]);
}

#[test]
fn java() {
    let scratch = Scratch::new();
    fs::write(scratch.path("Work.java"), JAVA).unwrap();
    scratch.run("javac Work.java");
    let options = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    let profile = record(&scratch, &format!("java {options} Work"));
    assert_called_from(&profile, "Work.fib(int)", &["Interpreter"]);
}

#[test]
fn java_without_frame_pointers_is_right_or_incomplete() {
    let scratch = Scratch::new();
    let source = "public class Calls {
        static int inner(int n) { for (int i = 0; i < 200; i++) n = n * 31 + i; return n; }
        static int middle(int n) { return inner(n) + 1; }
        static int outer(int n) { return middle(n) + 1; }
        public static void main(String[] arguments) {
            var clock = java.lang.management.ManagementFactory.getThreadMXBean();
            while (clock.getCurrentThreadCpuTime() < 2_000_000_000L) for (int n = 0; n < 9999; n++) outer(n);
        }
    }";
    fs::write(scratch.path("Calls.java"), source).unwrap();
    scratch.run("javac Calls.java");
    let options = "-XX:-Inline -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    let profile = record_as_it_comes(&scratch, &format!("java {options} Calls"));
    let is_inner = |stack: &Stack| stack.user.last().is_some_and(|it| it.contains("Calls.inner"));
    assert!(profile.count(is_inner) > 500, "{:?}", profile.stats);
    profile.assert_none("a skipped caller", |stack| {
        let mut callers = stack.user.iter().rev().skip(1).zip(["Calls.middle", "Calls.outer"]);
        is_inner(stack)
            && callers.any(|(it, right)| !it.contains(right) && !it.contains("Interpreter"))
    });
}
