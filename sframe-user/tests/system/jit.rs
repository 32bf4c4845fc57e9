//! Generated code is walked by frame pointer, and named from its perf map.

use crate::support::{Excuse, MAIN, Profile, Scratch, Stack};

/// Runs the rest of the line as PID 1, with a /tmp of its own. Descriptor 3 is the program.
const CONTAINED: &str =
    r#"unshare -m -p -f sh -ec 'mount -t tmpfs none /tmp; exec /proc/self/fd/3 $MS $0' 3<$P/jit"#;

#[test]
fn a_map_is_read_in_the_namespaces_of_a_process_that_has_ended() {
    let profile = Scratch::new().record(&format!("{CONTAINED} late"));
    profile.assert_chain(&format!("{MAIN};enter;jitted;spin"));
}

#[test]
fn only_a_map_of_the_process_itself_counts() {
    let script = format!("for how in early foreign stale fifo; do {CONTAINED} $how; done");
    let profile = Scratch::new().record(&script);
    profile.assert_chain_in("early", &format!("{MAIN};enter;jitted;spin"));
    for how in ["foreign", "stale", "fifo"] {
        profile.assert_chain_in(how, &format!("{MAIN};enter;[generated code];spin"));
    }
}

fn record_frames(modes: &str) -> Profile {
    let contained = CONTAINED.replace("$P/jit", "$P/jit-frames");
    Scratch::new().record(&format!("for how in {modes}; do {contained} $how; done"))
}

/// These are profiles of `leaf` and of `unlinked`.
#[track_caller]
pub fn assert_no_caller_is_skipped(of_leaf: &Profile, of_spin: &Profile) {
    let [leaf, spin] = ["leaf", "middle;spin"].map(|end| format!("{MAIN};early;outer;{end}"));
    for (profile, function, chain) in [(of_leaf, "leaf", &leaf), (of_spin, "spin", &spin)] {
        let is_right = |stack: &Stack| match stack.stop {
            None => stack.matches(chain),
            Some(_) => stack.is_leaf_end_of(chain, stack.user.len()),
        };
        profile.assert_none("a wrong chain", |stack| stack.spins_in(function) && !is_right(stack));
    }
    of_leaf.assert_chain(&leaf);
    // Until a step by FP has been found false, the kernel takes those.
    let is_yet_to_learn = Excuse { reasons: &["uncertain_caller"], percent: 50 };
    of_spin.assert_chain_but(is_yet_to_learn, &spin);
}

#[test]
fn a_function_without_a_linked_frame_has_its_caller() {
    let both = record_frames("leaf unlinked");
    assert_no_caller_is_skipped(&both, &both);
}

#[test]
fn a_virtual_machines_own_stack_is_whole() {
    let profile = record_frames("machine mill");
    profile.assert_chain_in("machine", "finish;outer;spin");
    profile.assert_chain_in("mill", "finish;middle;spin");
}

#[test]
fn a_forked_child_has_its_parents_names() {
    record_frames("forked").assert_chain(&format!("{MAIN};late;inherited;spin"));
}

#[test]
fn a_reused_address_is_named_as_it_was_at_the_time() {
    let profile = record_frames("reuse");
    for (caller, right, wrong) in [("early", "first", "second"), ("late", "second", "first")] {
        let under =
            |name| move |stack: &Stack| stack.matches(&format!("{MAIN};{caller};{name};spin"));
        profile.assert_none("the other's name", under(wrong));
        let (named, all) = (profile.count(under(right)), profile.count(under("?")));
        assert!(all > 300 && named * 2 > all, "{named} of {all} are {right}");
    }
}
