//! `sframe trace`, and `record -e`. A uprobe can trap every user of its file, so each goes on a copy.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::support::{MAIN, Process, SFRAME, Scratch, THREAD, command, program, text};

pub fn scratch() -> Scratch {
    scratch_with(&["calls"])
}

/// A folder with copies of these programs, in which `sframe` is a command.
pub fn scratch_with(programs: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in programs {
        fs::copy(program(name), scratch.path(name)).unwrap();
    }
    std::os::unix::fs::symlink(SFRAME, scratch.path("sframe")).unwrap();
    scratch
}

/// The user frames from `main` or from a thread's function on, and their values. Every stack must be
/// complete, and no hit lost.
#[track_caller]
pub fn counted(scratch: &Scratch, arguments: &str) -> BTreeMap<String, u64> {
    scratch.run(&format!("./sframe trace -o hits.folded --stats stats.json {arguments}"));
    read_counts(scratch)
}

#[track_caller]
pub fn read_counts(scratch: &Scratch) -> BTreeMap<String, u64> {
    let stats: Value =
        serde_json::from_slice(&fs::read(scratch.path("stats.json")).unwrap()).unwrap();
    assert!(stats["lost"] == 0 && stats["complete"] == stats["samples"], "{stats}");
    let mut counts = BTreeMap::new();
    for line in fs::read_to_string(scratch.path("hits.folded")).unwrap().lines() {
        let (stack, value) = line.rsplit_once(' ').unwrap();
        let frames: Vec<&str> =
            stack.split(';').skip(1).filter(|name| !name.ends_with("_[k]")).collect();
        let outer = if frames[0] == "_start" {
            MAIN.split(';').count() - 1
        } else {
            THREAD.split(';').count()
        };
        *counts.entry(frames[outer.min(frames.len())..].join(";")).or_default() +=
            value.parse::<u64>().unwrap();
    }
    counts
}

/// The user functions of a complete stack in JSON, from `main` on.
#[track_caller]
pub fn functions(stack: &Value) -> String {
    assert_eq!(stack["complete"], true, "{stack}");
    let frames =
        stack["frames"].as_array().unwrap().iter().rev().filter(|it| it["kernel"] == false);
    let names = frames.map(|frame| frame["function"].as_str().unwrap());
    names.skip_while(|name| *name != "main").collect::<Vec<_>>().join(";")
}

pub fn counts<const N: usize>(expected: [(&str, u64); N]) -> BTreeMap<String, u64> {
    expected.map(|(stack, count)| (stack.to_owned(), count)).into()
}

const LEFT: &str = "main;left;left_inner;target";
const RIGHT: &str = "main;right;right_inner;target";

#[test]
fn one_call_at_the_very_start_gives_one_hit() {
    let printed =
        scratch().run("./sframe trace uprobe:./calls:target --value arg0 --json -- ./calls once");
    let hits: Vec<Value> =
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [hit] = &hits[..] else { panic!("{printed}") };
    let frames = hit["frames"].as_array().unwrap();
    let names: Vec<&str> = frames.iter().map(|frame| frame["function"].as_str().unwrap()).collect();
    assert!(matches!(names[..], ["target", "once_inner", "once", "main", _, _, "_start"]), "{hit}");
    assert!(hit["complete"] == true && hit["value"] == 7 && hit["process"] == "calls", "{hit}");
    let line = 1 + include_str!("../programs/calls.c")
        .lines()
        .position(|line| line.contains("void target"))
        .unwrap();
    assert!(
        frames[0]["file"].as_str().unwrap().ends_with("calls.c") && frames[0]["line"] == line,
        "{hit}"
    );
}

#[test]
fn five_thousand_calls_are_counted_exactly_across_a_fork() {
    assert_eq!(
        counted(&scratch(), "uprobe:./calls:target -- ./calls chains"),
        counts([(LEFT, 3000), (RIGHT, 2000)])
    );
}

#[test]
fn usdt_probes_have_semaphores_and_arguments() {
    let hits = counted(&scratch(), "usdt:./calls:test:tick --value arg0 -- ./calls usdt");
    assert_eq!(hits, counts([("main;tick;tick_inner", 45)]));
}

#[test]
fn tracepoints_need_no_mount_and_leave_none() {
    let scratch = scratch();
    scratch.run(
        "unshare -m sh -ec 'umount /sys/kernel/tracing 2>/dev/null || true
         ./sframe trace -o hits.folded --stats stats.json tracepoint:syscalls:sys_enter_getpgid --value arg0 -- ./calls syscall
         ! grep /sys/kernel/tracing /proc/self/mounts'",
    );
    assert_eq!(read_counts(&scratch), counts([("main;ask_kernel;ask_kernel_inner;syscall", 150)]));
}

#[test]
fn page_faults_are_counted_where_they_happen() {
    let scratch = scratch();
    scratch.run("./sframe record -e page-faults -o hits.folded -- ./calls faults");
    let folded = fs::read_to_string(scratch.path("hits.folded")).unwrap();
    assert!(folded.lines().any(|line| line.ends_with(";main;fault;fault_inner 300")), "{folded}");
}

mod host {
    use super::*;

    #[test]
    fn hits_can_be_weighed_thinned_and_limited() {
        let scratch = scratch();
        let with = |options| {
            counted(&scratch, &format!("uprobe:./calls:target {options} -- ./calls chains"))
        };
        assert_eq!(with("--value arg0"), counts([(LEFT, 6000), (RIGHT, 10_000)]));
        assert_eq!(with("--every 100 -n 7"), counts([(LEFT, 700)]));
        assert_eq!(with("--every 100"), counts([(LEFT, 3000), (RIGHT, 2000)]));
        assert_eq!(with("-n 7"), counts([(LEFT, 7)]));
    }

    #[test]
    fn libc_is_the_targets_own() {
        let scratch = scratch();
        scratch.run(r#"mkdir lib; cp "$(ldd calls | awk '/libc.so/ { print $3 }')" lib/"#);
        scratch.run(
            "LD_LIBRARY_PATH=$PWD/lib ./sframe trace -o hits.folded --stats stats.json uprobe:libc:malloc --value arg0 -- ./calls malloc",
        );
        assert_eq!(read_counts(&scratch)["main;allocate;allocate_inner;malloc"], 100_000);
    }

    #[test]
    fn a_running_process_is_traced_and_its_twin_is_not() {
        let scratch = scratch();
        let start = || {
            let process = Process::spawn(command(&[&text(&scratch.path("calls")), "wait"]));
            process.wait_for_line("ready");
            process
        };
        let (mut target, mut twin) = (start(), start());
        let script = format!(
            "exec ./sframe trace -o hits.folded --stats stats.json uprobe:calls:target -p {}",
            target.pid()
        );
        let sframe = Process::spawn(command(&["sh", "-c", &scratch.script(&script)]));
        sframe.wait_for_line("Sampling");
        for process in [&mut twin, &mut target] {
            process.close_stdin();
            process.assert_exits_with(0);
        }
        sframe.assert_exits_with(0);
        assert_eq!(read_counts(&scratch), counts([(LEFT, 3000), (RIGHT, 2000)]));
    }

    #[test]
    fn names_are_printed_without_control_characters() {
        let printed = scratch().run(r#"odd=$(printf 'a\033[2Jb'); mv calls "$odd"; ./sframe trace "uprobe:./$odd:target" -- "./$odd" once"#);
        assert!(printed.contains("\n    once_inner  ") && !printed.contains('\x1b'), "{printed:?}");
    }

    #[test]
    fn a_probe_that_is_not_found_gets_the_nearest_names() {
        let scratch = scratch();
        for (probe, nearest) in [
            ("uprobe:./calls:targte", "nearest are target"),
            ("usdt:./calls:test:tock", "nearest are test:tick"),
            ("tracepoint:sched:sched_swich", "nearest are sched:sched_switch"),
        ] {
            let message =
                scratch.run(&format!("./sframe trace {probe} -- echo ran 2>&1 || echo status $?"));
            assert!(
                message.contains(nearest)
                    && message.ends_with("status 1\n")
                    && !message.contains("ran\n"),
                "{message}"
            );
        }
    }

    #[test]
    fn cycles_are_sampled_or_the_lack_of_counters_is_named() {
        let script = "./sframe record -e cycles -F 997 -o hits.folded -- $P/chain $MS 2>&1 && cat hits.folded || true";
        let printed = scratch().run(script);
        assert!(
            printed.contains("no hardware counter for cycles") || printed.contains(";link_1;spin "),
            "{printed}"
        );
    }
}

mod values {
    use super::*;

    #[test]
    fn negative_ones_are_shown_apart() {
        let said = scratch().run(
            "./sframe trace uprobe:./calls:target --value arg0 -o a.folded -o a.pb.gz -- ./calls negative 2>&1
             ./sframe report a.pb.gz -o b.folded; cmp a.folded b.folded; cat a.folded",
        );
        assert!(said.contains("Negative: 3 of the hits"), "{said}");
        let has = |start: &str, end: &str| {
            said.lines().any(|it| it.starts_with(start) && it.ends_with(end))
        };
        assert!(has("calls;[negative];_start", ";owe_inner;target 15"), "{said}");
        assert!(has("calls;_start", ";once_inner;target 7"), "{said}");
    }
}
