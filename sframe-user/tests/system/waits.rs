//! `record --off-cpu` and `--wall`, and `sframe stack`.

use std::fs;
use std::time::Instant;

use rustix::process::Signal;

use crate::support::{Process, SFRAME, Scratch, command, program};

/// The microseconds under the complete stacks that have these frames.
pub fn time_in(folded: &str, frames: &str) -> f64 {
    let lines =
        folded.lines().filter(|line| line.contains(frames) && !line.contains("[incomplete"));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
}

/// Checks each function's time against what the program itself measured.
#[track_caller]
fn record_timed(options: &str, functions: &[(&str, &str)]) -> String {
    let scratch = Scratch::new();
    let truth = scratch.run(&format!(
        "{SFRAME} record {options} -o waits.folded -o waits.pb.gz -- $P/waits timed
         {SFRAME} report waits.pb.gz -o again.folded; cmp waits.folded again.folded"
    ));
    let folded = fs::read_to_string(scratch.path("waits.folded")).unwrap();
    for (function, callees) in functions {
        let expected: f64 = truth
            .lines()
            .find_map(|line| line.strip_prefix(function))
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        let found = time_in(&folded, &format!(";main;{function}{callees}"));
        assert!(
            (0.9..1.1).contains(&(found / expected)),
            "{function}: {found} for {expected}\n{folded}"
        );
    }
    folded
}

#[test]
fn sleeps_and_pipe_waits_have_their_length() {
    let folded =
        record_timed("--off-cpu", &[("sleeper", ";nap;syscall;"), ("reader", ";syscall;")]);
    for (function, kind) in [(";sleeper;", "[wait: sleep] "), (";reader;", "[wait: pipe] ")] {
        let named = folded.lines().filter(|it| it.contains(kind)).collect::<Vec<_>>().join("\n");
        assert!(time_in(&named, function) > 0.9 * time_in(&folded, function), "{folded}");
    }
    assert!(time_in(&folded, ";main;dozer;nap;") > 0.0 && !folded.contains("bpf_"), "{folded}");
}

#[test]
fn the_holder_of_a_lock_is_named_as_the_waker() {
    let scratch = Scratch::new();
    let folded = scratch.run(&format!(
        "{SFRAME} record --off-cpu --wakers -o a.folded -o a.pb.gz -- $P/questions starved
         {SFRAME} report a.pb.gz -o b.folded; cmp a.folded b.folded; cat a.folded"
    ));
    let blames_holder = |line: &&str| {
        let halves = line.split_once(";[wait: lock];[woken by holder];");
        halves.is_some_and(|(_, waker)| waker.contains(";hog_the_lock;holder;"))
    };
    let blamed = folded.lines().filter(blames_holder).collect::<Vec<_>>().join("\n");
    let all = time_in(&folded, ";starve;");
    assert!(all > 0.0 && time_in(&blamed, ";starve;") >= 0.9 * all, "{folded}");
    assert!(time_in(&folded, "[wait: condition]") > 0.0 && !folded.contains("schedule_[k]"));
}

/// Returns once all but the spinner are blocked for good.
fn stuck() -> Process {
    let process = Process::spawn(command(&[&program("waits"), "stuck"]));
    process.wait_for_line("ready");
    process.wait_until("its threads to block", || {
        let threads = fs::read_dir(format!("/proc/{}/task", process.pid())).unwrap();
        let states =
            threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("stat")).unwrap());
        states.filter(|stat| stat.contains(") S ")).count() == 6
    });
    process
}

#[test]
fn stack_shows_blocked_deadlocked_and_running_threads() {
    let process = stuck();
    let printed = Process::output(command(&[SFRAME, "stack", "-p", &process.pid()]));
    let groups: Vec<(&str, Vec<&str>)> = printed
        .split_terminator("\n\n")
        .map(|group| {
            let frames = group.lines().skip(1).filter(|line| !line.ends_with("_[k]"));
            (group, frames.map(|line| line.split_whitespace().next().unwrap()).collect())
        })
        .collect();
    // Two frames of libc's start each thread.
    let group_of = |own: &[&str]| {
        let found = groups.iter().find(|(_, frames)| {
            frames.len() >= own.len() + 2 && frames[..frames.len() - 2].ends_with(own)
        });
        found.unwrap_or_else(|| panic!("no {own:?} in:\n{printed}"))
    };
    assert!(!printed.contains("[incomplete"), "{printed}");
    for (own, threads) in [
        (["syscall", "reader", "idle_reader"], "2 threads"),
        (["syscall", "nap", "idle_sleeper"], "1 thread"),
    ] {
        let (group, frames) = group_of(&own);
        assert!(
            group.starts_with(threads) && group.contains("blocked") && frames.len() == 5,
            "{group}"
        );
    }
    for thread in ["forwards", "backwards"] {
        let (group, _) = group_of(&["take_both", thread]);
        assert!(group.contains("pthread_mutex_lock") && group.contains("futex"), "{group}");
    }
    assert_eq!(group_of(&["busy"]).1.len(), 3, "{printed}");
}

mod host {
    use super::*;

    #[test]
    fn a_run_of_under_a_second_shows_none_of_our_own_frames() {
        Scratch::new().assert_brief_wait_ends_in_its_kind(SFRAME);
    }

    #[test]
    fn wall_time_has_both_and_short_waits_can_be_left_out() {
        record_timed(
            "--wall -F 997",
            &[("sleeper", ";nap"), ("reader", ";syscall"), ("worker", "")],
        );
        let folded = record_timed("--off-cpu --min-block 140ms", &[("sleeper", ";nap;syscall;")]);
        assert_eq!(time_in(&folded, ";dozer;") + time_in(&folded, ";worker;"), 0.0, "{folded}");
    }

    #[test]
    fn a_wait_that_spans_the_whole_run_is_counted_and_drawn_unless_idle() {
        let (process, scratch) = (stuck(), Scratch::new());
        let script = format!(
            "exec {SFRAME} record --off-cpu -p {} -o waits.folded -o waits.svg",
            process.pid()
        );
        let launched = Instant::now();
        let sframe = Process::spawn(command(&["sh", "-c", &scratch.script(&script)]));
        sframe.wait_for_line("Sampling");
        let started = Instant::now();
        Process::output(command(&[&program("chain"), "300"]));
        let at_least = started.elapsed().as_micros() as f64;
        sframe.signal(Signal::INT);
        sframe.assert_exits_with(0);
        let folded = fs::read_to_string(scratch.path("waits.folded")).unwrap();
        let found = time_in(&folded, ";idle_sleeper;nap;syscall;");
        assert!(
            (at_least..launched.elapsed().as_micros() as f64).contains(&found),
            "{at_least}:\n{folded}"
        );
        let graph = fs::read_to_string(scratch.path("waits.svg")).unwrap();
        assert!(graph.contains("take_both") && !graph.contains("idle_sleeper"), "{folded}");
    }
}
