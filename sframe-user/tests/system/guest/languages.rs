//! One recording of a machine that runs a program in each language.

use rustix::process::Signal;

use super::require_guest;
use crate::support::python::{GRAPH, Python};
use crate::support::{FOREVER, Process, Recorder, Stack, command, jits, program, slowdown};

/// As seconds or as milliseconds, this outlasts the test.
const ENDLESS: &str = "3600000";
/// Of each program, in hundredths of a second. They share the CPUs, so all have had it only after
/// the half minute that Node's rules take to make.
const CPU_TIME: u64 = 2000;

#[test]
fn each_has_its_own_names_with_default_flags() {
    require_guest();
    let (python, seconds, classes) = (Python::debian(), ENDLESS, jits::program(""));
    let [java, node, ruby, php] = ["java", "node", "ruby", "php"].map(jits::own);
    let [c, cpp, rust, go] = ["chain", "names-cpp-static", "names-rust", "go"].map(program);
    let [js, rb, script] = ["graph.js", "graph.rb", "graph.php"].map(jits::program);
    let programs = [
        (vec![&*c, FOREVER], "link_40"),
        (vec![&*cpp, FOREVER], "shapes::play"),
        (vec![&*rust, seconds], "names::"),
        (vec![&*go, seconds, "chain"], "main.caller"),
        (python.words(GRAPH, &[seconds]), "recurse (<string>)_[py]"),
        (vec![&*java, "-cp", &classes, "Graph", seconds], "Graph.recurse_[j]"),
        (vec![&*node, &js, seconds], "recurse (graph.js)_[js]"),
        (vec![&*ruby, "--disable-gems", &rb, seconds], "recurse (graph.rb)_[rb]"),
        (vec![&*php, "-n", &script, seconds], "recurse (graph.php)_[php]"),
    ];
    let running = programs.each_ref().map(|(words, _)| Process::spawn(command(words)));
    let wait_for = |time| {
        running.iter().for_each(|it| it.wait_until("it to have run", || it.cpu_time() >= time))
    };
    wait_for(CPU_TIME / 10);
    let recorder = Recorder::start_at(19 * slowdown(), &[], &["-a"]);
    for tenths in 2..=10 {
        wait_for(CPU_TIME * tenths / 10);
        // A guest must not fall silent.
        println!("{tenths} of 10");
    }
    recorder.process.signal(Signal::INT);

    let profile = recorder.finish();
    for (words, name) in &programs {
        let has_it =
            |stack: &Stack| stack.stop.is_none() && stack.user.iter().any(|it| it.contains(name));
        assert!(profile.count(has_it) >= 10, "{name} of {}: {:?}", words[0], profile.stats);
    }
    println!(
        "{} of {} stacks are whole: {:?}",
        profile.stats.complete, profile.stats.samples, profile.stats
    );
    profile.assert_complete(jits::IN_STUBS, |stack| stack.comm != "sframe");
}
