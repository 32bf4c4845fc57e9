//! Another tool's uprobes change registers and stacks under us.

use std::fs;

use crate::support::{MAIN, Profile, SPIN_MS, Stack, program, record, text};

/// A uprobe traps every user of its file, so it goes on a copy.
fn record_probed(kind: &str) -> Profile {
    let folder = tempfile::tempdir().unwrap();
    let copy = text(&folder.path().join("probed"));
    fs::copy(program("probed"), &copy).unwrap();
    record(&[&copy, SPIN_MS, kind])
}

#[test]
fn a_return_probe_ends_the_stack_with_that_reason() {
    let cut = |stack: &Stack| {
        stack.stop.as_deref() == Some("return_probe") && stack.matches("probed;spin")
    };
    record_probed("return").assert_all("cut at the probe", |stack| stack.spins_in("spin"), cut);
}

#[test]
fn a_sample_inside_a_probe_is_right_or_says_so() {
    let profile = record_probed("entry");
    let is_right = |stack: &Stack| {
        stack.stop.is_none()
            && ["", ";spin"]
                .iter()
                .any(|leaf| stack.matches(&format!("{MAIN};call_often;probed{leaf}")))
    };
    let says_so =
        |stack: &Stack| stack.stop.as_deref() == Some("inside_probe") && stack.user.len() == 1;
    let is_in_probe = |stack: &Stack| {
        ["probed", "spin", "[uprobes]", "[unknown]"].iter().any(|leaf| stack.spins_in(leaf))
    };
    profile.assert_all("right, or marked", is_in_probe, |stack| is_right(stack) || says_so(stack));
}
