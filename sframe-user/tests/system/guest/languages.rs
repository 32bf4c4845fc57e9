//! One recording of a machine that runs a program in each language.

use rustix::process::Signal;

use super::require_guest;
use crate::support::python::{GRAPH, Python};
use crate::support::{Process, Recorder, SPIN_MS, Stack, command, jits, program};

#[test]
fn each_has_its_own_names_with_default_flags() {
    require_guest();
    let (python, seconds, classes) = (Python::debian(), jits::seconds(), jits::program(""));
    let [java, node, ruby, php] = ["java", "node", "ruby", "php"].map(jits::own);
    let [c, cpp, rust, go] = ["chain", "names-cpp-static", "hot-rust", "go"].map(program);
    let [js, rb, script] = ["graph.js", "graph.rb", "graph.php"].map(jits::program);
    let programs = [
        (vec![&*c, SPIN_MS], "link_40"),
        (vec![&*cpp, SPIN_MS], "shapes::play"),
        (vec![&*rust], "hot::"),
        (vec![&*go, "4000", "chain"], "main.caller"),
        (python.words(GRAPH, &[&seconds]), "recurse (<string>)_[py]"),
        (vec![&*java, "-cp", &classes, "Graph", &seconds], "Graph.recurse_[j]"),
        (vec![&*node, &js, &seconds], "recurse (graph.js)_[js]"),
        (vec![&*ruby, "--disable-gems", &rb, &seconds], "recurse (graph.rb)_[rb]"),
        (vec![&*php, "-n", &script, &seconds], "recurse (graph.php)_[php]"),
    ];
    let recorder = Recorder::start(&["-a"]);
    for (words, _) in &programs {
        Process::output(command(words));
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
