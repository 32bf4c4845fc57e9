//! Code without tables, and the places where threads and coroutines begin.

use crate::support::{Excuse, MAIN, Profile, SPIN_MS, UNTABLED_CODE, chain, program, record};

fn roots(mode: &str) -> Profile {
    record(&[&program("roots"), mode, SPIN_MS])
}

#[test]
fn a_program_built_without_tables_is_walked_by_its_instructions() {
    let (profile, chain) = (record(&[&program("chain-no-tables"), SPIN_MS]), chain());
    profile.assert_chain(&chain);
    let links = 40 * profile.count(|stack| stack.matches(&chain));
    assert!(profile.stats.frames_from("code") >= links, "{:?}", profile.stats);
}

#[test]
fn a_lone_routine_is_walked_only_if_it_keeps_a_frame_pointer() {
    roots("frame-pointer").assert_chain(&format!("{MAIN};with_frame_pointer;spin"));
    roots("no-frame-pointer").assert_all(
        "cut at the routine",
        |stack| stack.spins_in("spin"),
        |stack| {
            stack.stop.as_deref() == Some("no_unwind_info")
                && stack.matches("without_frame_pointer;spin")
        },
    );
}

#[test]
fn a_coroutine_is_complete_only_if_makecontext_made_it() {
    roots("context").assert_chain("?;spin_and_exit;spin");
    roots("hand-made").cold().assert_all(
        "cut",
        |stack| stack.spins_in("spin"),
        |stack| stack.stop.is_some(),
    );
}

#[test]
fn threads_are_complete_from_their_first_instruction() {
    roots("many-threads").assert_complete(UNTABLED_CODE, |_| true);
}

#[test]
fn children_of_fork_and_vfork_keep_their_callers() {
    // A stack page is unmapped for a moment while it is copied on write.
    // On arm64, the return from a signal can end a walk too.
    let reasons = &["stack_unreadable", "stack_copy_short", "unsupported_rule"];
    let is_entry = |name: &str| name == "_start" || name.starts_with("ld-linux");
    roots("many-children").cold().assert_all_but(
        Excuse { reasons, percent: 5 },
        "complete, with a caller",
        |stack| !stack.user.is_empty(),
        |stack| stack.stop.is_none() && (stack.user.len() > 1 || is_entry(&stack.user[0])),
    );
}
