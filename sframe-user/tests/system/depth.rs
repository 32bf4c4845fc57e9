//! The limits of a walk: 16,384 user frames, and a time for all but the first 1,024.

use std::fs;

use crate::support::{
    Agent, Excuse, FOREVER, MAIN, Process, Profile, Recorder, SFRAME, SPIN_MS, Scratch, Stack,
    command, program, record, text,
};

/// The frames of `MAIN`, and `spin`.
const OTHER_FRAMES: usize = 5;
/// A first sample's copy ends short of the root, and the clock runs on while the host is busy elsewhere.
const DEEP: Excuse = Excuse { reasons: &["stack_copy_short", "out_of_time"], percent: 10 };

fn levels(frames: usize) -> String {
    (frames - OTHER_FRAMES).to_string()
}

fn chain(frames: usize) -> String {
    format!("{MAIN};{}spin", "recurse;".repeat(frames - OTHER_FRAMES))
}

fn record_at(rate: u64, milliseconds: &str, frames: usize) -> Profile {
    Recorder::start_at(rate, &[], &["--", &program("recurse"), milliseconds, &levels(frames)])
        .finish()
}

#[test]
fn a_stack_of_1024_frames_is_whole_however_long_it_takes() {
    record(&[&program("recurse"), SPIN_MS, &levels(1024)]).assert_chain(&chain(1024));
}

mod beyond {
    use super::*;

    #[test]
    fn a_stack_of_16384_frames_is_whole_and_its_graph_has_both_ends() {
        let profile = record_at(199, "800", 16_384);
        profile.assert_chain_but(DEEP, &chain(16_384));
        let graph = fs::read_to_string(profile.file("cpu.svg")).unwrap();
        for frame in ["main", "[frames left out]", "spin"] {
            assert!(graph.contains(&format!("<title>{frame} (")), "{frame}");
        }
        let height = graph.split_once(" height=\"").unwrap().1.split('"').next().unwrap();
        assert!(height.parse::<u32>().unwrap() < 20_000, "{height}");
    }

    #[test]
    fn one_more_keeps_its_leaf_end_and_says_why() {
        let profile = record_at(199, "800", 16_385);
        let (whole, spins) = (chain(16_385), |stack: &Stack| stack.spins_in("spin"));
        profile.assert_none("a wrong stack", |stack| spins(stack) && !stack.agrees_with(&whole));
        profile.assert_all_but(DEEP, "cut at 16,384 frames", spins, |stack| {
            stack.stop.as_deref() == Some("too_deep") && stack.user.len() == 16_384
        });
    }

    #[test]
    fn a_walk_that_would_fill_the_period_keeps_its_leaf_end_and_says_why() {
        let profile = record_at(19_997, "60", 16_000);
        let (whole, spins) = (chain(16_000), |stack: &Stack| stack.spins_in("spin"));
        profile.assert_none("a wrong stack", |stack| spins(stack) && !stack.agrees_with(&whole));
        let is_late = |stack: &Stack| stack.stop.as_deref() == Some("out_of_time");
        assert!(profile.count(is_late) > 0, "{:?}", profile.stats);
        profile.assert_none("a walk cut too soon", |it| is_late(it) && it.user.len() < 1024);
    }

    #[test]
    fn python_has_5000_frames() {
        let source = "import sys, time\nsys.setrecursionlimit(9999)\n\
            def down(n):\n if n: return down(n - 1)\n while time.process_time() < 1: sum(range(9999))\n\
            down(4999)";
        let profile =
            Recorder::start_at(199, &[], &["--", "/usr/bin/python3", "-c", source]).finish().cold();
        let depth = |it: &Stack| it.user.iter().filter(|name| name.starts_with("down (")).count();
        profile.assert_all_but(
            DEEP,
            "whole",
            |stack| depth(stack) > 0,
            |stack| stack.stop.is_none() && depth(stack) <= 5000,
        );
        assert!(profile.count(|stack| depth(stack) == 5000) >= 100);
    }

    #[test]
    fn the_store_keeps_every_frame() {
        let scratch = Scratch::new();
        let store = scratch.path("store");
        let deep = Process::spawn(command(&[&program("recurse"), FOREVER, &levels(10_000)]));
        let options = ["-F", "99", "--interval", "200ms", "--store", &text(&store), "-p"];
        let agent = Agent::start(&[&options[..], &[&deep.pid()]].concat());
        agent.wait_for_samples(&store, 10, |it| {
            it.frames.len() == 10_000 && it.frames[0] == "_start"
        });
        agent.stop();
        let callers = scratch.run(&format!("'{SFRAME}' report store --callers '^recurse$'"));
        assert!(callers.contains(" main\n") && callers.contains(" spin\n"), "{callers}");
    }
}
