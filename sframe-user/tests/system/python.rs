//! Python's frames, against its own account of them. `host::python` repeats these on other builds.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::support::python::{GRAPH, PLACES, Python, SUCCESSORS};
use crate::support::{Excuse, Process, Profile, SFRAME, Stack, command, record, slowdown};

pub const BASIC_PLACES: &[&str] = &[
    "here",
    "method",
    "through_c",
    "generators",
    "handler",
    "wide_names",
    "long_function",
    "deep",
    "deep_through_c",
    "thread",
];

/// The description of a new process can be a moment late, and a frame can be half-written.
pub const BETWEEN_FRAMES: Excuse = Excuse {
    reasons: &["script_too_early", "bad_script_frame", "no_unwind_info", "script_unreadable"],
    percent: 3,
};

/// Lets a script that is ready run, and gives its calls of getppid. At each of the lines in `pauses`
/// it waits until its hits so far are in, and with them the tables that a deep stack needs.
#[track_caller]
pub fn hits(script: &mut Process, pauses: &[&str]) -> Vec<Value> {
    hits_of("getppid", script, pauses)
}

/// The same for another system call.
#[track_caller]
pub fn hits_of(call: &str, script: &mut Process, pauses: &[&str]) -> Vec<Value> {
    let probe = &format!("tracepoint:syscalls:sys_enter_{call}");
    let trace = Process::spawn(command(&[SFRAME, "trace", probe, "--json", "-p", &script.pid()]));
    trace.wait_for_line("Sampling");
    script.send("\n");
    for line in pauses {
        script.wait_for_line(line);
        let told = script.stdout().lines().count();
        trace.wait_until("the hits", || trace.stdout().lines().count() >= told);
        script.send("\n");
    }
    script.close_stdin();
    script.assert_exits_with(0);
    trace.assert_exits_with(0);
    trace.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Leaf first, as `places.py` prints them.
pub fn script_frames(hit: &Value) -> Vec<String> {
    let frames = hit["frames"].as_array().unwrap().iter().filter(|it| it["language"] == "Python");
    let text = |frame: &Value, key: &str| frame[key].as_str().unwrap_or("?").to_owned();
    frames
        .map(|it| format!("{}  {}:{}", text(it, "function"), text(it, "file"), it["line"]))
        .collect()
}

/// Each thread's id and frames, in the order of their telling.
fn told(script: &Process) -> Vec<(String, Vec<String>)> {
    let parse = |line: &str| {
        let mut fields = line.split('\t').map(str::to_owned);
        (fields.next().unwrap(), fields.collect())
    };
    script.stdout().lines().map(parse).collect()
}

#[track_caller]
pub fn assert_traces_places(python: &Python, more: &[&str]) {
    let places = [BASIC_PLACES, &["fork"], more].concat();
    let mut script = python.ready(PLACES, &[&["hit"], &places[..]].concat());
    let (hits, told) = (hits(&mut script, &["paused", "done"]), told(&script));
    assert_eq!((hits.len(), told.len()), (places.len(), places.len()), "{python:?}");
    for ((hit, (_, expected)), place) in hits.iter().zip(told).zip(places) {
        assert_eq!(script_frames(hit), expected, "{place} in {python:?}: {}", hit["stop"]);
        assert_eq!(hit["complete"], true, "{place} in {python:?}: {}", hit["stop"]);
    }
}

#[track_caller]
pub fn assert_finds_parked_threads(python: &Python, more: &[&str]) {
    let mut script = python.ready(PLACES, &[&["park"], BASIC_PLACES, more].concat());
    script.send("\n");
    script.wait_for_line("done");
    let told: BTreeMap<_, _> = told(&script).into_iter().collect();
    assert_eq!(told.len(), BASIC_PLACES.len() + more.len());
    let waits_in_read = |tid: &String| {
        let call = fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap();
        call.starts_with(&format!("{} ", libc::SYS_read))
    };
    script.wait_until("its threads to block", || told.keys().all(waits_in_read));
    let printed = Process::output(command(&[SFRAME, "stack", "-p", &script.pid()]));
    assert!(!printed.contains("[incomplete"), "{python:?}: {printed}");
    for (tid, expected) in told {
        let is_its = |group: &&str| {
            let (_, threads) = group.lines().next().unwrap().split_once(": ").unwrap();
            threads.split([' ', ',']).any(|word| word == tid)
        };
        let lines = printed.split_terminator("\n\n").find(is_its).expect(&tid).lines();
        let frames =
            lines.filter(|it| it.contains("_[py]")).map(|it| it.trim().replace("_[py]", ""));
        assert_eq!(frames.collect::<Vec<_>>(), expected, "{python:?}");
    }
}

#[track_caller]
pub fn assert_tells_successors_apart(python: &Python) {
    let hits = hits(&mut python.ready(SUCCESSORS, &[]), &[]);
    assert_eq!(hits.len(), 1000, "{python:?}");
    for (n, hit) in hits.iter().enumerate() {
        let (name, file, line) = (n.div_ceil(3), (n + 1) / 3, 2 + n / 3 % 7);
        let expected = [
            format!("f{name:04}  s{file:04}.py:{line}"),
            format!("<module>  s{file:04}.py:{}", line + 1),
        ];
        assert_eq!(script_frames(hit)[..2], expected, "{python:?}");
    }
}

/// Outermost first, without their classes, which Python's older versions do not tell.
pub fn functions(stack: &Stack) -> Vec<&str> {
    let titles = stack.user.iter().filter(|it| it.ends_with("_[py]"));
    titles.map(|it| it.split(" (").next().unwrap().trim_start_matches("Box.")).collect()
}

/// Each function of `graph.py`, and those that it calls.
const CALLS: &[(&str, &[&str])] = &[
    ("<module>", &["main", "Box"]),
    ("main", &["through_c", "consume", "catch", "operate", "recurse"]),
    ("through_c", &["key"]),
    ("key", &["other_leaf"]),
    ("consume", &["delegate", "leaf"]),
    ("delegate", &["produce"]),
    ("produce", &["plain"]),
    ("plain", &["leaf"]),
    ("catch", &["fail", "other_leaf"]),
    ("operate", &["__init__", "__add__"]),
    ("__init__", &["leaf"]),
    ("__add__", &["plain"]),
    ("recurse", &["recurse", "twice_through_c"]),
    ("twice_through_c", &["mapped"]),
    ("mapped", &["through_c"]),
];

/// `cargo xtask python test` makes this run for 100,000 samples in all.
#[track_caller]
pub fn assert_keeps_to_the_graph(python: &Python) -> Profile {
    let seconds = std::env::var("SFRAME_TEST_PYTHON_SECONDS").unwrap_or(slowdown().to_string());
    let profile = record(&python.words(GRAPH, &[&seconds])).cold();
    // While it starts and ends, Python runs code of its own.
    let is_ours = |stack: &Stack| {
        let is_ours = |name: &&str| CALLS.iter().any(|(_, callees)| callees.contains(name));
        stack.user.iter().all(|it| !it.ends_with("_[py]") || it.ends_with(" (<string>)_[py]"))
            && functions(stack).iter().any(is_ours)
    };
    let is_a_call =
        |pair: &[&str]| CALLS.iter().any(|it| it.0 == pair[0] && it.1.contains(&pair[1]));
    profile.assert_none(&format!("a path that the graph lacks, in {python:?}"), |stack| {
        let path = functions(stack);
        let has_root = stack.stop.is_some() || path.first() == Some(&"<module>");
        is_ours(stack) && !(has_root && path.windows(2).all(is_a_call))
    });
    profile.assert_complete(Excuse { percent: 1, ..BETWEEN_FRAMES }, is_ours);
    assert!(profile.count(is_ours) * 2 > profile.stats.samples, "{python:?}: {:?}", profile.stats);
    profile
}

#[test]
fn hits_have_the_frames_that_python_tells() {
    assert_traces_places(&Python::debian(), &[]);
}

#[test]
fn blocked_threads_have_the_frames_that_python_tells() {
    assert_finds_parked_threads(&Python::debian(), &[]);
}

#[test]
fn a_freed_functions_name_goes_to_no_other() {
    assert_tells_successors_apart(&Python::debian());
}

#[test]
fn samples_keep_to_the_call_graph() {
    assert_keeps_to_the_graph(&Python::debian());
}
