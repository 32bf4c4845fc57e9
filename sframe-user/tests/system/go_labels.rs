//! The agent keeps the pprof labels of goroutines that it is asked for.

use crate::support::{Agent, Process, Scratch, Stored, command, program, slowdown, stored, text};

#[track_caller]
pub fn assert_follow_their_work(path: &str) {
    let (scratch, running) = (Scratch::new(), Process::spawn(command(&[path])));
    let (store, rate) = (scratch.path("store"), (997 / slowdown()).to_string());
    let options = ["--go-label=tenant", "--go-label=http.route", "--interval=300ms", "-F", &rate];
    let agent =
        Agent::start(&[&["-p", &running.pid(), "--store", &text(&store)], &options[..]].concat());
    let is_in = |sample: &Stored, name: &str| sample.frames.iter().any(|it| it == name);
    // The first samples come before the kernel knows the program.
    agent.wait_for_samples(&store, 1, |it| !it.label("go_tenant").is_empty());
    let early = stored(&store).len();
    agent.wait_for_samples(&store, 300 / slowdown(), |it| !it.label("go_http_route").is_empty());
    agent.stop();

    let samples = stored(&store);
    assert!(samples.iter().all(|it| !it.labels.contains_key("go_secret")));
    for (function, labels) in [
        ("main.forAlice", ["alice", ""]),
        ("main.forBob", ["bob", "/b"]),
        ("main.forNobody", ["", ""]),
    ] {
        let (mut all, mut right) = (0, 0);
        for sample in samples[early..].iter().filter(|it| is_in(it, function)) {
            let found = ["go_tenant", "go_http_route"].map(|key| sample.label(key));
            assert!(found == labels || found == ["", ""], "{path}: {sample:?}");
            all += sample.count;
            right += if found == labels { sample.count } else { 0 };
        }
        // Between two stacks, a thread has no goroutine that can be checked.
        assert!(all > 0 && right * 100 >= all * 90, "{path}, {function}: {right} of {all}");
    }
}

#[test]
fn follow_their_work() {
    assert_follow_their_work(&program("go-labelled"));
}
