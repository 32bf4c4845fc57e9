//! Generated code on each architecture. The program leaves a perf map in the guest's /tmp.

use super::require_guest;
use crate::support::{MAIN, program, record};

#[test]
fn is_walked_by_frame_pointer_and_named() {
    require_guest();
    // On arm64, only its frame record tells where the frame of generated code's caller is.
    record(&[&program("jit-fp"), "1000", "early"])
        .assert_chain(&format!("{MAIN};enter;jitted;spin"));
}

#[test]
fn skips_no_caller() {
    require_guest();
    // No shell: emulated, reading busybox's instructions can outlast the code that is to be checked.
    let [leaf, unlinked] =
        ["leaf", "unlinked"].map(|how| record(&[&program("jit-frames"), "1000", how]));
    crate::jit::assert_no_caller_is_skipped(&leaf, &unlinked);
}
