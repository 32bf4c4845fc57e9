//! The builds of Java, Node, Ruby and PHP that tests run, and what is asserted of all.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::Value;

use super::{Excuse, Process, Profile, SFRAME, Scratch, Stack, command, provided, slowdown, text};

/// Some stubs do not tell their callers, and a program's last code can be gone before it is named.
pub const IN_STUBS: Excuse = Excuse {
    reasons: &[
        "uncertain_caller",
        "script_unreadable",
        "script_too_early",
        "bad_script_frame",
        "bad_return_address",
        "no_unwind_info",
    ],
    percent: 5,
};

/// The system's `java`, `node`, `ruby` or `php`.
pub fn own(program: &str) -> String {
    let roots = env::var_os("SFRAME_TEST_GUEST_JITS").unwrap_or_default();
    let in_guest = env::split_paths(&roots)
        .map(|root| root.join(program))
        .find(|it| it.is_absolute() && it.exists());
    text(&in_guest.unwrap_or(PathBuf::from(program)))
}

/// Those that `cargo xtask` has chosen.
pub fn others(variable: &str) -> Vec<String> {
    env::split_paths(&provided(variable)).map(|it| text(&it)).collect()
}

/// A file that `xtask/src/programs/jits.rs` makes.
pub fn program(name: &str) -> String {
    text(&provided("SFRAME_TEST_JIT_PROGRAMS").join(name))
}

/// `cargo xtask jits` makes it long enough for 100,000 samples in all.
pub fn seconds() -> String {
    env::var("SFRAME_TEST_JIT_SECONDS").unwrap_or(slowdown().pow(2).to_string())
}

/// The same for Ruby and PHP, which have fewer versions.
pub fn script_seconds() -> String {
    env::var("SFRAME_TEST_SCRIPT_SECONDS").unwrap_or("1".to_owned())
}

/// `calls` has a line for each function, with those that it calls. The first is the root. `path`
/// gives a stack's functions among those.
#[track_caller]
pub fn assert_keeps_to(calls: &str, profile: &Profile, what: &str, path: fn(&Stack) -> Vec<&str>) {
    let calls: Vec<Vec<_>> =
        calls.trim().lines().map(|it| it.split_whitespace().collect()).collect();
    let is_a_call =
        |pair: &[&str]| calls.iter().any(|it| it[0] == pair[0] && it[1..].contains(&pair[1]));
    let is_ours = |stack: &Stack| {
        path(stack).iter().any(|name| calls[1..].iter().any(|it| it.contains(name)))
    };
    profile.assert_none(&format!("a path that the graph lacks, in {what}"), |stack| {
        let path = path(stack);
        is_ours(stack)
            && stack.stop.is_none()
            && !(path[0] == calls[0][0] && path.windows(2).all(is_a_call))
    });
    profile.assert_complete(IN_STUBS, |_| true);
    let ours = profile.count(|stack| is_ours(stack) && stack.stop.is_none());
    assert!(ours >= 100, "{what}: {:?}", profile.stats);
    println!("{what}: {ours} complete stacks keep to the graph");
}

/// Each thread named `gen-N` runs only functions with that number.
#[track_caller]
pub fn assert_no_stale_name(profile: &Profile, what: &str) {
    let numbers = |stack: &Stack| {
        let names =
            stack.user.iter().flat_map(|it| ["leaf", "run", "Gen"].map(|word| it.split_once(word)));
        let numbers = names.flatten().filter_map(|(_, rest)| rest.get(..5)?.parse::<u32>().ok());
        numbers.collect::<Vec<_>>()
    };
    let own = |stack: &Stack| stack.comm.strip_prefix("gen-")?.parse::<u32>().ok();
    profile.assert_none(&format!("a stale name, in {what}"), |stack| {
        own(stack).is_some_and(|own| numbers(stack).iter().any(|number| *number != own))
    });
    let named = profile.count(|stack| own(stack).is_some() && !numbers(stack).is_empty());
    assert!(named >= 20, "{what}: {named} are named: {:?}", profile.stats);
}

/// Makes a test in `own` and one in `versions` of each function, which takes the build to run.
macro_rules! test_each_build {
    ($own:literal, $others:literal, [$($test:ident),*]) => {
        mod own {
            $(#[test]
            fn $test() {
                super::$test(&crate::support::jits::own($own));
            })*
        }
        mod versions {
            $(#[test]
            fn $test() {
                crate::support::jits::others($others).iter().for_each(|it| super::$test(it));
            })*
        }
    };
}
pub(crate) use test_each_build;

/// `source` has a function `work`, which makes a call on line 2 and then spins on line 3. It
/// runs that for `SECONDS` of CPU time.
#[track_caller]
pub fn assert_no_stale_line(mode: &[&str], source: &str) {
    let scratch = Scratch::new();
    let (script, profile) = (text(&scratch.path("script")), text(&scratch.path("out.pb.gz")));
    fs::write(&script, source.replace("SECONDS", &format!("0.4 * {}", slowdown()))).unwrap();
    let rate = format!("-F{}", 997 / slowdown());
    let record =
        [&[SFRAME, "record", &rate, "--frames=script", "-o", &profile, "--"], mode, &[&script]];
    Process::output(command(&record.concat()));
    let report = [SFRAME, "report", &profile, "--lines", "--json", "--sample-type=samples"];
    let report: Value = serde_json::from_str(&Process::output(command(&report))).unwrap();
    let samples = |end: &str| -> u64 {
        let is_there = |row: &&Value| {
            row["name"].as_str().is_some_and(|it| it.contains("work") && it.ends_with(end))
        };
        let rows = report["functions"].as_array().unwrap().iter().filter(is_there);
        rows.map(|row| row["self"].as_u64().unwrap()).sum()
    };
    assert!(samples("") > 20 * samples(":2").max(1), "{mode:?}: {report}");
}
