//! Node's frames, against its own account of them.

use serde_json::Value;

use crate::python::hits;
use crate::support::jits::{self, program};
use crate::support::{Process, Stack, command, record};

const CALLS: &str = "
    (anonymous) main
    main round
    round throughBuiltin throughWasm consume recover recurse throughRegExp
    throughBuiltin mapped
    mapped otherLeaf
    throughRegExp replacer
    replacer leaf
    throughWasm imported
    imported plain
    plain leaf
    consume produce leaf
    produce plain
    recover fail otherLeaf
    recurse recurse operate
    operate Box size
    Box leaf
    size plain";
const PLACES: usize = 12;

fn seconds() -> String {
    std::env::var("SFRAME_TEST_NODE_SECONDS").unwrap_or_else(|_| jits::seconds())
}

fn functions(stack: &Stack) -> Vec<&str> {
    let ours = stack.user.iter().filter_map(|it| it.strip_suffix(" (graph.js)_[js]"));
    ours.map(|it| it.trim_start_matches("get ")).collect()
}

#[track_caller]
fn assert_keeps_to_the_graph(node: &str) {
    for mode in ["--opt", "--jitless", "--no-turbo-inlining"] {
        let profile = record(&[node, mode, &program("graph.js"), &seconds()]).cold();
        jits::assert_keeps_to(CALLS, &profile, &format!("{node} {mode}"), functions);
    }
}

/// As `places.js` prints them. Builtins have no line.
fn script_frames(hit: &Value) -> Vec<String> {
    let frames = hit["frames"].as_array().unwrap().iter();
    let frames = frames.filter(|it| it["language"] == "JavaScript" && !it["line"].is_null());
    let text = |frame: &Value, key: &str| frame[key].as_str().unwrap_or("?").to_owned();
    frames
        .map(|it| format!("{}  {}:{}", text(it, "function"), text(it, "file"), it["line"]))
        .collect()
}

#[track_caller]
fn assert_traces_places(node: &str) {
    let words = [node, "--allow-natives-syntax", &program("places.js"), &program("node-places.so")];
    let mut script = Process::spawn(command(&words));
    script.wait_for_line("ready");
    let (hits, told) = (hits(&mut script, &["done"]), script.stdout());
    assert_eq!((hits.len(), told.lines().count()), (PLACES, PLACES), "{node}");
    // Node's own functions get names at run time, which differ from those in their source.
    let comparable =
        |frame: &str| frame.split_once("  node:").map_or(frame, |(_, place)| place).to_owned();
    for (hit, told) in hits.iter().zip(told.lines()) {
        let ours: Vec<_> = script_frames(hit).iter().map(|it| comparable(it)).collect();
        assert_eq!(ours, Vec::from_iter(told.split('\t').skip(1).map(comparable)), "{node}: {hit}");
        assert_eq!(hit["complete"], true, "{node}: {hit}");
        assert_eq!(hit.to_string().contains("through_c"), told.contains("called"), "{node}: {hit}");
    }
}

#[track_caller]
fn assert_tells_successors_apart(node: &str) {
    let words = [node, "--expose-gc", "--stress-compaction", &program("successors.js"), &seconds()];
    jits::assert_no_stale_name(&record(&words), node);
}

mod own {
    use super::*;
    use crate::support::SFRAME;

    #[test]
    fn samples_keep_to_the_call_graph() {
        assert_keeps_to_the_graph(&jits::own("node"));
    }

    #[test]
    fn hits_have_the_frames_that_node_tells() {
        assert_traces_places(&jits::own("node"));
    }

    #[test]
    fn a_freed_functions_name_goes_to_no_other() {
        assert_tells_successors_apart(&jits::own("node"));
    }

    #[test]
    fn a_blocked_worker_has_its_frames() {
        let source = "new (require('worker_threads').Worker)(`function nap() {
            require('fs').writeSync(1, 'ready\\\\n');
            Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
        }
        nap()`, { eval: true })";
        let node = Process::spawn(command(&[&jits::own("node"), "-e", source]));
        node.wait_for_line("ready");
        node.wait_until("the worker's frames", || {
            let printed = Process::output(command(&[SFRAME, "stack", "-p", &node.pid()]));
            printed.contains("nap_[js]  [worker eval]:3")
        });
    }
}

mod versions {
    use super::*;
    use crate::support::{provided, text};

    fn each(assert: fn(&str)) {
        jits::others("SFRAME_TEST_NODES").iter().for_each(|node| assert(node));
    }

    #[test]
    fn samples_keep_to_the_call_graph() {
        each(assert_keeps_to_the_graph);
    }

    #[test]
    fn hits_have_the_frames_that_node_tells() {
        each(assert_traces_places);
    }

    #[test]
    fn a_freed_functions_name_goes_to_no_other() {
        each(assert_tells_successors_apart);
    }

    #[test]
    fn an_unknown_one_gets_native_frames_and_one_warning() {
        let profile =
            record(&[&text(&provided("SFRAME_TEST_NEW_NODE")), &program("graph.js"), "0.3"]);
        assert_eq!(
            profile.stderr.matches("gets native frames only").count(),
            1,
            "{}",
            profile.stderr
        );
        profile.assert_none("a guess", |stack| stack.user.iter().any(|it| it.ends_with("_[js]")));
    }
}
