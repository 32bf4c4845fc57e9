//! Ruby's frames, against its own account of them.

use serde_json::Value;

use crate::python::hits;
use crate::support::jits::{self, program};
use crate::support::{Process, SFRAME, Stack, command, record};

const CALLS: &str = "
    <main> main <class:Box>
    main main round
    round round through_c consume recover recurse through_regexp
    through_c through_c other_leaf
    through_regexp through_regexp leaf
    consume produce other_leaf
    produce plain consume
    plain leaf
    recover recover failing other_leaf
    recurse recurse operate
    operate initialize size
    initialize leaf
    size plain";
const PLACES: usize = 27;

/// The interpreter, and each JIT compiler that the build has.
fn modes(ruby: &str) -> Vec<[&str; 3]> {
    let works = |(flag, mark): &(&str, &str)| {
        let said =
            command(&[ruby, "--disable-gems", flag, "-e", "print RUBY_DESCRIPTION"]).output();
        String::from_utf8_lossy(&said.unwrap().stdout).contains(mark)
    };
    let compiled = [("--yjit-call-threshold=2", "+YJIT"), ("--zjit-call-threshold=2", "+ZJIT")];
    let flags = ["-W0"].into_iter().chain(compiled.into_iter().filter(works).map(|it| it.0));
    flags.map(|flag| [ruby, "--disable-gems", flag]).collect()
}

/// A block or a handler counts as its method.
fn functions(stack: &Stack) -> Vec<&str> {
    let ours = stack.user.iter().filter_map(|it| it.strip_suffix(" (graph.rb)_[rb]"));
    ours.map(|it| it.rsplit([' ', '#']).next().unwrap()).collect()
}

fn samples_keep_to_the_call_graph(ruby: &str) {
    for mode in modes(ruby) {
        let profile =
            record(&[&mode[..], &[&program("graph.rb"), &jits::script_seconds()]].concat()).cold();
        jits::assert_keeps_to(CALLS, &profile, &mode.join(" "), functions);
    }
}

/// Each one's name and place. Ruby gives its built-in methods the place of their caller.
fn script_frames(hit: &Value) -> Vec<(&str, Option<String>)> {
    let frames = hit["frames"].as_array().unwrap().iter().filter(|it| it["language"] == "Ruby");
    let place = |frame: &Value| {
        let file =
            frame["file"].as_str().filter(|it| !it.is_empty() && !it.starts_with("<internal:"))?;
        Some(format!("{file}:{}", frame["line"]))
    };
    frames.map(|it| (it["function"].as_str().unwrap(), place(it))).collect()
}

fn hits_have_the_frames_that_ruby_tells(ruby: &str) {
    for mode in modes(ruby) {
        let mut script = Process::spawn(command(&[&mode[..], &[&program("places.rb")]].concat()));
        script.wait_for_line("ready");
        let (hits, told) = (hits(&mut script, &["paused", "done"]), script.stdout());
        assert_eq!((hits.len(), told.lines().count()), (PLACES, PLACES), "{mode:?}");
        for (hit, told) in hits.iter().zip(told.lines()) {
            let ours = script_frames(hit);
            let told = told.split('\t').map(|it| it.split_once("  ").unwrap()).enumerate();
            let has_place = |depth: usize| ours.get(depth + 1).is_some_and(|it| it.1.is_some());
            let told = told
                .map(|(depth, (name, place))| (name, has_place(depth).then(|| place.to_owned())));
            assert!(ours[0].0.ends_with("ppid") && ours[1].1.is_some(), "{mode:?}: {ours:?}");
            // Ruby calls evaluated code after the function whose variables it sees.
            let told = told.zip(1..).map(|((name, place), depth)| match ours.get(depth) {
                Some(("<compiled>", _)) => ("<compiled>", place),
                _ => (name, place),
            });
            assert_eq!(ours[1..], Vec::from_iter(told), "{mode:?}");
            assert_eq!(hit["complete"], true, "{mode:?}: {hit}");
        }
    }
}

fn a_freed_functions_name_goes_to_no_other(ruby: &str) {
    let mut script = Process::spawn(command(&[ruby, "--disable-gems", &program("successors.rb")]));
    script.wait_for_line("ready");
    let hits = hits(&mut script, &[]);
    assert_eq!(hits.len(), 300, "{ruby}");
    for (n, hit) in hits.iter().enumerate() {
        let (name, place) =
            (format!("block in <class:C{:04}>", n.div_ceil(2)), format!("s{:04}.rb:1", n / 2));
        assert_eq!(script_frames(hit)[1], (&*name, Some(place)), "{ruby}");
    }
}

fn blocked_threads_have_their_frames(ruby: &str) {
    let source = "class Bed; def nap = sleep; end; Thread.new { Bed.new.nap }; $stderr.puts 'ready'; $stdin.gets";
    let script = Process::spawn(command(&[ruby, "--disable-gems", "-e", source]));
    script.wait_for_line("ready");
    script.wait_until("both threads' frames", || {
        let printed = Process::output(command(&[SFRAME, "stack", "-p", &script.pid()]));
        ["sleep_[rb]", "nap_[rb]  -e:1", "gets_[rb]"].iter().all(|it| printed.contains(it))
            && !printed.contains("[incomplete")
    });
}

fn a_loop_never_has_the_line_of_an_earlier_call(ruby: &str) {
    let source = "def work(n)\n Process.pid\n n -= 1 while n > 0\nend\n\
        def used = Process.times.utime; last = used + SECONDS; work(1_000_000) while used < last";
    modes(ruby).iter().for_each(|mode| jits::assert_no_stale_line(mode, source));
}

jits::test_each_build!(
    "ruby",
    "SFRAME_TEST_RUBIES",
    [
        samples_keep_to_the_call_graph,
        hits_have_the_frames_that_ruby_tells,
        a_freed_functions_name_goes_to_no_other,
        blocked_threads_have_their_frames,
        a_loop_never_has_the_line_of_an_earlier_call
    ]
);
