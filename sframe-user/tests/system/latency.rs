//! `sframe latency`, on copies of programs that know how long their calls take.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Process, Scratch, command, text};
use crate::tracing::{functions, scratch_with};

/// The program's own output, and the report after it.
#[track_caller]
fn timed(scratch: &Scratch, arguments: &str) -> (String, Value) {
    let printed = scratch.run(&format!("./sframe latency --json {arguments}"));
    let (own, report) = printed.split_at(printed.find('{').unwrap());
    let report: Value = serde_json::from_str(report).unwrap();
    assert!(report["lost"] == 0 && report["untracked_calls"] == 0, "{report}");
    (own.to_owned(), report)
}

fn endings(report: &Value) -> Value {
    let probe = &report["probes"][0];
    json!([probe["calls"], probe["never_returned"], probe["open"]])
}

#[track_caller]
fn assert_finds_the_rare_caller(probe: &str, calls: u64, frames: &str) {
    let arguments = format!("{probe} --slower 190ms -- ./questions slow");
    let (own, report) = timed(&scratch_with(&["questions"]), &arguments);
    assert_eq!(endings(&report), json!([calls, 0, 0]));
    let [stack] = &report["stacks"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(functions(stack) == frames && stack["calls"] == 4, "{stack}");
    let ratio = stack["total_ns"].as_f64().unwrap() / 1000.0 / own.trim().parse::<f64>().unwrap();
    assert!((0.9..=1.0).contains(&ratio), "{own} {stack}");
}

#[test]
fn the_one_caller_in_100_that_is_slow_is_shown_alone() {
    assert_finds_the_rare_caller("uprobe:./questions:serve", 400, "main;rare_caller;serve");
}

#[test]
fn a_go_stack_may_move_meanwhile() {
    let (own, report) = timed(&scratch_with(&["grows"]), "uprobe:./grows:main.grow -- ./grows");
    assert_eq!((&*own, endings(&report)), ("19800\n", json!([400, 0, 0])));
}

#[test]
fn a_cpp_function_may_throw() {
    let (own, report) = timed(&scratch_with(&["unwinds"]), "uprobe:./unwinds:parse -- ./unwinds");
    assert_eq!((&*own, endings(&report)), ("3750 25 100\n", json!([75, 25, 0])));
}

mod host {
    use super::*;

    #[test]
    fn a_system_call_is_timed_alike() {
        assert_finds_the_rare_caller("syscall:nanosleep", 4, "main;rare_caller;serve;nap;syscall");
    }

    #[test]
    fn recursion_threads_jumps_and_open_calls_are_told_apart() {
        let scratch = scratch_with(&["questions"]);
        let mut target = Process::spawn(command(&[&text(&scratch.path("questions")), "tangled"]));
        target.wait_for_line("ready");
        let start = |words: &str| {
            let script = scratch.script(&format!("exec ./sframe {words} -p {}", target.pid()));
            Process::spawn(command(&["sh", "-c", &script]))
        };
        let latency = start("latency uprobe:questions:descend --json");
        latency.wait_for_line("Sampling");
        let trace = start("trace syscall:write --json -n 1");
        trace.wait_for_line("Sampling");
        target.send("\n");
        target.wait_for_line("inside");
        trace.assert_exits_with(0);
        let inside = functions(&serde_json::from_str(&trace.stdout()).unwrap());
        assert!(inside.starts_with("main;tangled;descend;descend;fflush;"), "{inside}");

        latency.signal(Signal::INT);
        latency.assert_exits_with(0);
        assert_eq!(endings(&serde_json::from_str(&latency.stdout()).unwrap()), json!([300, 30, 2]));
    }

    #[test]
    fn the_result_can_be_tested_and_files_have_microseconds() {
        let scratch = scratch_with(&["questions"]);
        let printed = scratch
            .run("./sframe latency uprobe:./questions:serve --if 'ret > 1' -o a.folded -- ./questions slow");
        let own: f64 = printed.lines().next().unwrap().parse().unwrap();
        assert!(printed.contains(" 4 calls") && printed.contains("p99"), "{printed}");
        let folded = fs::read_to_string(scratch.path("a.folded")).unwrap();
        let (stack, value) = folded.trim().rsplit_once(' ').unwrap();
        assert!(stack.ends_with(";main;rare_caller;serve") && !stack.contains('\n'), "{folded}");
        assert!((0.9..=1.0).contains(&(value.parse::<f64>().unwrap() / own)), "{own} {folded}");
    }

    #[test]
    fn a_function_that_never_returns_is_refused() {
        let said = scratch_with(&["questions"])
            .run("./sframe latency uprobe:./questions:give_up -- echo ran 2>&1 || true");
        assert!(said.contains("never returns") && !said.contains("ran\n"), "{said}");
    }
}
