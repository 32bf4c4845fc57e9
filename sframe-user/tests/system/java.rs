//! Java's frames, against the JVM's own account of them.

use rustix::process::Signal;

use crate::support::jits::{self, IN_STUBS, program};
use crate::support::{Process, Profile, SFRAME, Stack, command, record};

const CALLS: &str = "
    main round
    round dispatch byLambda recover locked recurse
    dispatch byInterface byClass
    byInterface area
    byClass edge
    area leaf
    edge otherLeaf
    byLambda applyAsInt
    applyAsInt plain
    plain leaf
    recover fail otherLeaf
    locked allocate
    recurse recurse wide
    wide copy";
const PARKED_THREADS: usize = 7;

fn words(java: &str, arguments: &[&str]) -> Vec<String> {
    let own = [java, "-XX:-UsePerfData", "-cp", &program("")].map(str::to_owned);
    own.into_iter().chain(arguments.iter().map(|it| (*it).to_owned())).collect()
}

fn borrowed(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

#[track_caller]
fn record_java(java: &str, arguments: &[&str]) -> Profile {
    record(&borrowed(&words(java, arguments))).cold()
}

fn methods(stack: &Stack) -> Vec<&str> {
    let ours = stack.user.iter().filter_map(|it| it.strip_prefix("Graph")?.strip_suffix("_[j]"));
    ours.map(|it| it.rsplit('.').next().unwrap()).collect()
}

#[track_caller]
fn assert_keeps_to_the_graph(java: &str) {
    for mode in ["-Xmixed", "-Xint", "-XX:-Inline"] {
        let profile = record_java(java, &[mode, "Graph", &jits::seconds()]);
        jits::assert_keeps_to(CALLS, &profile, &format!("{java} {mode}"), methods);
    }
}

/// With these flags, compiled code calls the interpreter for the functions of `Math`.
#[track_caller]
fn assert_skips_no_caller_of_math(java: &str) {
    for mode in [&["-XX:-Inline", "-XX:TieredStopAtLevel=1"][..], &["-Xint"]] {
        let profile = record_java(java, &[mode, &["Numbers", &jits::seconds()]].concat());
        let callers = ["main", "round", "step", "compute"].map(|it| format!("Numbers.{it}_[j]"));
        let is_computing = |stack: &Stack| {
            let is_math = |it: &String| {
                ["java.lang.Math.", "SharedRuntime::d", "[StubRoutines"]
                    .iter()
                    .any(|start| it.starts_with(start))
            };
            let mut under = stack.user.iter().skip_while(|it| **it != callers[0]);
            let next = under.find(|it| !it.starts_with("Numbers.") && *it != "[Interpreter]");
            next.is_some_and(is_math)
        };
        let what = format!("a function of Math without its callers, in {java} {mode:?}");
        profile.assert_none(&what, |stack| {
            is_computing(stack) && !stack.user.windows(callers.len()).any(|it| it == callers)
        });
        // On arm64 such a call from compiled code leaves no trace of its caller on the stack.
        if cfg!(target_arch = "x86_64") || mode == ["-Xint"] {
            assert!(profile.count(is_computing) >= 20, "{java} {mode:?}: {:?}", profile.stats);
            profile.assert_complete(IN_STUBS, |_| true);
        }
    }
}

/// From a line of a thread dump, such as `at a.B$$Lambda$1/0x1.run(java.base@17/B.java:5)`.
fn told_frame(line: &str) -> Option<String> {
    let (name, place) = line.trim().strip_prefix("at ")?.strip_suffix(')')?.split_once('(')?;
    let (class, method) = name.rsplit_once('.')?;
    let class = class.split('/').next()?;
    let class = class.find("$$Lambda").map_or(class, |at| &class[..at + "$$Lambda".len()]);
    let place = place.rsplit('/').next().filter(|it| it.contains(':'));
    Some(format!("{class}.{method}{}", place.map(|it| format!("  {it}")).unwrap_or_default()))
}

/// SIGQUIT makes a JVM print what `jstack` does.
#[track_caller]
fn assert_finds_parked_threads(java: &str) {
    let library = program("java-places.so");
    let arguments = ["-Xbatch", "-XX:MaxJavaStackTraceDepth=0", "Places", &library];
    let jvm = Process::spawn(command(&borrowed(&words(java, &arguments))));
    jvm.wait_for_line("done");
    let printed = Process::output(command(&[SFRAME, "stack", "-p", &jvm.pid()]));
    jvm.signal(Signal::QUIT);
    jvm.wait_for_line("JNI global ref");
    let dump = jvm.stdout();
    let threads: Vec<_> = dump.split("\n\n").filter(|it| it.starts_with("\"at-")).collect();
    assert_eq!(threads.len(), PARKED_THREADS, "{dump}");
    for thread in threads {
        let tid = thread.split_once(" nid=").unwrap().1.split(' ').next().unwrap();
        let tid =
            tid.strip_prefix("0x").map_or(tid.parse(), |it| u32::from_str_radix(it, 16)).unwrap();
        let is_its = |group: &&str| {
            group.lines().next().unwrap().split([' ', ',']).any(|it| it == tid.to_string())
        };
        let group = printed.split_terminator("\n\n").find(is_its).expect(thread);
        let frames =
            group.lines().filter(|it| it.contains("_[j]")).map(|it| it.trim().replace("_[j]", ""));
        // For a method without lines, we name its file all the same.
        let frames = frames
            .map(|it| if it.contains(':') { it } else { it.split(' ').next().unwrap().to_owned() });
        let told: Vec<_> = thread.lines().filter_map(told_frame).collect();
        assert_eq!(frames.collect::<Vec<_>>(), told, "{java}: {group}");
        assert!(!group.contains("[incomplete"), "{java}: {group}");
        assert_eq!(
            group.contains("Java_Places_throughC"),
            thread.starts_with("\"at-jni"),
            "{group}"
        );
    }
}

#[track_caller]
fn assert_tells_successors_apart(java: &str) {
    let tiny =
        ["-XX:ReservedCodeCacheSize=3m", "-Xbatch", "-Xmx32m", "Successors", &jits::seconds()];
    jits::assert_no_stale_name(&record_java(java, &tiny), java);
}

mod own {
    use super::*;

    #[test]
    fn samples_keep_to_the_call_graph() {
        assert_keeps_to_the_graph(&jits::own("java"));
    }

    #[test]
    fn functions_without_a_frame_keep_their_callers() {
        assert_skips_no_caller_of_math(&jits::own("java"));
    }

    #[test]
    fn blocked_threads_have_the_frames_that_the_jvm_tells() {
        assert_finds_parked_threads(&jits::own("java"));
    }

    #[test]
    fn an_unloaded_methods_name_goes_to_no_other() {
        assert_tells_successors_apart(&jits::own("java"));
    }
}

mod versions {
    use super::*;

    fn each(assert: fn(&str)) {
        jits::others("SFRAME_TEST_JAVAS").iter().for_each(|java| assert(java));
    }

    #[test]
    fn samples_keep_to_the_call_graph() {
        each(assert_keeps_to_the_graph);
    }

    #[test]
    fn functions_without_a_frame_keep_their_callers() {
        each(assert_skips_no_caller_of_math);
    }

    #[test]
    fn blocked_threads_have_the_frames_that_the_jvm_tells() {
        each(assert_finds_parked_threads);
    }

    #[test]
    fn an_unloaded_methods_name_goes_to_no_other() {
        each(assert_tells_successors_apart);
    }

    #[test]
    fn a_virtual_thread_shows_its_frames_on_its_carrier() {
        let newest = jits::others("SFRAME_TEST_JAVAS").pop().unwrap();
        let profile = record_java(&newest, &[&program("Virtual.java")]);
        let has = |stack: &Stack, name: &str| stack.user.iter().any(|it| it.contains(name));
        let is_carried = |stack: &Stack| {
            has(stack, "ForkJoinWorkerThread.run") && has(stack, "Continuation.run")
        };
        let spins_under =
            |name| move |stack: &Stack| has(stack, name) && has(stack, "Virtual.spin");
        profile.assert_all_but(
            IN_STUBS,
            "whole, on its carrier",
            spins_under("Virtual.fresh"),
            |stack| stack.stop.is_none() && is_carried(stack) && has(stack, "VirtualThread.run"),
        );
        profile.assert_all_but(
            IN_STUBS,
            "on its carrier, with a gap",
            spins_under("[frozen frames]"),
            |stack| stack.stop.as_deref() == Some("frozen_frames") && is_carried(stack),
        );
    }
}

mod commands {
    use serde_json::json;

    use super::*;
    use crate::support::{Agent, Cgroup, Container, Recorder, Scratch, text};

    #[test]
    fn frames_of_each_kind_in_a_jvm_that_began_before() {
        let start = |seconds| {
            let jvm =
                Process::spawn(command(&borrowed(&words("java", &["Graph", seconds, "wait"]))));
            jvm.wait_for_line("ready");
            jvm
        };
        let record = |frames| {
            let mut jvm = start("0.5");
            let recorder = Recorder::start(&["--frames", frames, "-p", &jvm.pid()]);
            jvm.close_stdin();
            recorder.finish().cold()
        };
        jits::assert_keeps_to(CALLS, &record("mixed"), "-p", methods);
        record("native").assert_none("a Java frame", |stack| !methods(stack).is_empty());
        record("script").assert_none("a function of the JVM's under Java", |stack| {
            let mut under = stack.user.iter().skip_while(|it| !it.ends_with("_[j]"));
            under.any(|it| it.starts_with("os::") || it.starts_with("[Stub"))
        });
        let jvm = start("0");
        let doctor = Process::output(command(&[SFRAME, "doctor", "-p", &jvm.pid()]));
        assert!(doctor.contains("HotSpot of JDK "), "{doctor}");
    }

    #[test]
    fn the_agent_in_a_container_that_began_before() {
        let (cgroup, scratch) = (Cgroup::new(), Scratch::new());
        let _container = Container::start_with(&cgroup, "0", |root, spec| {
            scratch.run(&format!("cp '{}'/Graph*.class '{}'", program(""), text(root)));
            let java = scratch.run("realpath $(command -v java)");
            spec["process"]["args"] = json!([
                "timeout",
                "1h",
                java.trim(),
                "-XX:-UsePerfData",
                "-cp",
                "/",
                "Graph",
                "1e6"
            ]);
            // Debian keeps a JDK's settings there.
            let settings =
                json!({"destination": "/etc", "source": "/etc", "options": ["rbind", "ro"]});
            spec["mounts"].as_array_mut().unwrap().push(settings);
        });
        let store = scratch.path("store");
        let options = ["-F", "499", "--interval", "500ms", "--store", &text(&store)];
        let agent = Agent::start(&[&["--cgroup", &cgroup.path()], &options[..]].concat());
        agent.wait_for_samples(&store, 20, |it| {
            it.frames.windows(2).any(|it| it == ["Graph.main", "Graph.round"])
        });
        agent.stop();
    }
}
