//! The limit of 1,024 user frames.

use crate::support::{MAIN, Profile, SPIN_MS, program, record};

/// The frames of `MAIN`, and `spin`.
const OTHER_FRAMES: usize = 5;

fn record_frames(frames: usize) -> Profile {
    record(&[&program("recurse"), SPIN_MS, &(frames - OTHER_FRAMES).to_string()])
}

fn assert_whole(frames: usize) {
    let recursion = "recurse;".repeat(frames - OTHER_FRAMES);
    record_frames(frames).assert_chain(&format!("{MAIN};{recursion}spin"));
}

#[test]
fn a_stack_of_1000_frames_is_whole() {
    assert_whole(1000);
}

#[test]
fn a_stack_of_1024_frames_is_whole() {
    assert_whole(1024);
}

#[test]
fn a_stack_of_1100_frames_keeps_its_leaf_end_and_says_why() {
    let kept = format!("{}spin", "recurse;".repeat(1023));
    record_frames(1100).assert_all(
        "cut at 1,024 frames as too_deep",
        |stack| stack.spins_in("spin"),
        |stack| stack.stop.as_deref() == Some("too_deep") && stack.matches(&kept),
    );
}
