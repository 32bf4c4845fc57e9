//! Stripped Go programs, and the ways in which their runtime switches stacks.

use std::fs;
use std::sync::LazyLock;

use memchr::memmem;

use crate::support::{COLD_COPIES, Excuse, Profile, SPIN_MS, Stack, program, record};

const MAIN: &str = "runtime.goexit;runtime.main;main.main";
pub const CHAIN: &str =
    "main.repeat;main.caller;main.inlinedOuter;main.inlinedInner;main.callee;main.spin";

fn has(stack: &Stack, function: &str) -> bool {
    stack.user.iter().any(|name| name == function)
}

/// The frames from the root to `function` are exactly `callers`.
#[track_caller]
pub fn assert_callers(profile: &Profile, function: &str, callers: &str) {
    let expected = format!("{callers};{function};");
    let is_exact = |stack: &Stack| (stack.user.join(";") + ";").starts_with(&expected);
    // The runtime's start-up has calls of its own to the same functions.
    let among = |stack: &Stack| has(stack, function) && !has(stack, "runtime.rt0_go");
    profile.assert_none("a wrong caller", |stack| {
        let frames = stack.user.join(";");
        let outer = frames.split_inclusive(function).next().unwrap_or_default();
        among(stack) && !format!("{callers};{function}").ends_with(outer)
    });
    let excuse = if *IS_OLD { Excuse { percent: 100, ..OLD_GO } } else { COLD_COPIES };
    profile
        .assert_all_but(excuse, &expected, among, |stack| stack.stop.is_none() && is_exact(stack));
}

/// Go before 1.21 keeps no frame where it switches to the thread's own stack.
pub const OLD_GO: Excuse =
    Excuse { reasons: &["unknown_register", "stack_copy_short"], percent: 50 };

/// Whether the programs were built by such a Go, as Debian 12's is.
pub static IS_OLD: LazyLock<bool> = LazyLock::new(|| {
    let bytes = fs::read(program("go")).unwrap();
    ["go1.18.", "go1.19.", "go1.20."].iter().any(|it| memmem::find(&bytes, it.as_bytes()).is_some())
});

pub fn assert_main_chain(name: &str) {
    record(&[&program(name), SPIN_MS, "chain"]).assert_chain(&format!("{MAIN};{CHAIN}"));
}

#[test]
fn inlines_and_stack_switches() {
    let profile = record(&[&program("go"), "2000", "chain", "systemstack", "clock", "panic"]);
    // A goroutine's stack has no known top, so the first copies are large and some are cut short.
    profile.assert_chain_but(COLD_COPIES, &format!("{MAIN};{CHAIN}"));
    assert!(profile.stats.frames_from("go_pclntab") > profile.stats.samples);

    let callers = "main.useSystemStack;runtime.Callers;runtime.callers;runtime.systemstack";
    assert_callers(&profile, "runtime.callers.func1", &format!("{MAIN};main.repeat;{callers}"));
    assert_callers(
        &profile,
        "runtime.sigpanic",
        &format!("{MAIN};main.repeat;main.recovers;main.fault"),
    );
    let is_clock = |stack: &Stack| has(stack, "runtime.nanotime1") && has(stack, "main.readClock");
    let prefix = format!("{MAIN};main.repeat;main.readClock;time.Since;");
    let is_whole =
        |stack: &Stack| stack.stop.is_none() && stack.user.join(";").starts_with(&prefix);
    profile.assert_all("the clock's callers", is_clock, is_whole);
    let (clock, all) = (profile.count(is_clock), profile.count(|it| has(it, "runtime.nanotime1")));
    assert!(clock * 10 >= all * 9, "{clock} of {all}");
}
