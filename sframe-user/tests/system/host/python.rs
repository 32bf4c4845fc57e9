//! Other builds of Python, and its frames in every command.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::python::{
    BETWEEN_FRAMES, assert_finds_parked_threads, assert_keeps_to_the_graph,
    assert_tells_successors_apart, assert_traces_places, functions, hits, script_frames,
};
use crate::support::python::{DAMAGE, GRAPH, PLACES, Python, WAITS};
use crate::support::{
    Agent, Cgroup, Container, Excuse, Process, Recorder, SFRAME, Scratch, Stack, command, provided,
    record, text,
};
use crate::waits::time_in;

const PYTHON: &str = "/usr/bin/python3";
const ENDLESS: &str = "1e9";

mod versions {
    use super::*;

    #[test]
    fn hits_have_the_frames_that_python_tells() {
        Python::others().iter().for_each(|it| assert_traces_places(it, &["task"]));
    }

    #[test]
    fn blocked_threads_have_the_frames_that_python_tells() {
        Python::others().iter().for_each(|it| assert_finds_parked_threads(it, &["task"]));
    }

    #[test]
    fn a_freed_functions_name_goes_to_no_other() {
        Python::others().iter().for_each(assert_tells_successors_apart);
    }

    #[test]
    fn samples_keep_to_the_call_graph() {
        Python::others().iter().for_each(|it| drop(assert_keeps_to_the_graph(it)));
    }

    #[test]
    fn c_and_python_interleave() {
        Python::others().iter().for_each(assert_interleaves);
    }

    #[test]
    fn an_unknown_one_gets_native_frames_and_one_warning() {
        let old = text(&provided("SFRAME_TEST_OLD_PYTHON"));
        let twice = "for n in 1 2; do \"$0\" -c \"$1\" 0.2; done";
        let profile = record(&["sh", "-ec", twice, &old, GRAPH]).cold();
        let warnings = profile.stderr.matches("CPython 3.7 or older gets native frames only");
        assert_eq!(warnings.count(), 1, "{}", profile.stderr);
        profile.assert_none("a guess", |stack| !functions(stack).is_empty());
        let interprets = |stack: &Stack| stack.user.contains(&"_PyEval_EvalFrameDefault".into());
        profile.assert_complete(crate::support::UNTABLED_CODE, interprets);
    }
}

#[test]
fn tasks_and_greenlets() {
    assert_traces_places(&Python::debian(), &["task", "greenlets"]);
    let hits = hits(&mut Python::debian().ready(PLACES, &["hit", "greenlets"]), &["done"]);
    let root = hits[0]["frames"].as_array().unwrap().last().unwrap();
    assert!(root["module"].as_str().unwrap().contains("/_greenlet."), "{}", hits[0]);
}

/// Whether the stack has frames that start so, in this order.
fn has_in_order(stack: &Stack, starts: &[&str]) -> bool {
    let mut frames = stack.user.iter();
    starts.iter().all(|start| frames.any(|frame| frame.starts_with(start)))
}

#[track_caller]
fn assert_interleaves(python: &Python) {
    let profile = record(&python.words(WAITS, &[])).cold();
    let order = ["_start", "<module> (", "order (", "ffi_call", "qsort", "compare ("];
    let in_callback = |stack: &Stack| functions(stack).contains(&"compare");
    profile.assert_all_but(BETWEEN_FRAMES, "in order", in_callback, |it| has_in_order(it, &order));
    // zlib lets go of the GIL.
    let in_zlib = |stack: &Stack| stack.user.contains(&"deflate".into());
    let order = ["_start", "<module> (", "pack (", "deflate"];
    profile.assert_all_but(BETWEEN_FRAMES, "in order", in_zlib, |it| has_in_order(it, &order));
}

#[test]
fn c_and_python_interleave() {
    assert_interleaves(&Python::debian());
}

#[test]
fn frames_chooses_what_is_shown() {
    let recorded = |kind| {
        Recorder::start(&["--frames", kind, "--", PYTHON, "-c", GRAPH, "0.5"]).finish().cold()
    };
    let native = recorded("native");
    native.assert_none("a script's frame", |stack| !functions(stack).is_empty());
    assert!(native.count(|it| it.spins_in("_PyEval_EvalFrameDefault")) > 100);

    let under_key = |stack: &Stack| functions(stack).ends_with(&["through_c", "key"]);
    let adjoin = |stack: &Stack| {
        stack
            .user
            .windows(2)
            .any(|it| it[0].starts_with("through_c (") && it[1].starts_with("key ("))
    };
    let (mixed, script) = (recorded("mixed"), recorded("script"));
    assert!(mixed.count(under_key) > 0 && script.count(under_key) > 0);
    mixed.assert_none("a stack without sorted's frames", adjoin);
    script.assert_none("sorted's frames", |stack| under_key(stack) && !adjoin(stack));
    let svg = fs::read_to_string(mixed.file("cpu.svg")).unwrap();
    assert!(svg.contains("<title>key (&lt;string&gt;)_[py]"), "{svg}");
    assert!(
        mixed.stderr.contains("% named") && !mixed.stderr.contains("SFrame"),
        "{}",
        mixed.stderr
    );
}

#[test]
fn brief_scripts_have_names() {
    let often = "for n in $(seq 20); do \"$0\" -c \"$1\" 0.035; done";
    let profile = record(&["sh", "-ec", often, PYTHON, GRAPH]).cold();
    let is_python = |stack: &Stack| {
        // So near the leaf, the interpreter may not have begun its first frame.
        let callers =
            &stack.user[..stack.user.len().saturating_sub(2 * usize::from(stack.stop.is_none()))];
        !functions(stack).is_empty() || callers.contains(&"_PyEval_EvalFrameDefault".into())
    };
    let is_named =
        |stack: &Stack| functions(stack).last().is_some_and(|it| *it != "[unnamed]_[py]");
    profile.assert_all_but(Excuse { percent: 5, ..BETWEEN_FRAMES }, "named", is_python, is_named);
}

#[test]
fn embedded_in_a_stripped_program() {
    let scratch = Scratch::new();
    scratch.run(
        "gcc -O2 -s -fno-pie -no-pie -o app $SOURCES/embeds_python.c \
           $(/usr/bin/python3-config --includes --ldflags --embed)
         cp $(gcc -print-file-name=libpython3.11.so) libengine.so",
    );
    let python = Python::at(&scratch.path("app"));
    assert_traces_places(&python, &[]);
    assert_keeps_to_the_graph(&python);
    assert_finds_parked_threads(&python.preloading(&scratch.path("libengine.so")), &[]);
}

#[test]
fn in_a_container_that_began_before_the_agent() {
    let (cgroup, scratch) = (Cgroup::new(), Scratch::new());
    let _container = Container::start(&cgroup, "0", &[PYTHON, "-c", GRAPH, ENDLESS]);
    let store = scratch.path("store");
    let options = ["-F", "499", "--interval", "500ms", "--store", &text(&store)];
    let agent = Agent::start(&[&["--cgroup", &cgroup.path()], &options[..]].concat());
    agent.wait_for_samples(&store, 20, |it| {
        it.frames.windows(2).any(|it| it == ["main", "consume"])
    });
    agent.stop();
    let report = Process::output(command(&[SFRAME, "report", &text(&store)]));
    assert!(report.contains("main (<string>)_[py]"), "{report}");
}

#[test]
fn waits_top_pprof_and_the_library() {
    let scratch = Scratch::new();
    fs::write(scratch.path("waits.py"), WAITS).unwrap();
    fs::write(scratch.path("graph.py"), GRAPH).unwrap();
    let folded = scratch.run(&format!(
        "'{SFRAME}' record --off-cpu -o off.folded -- {PYTHON} waits.py; cat off.folded"
    ));
    assert!(time_in(&folded, ";nap (waits.py)_[py];") >= 200_000.0, "{folded}");

    let top = scratch.run(&format!("'{SFRAME}' top -F 997 -- {PYTHON} graph.py 0.3"));
    assert!(top.contains("main (graph.py)_[py]"), "{top}");

    let example = text(&Path::new(SFRAME).with_file_name("examples").join("profile_command"));
    scratch.run(&format!("'{example}' {PYTHON} graph.py 0.5"));
    let lines = scratch.run("$SFRAME_TEST_PPROF -symbolize=none -top -cum -lines cpu.pb.gz");
    let line = 1 + GRAPH.lines().position(|it| it.trim() == "consume(n)").unwrap();
    let is_the_call = |it: &str| it.contains(" main ") && it.ends_with(&format!("graph.py:{line}"));
    assert!(lines.lines().any(is_the_call), "{lines}");
}

#[test]
fn openat_shows_the_line_that_opens() {
    let source = "def load():\n\n open('/dev/null')\nprint('ready', flush=True); input(); load()";
    let mut script = Python::debian().ready(source, &[]);
    let probe = "tracepoint:syscalls:sys_enter_openat";
    let trace = Process::spawn(command(&[SFRAME, "trace", probe, "-p", &script.pid()]));
    trace.wait_for_line("Sampling");
    script.send("\n");
    trace.assert_exits_with(0);
    assert!(trace.stdout().contains("\n    load_[py]  <string>:3\n"), "{}", trace.stdout());
}

#[test]
fn damaged_frames_end_in_a_reason_and_spoil_no_later_stack() {
    let hits = hits(&mut Python::debian().ready(DAMAGE, &[]), &[]);
    let stops: Vec<_> = hits.iter().map(|hit| hit["stop"].as_str()).collect();
    let bad = Some("bad_script_frame");
    assert_eq!(stops, [bad, bad, bad, Some("script_unreadable"), None]);
    let last_line = DAMAGE.lines().count();
    assert_eq!(script_frames(&hits[4]), [format!("<module>  <string>:{last_line}")]);
}

#[test]
fn doctor_tells_the_runtime_and_what_to_install() {
    let script = Python::debian().ready("print('ready', flush=True); input()", &[]);
    let printed = Process::output(command(&[SFRAME, "doctor", "--json", "-p", &script.pid()]));
    let process = &serde_json::from_str::<Value>(&printed).unwrap()["process"];
    let version = Process::output(command(&[PYTHON, "--version"]));
    assert_eq!(process["runtime"], format!("C{}", version.trim()), "{printed}");
    let program = &process["files"][0];
    assert!(program["path"].as_str().unwrap().starts_with(PYTHON), "{printed}");
    assert!(program["tables"][0] == "eh_frame" && program["named_percent"].as_u64() < Some(50));
    assert!(process["checks"][2]["cure"].as_str().unwrap().contains("python3.11-dbg"), "{printed}");
}
