//! Frames of awkward shapes, and stacks that must be cut rather than guessed.

use crate::support::{MAIN, Profile, SPIN_MS, Stack, UNTABLED_CODE, program, record};

fn frames(name: &str, kinds: &[&str]) -> Profile {
    record(&[&[&program(name), SPIN_MS], kinds].concat())
}

/// `main` is the frames up to `main`, and the profile is of `frames MS signals`.
pub fn assert_whole_in_handlers(profile: &Profile, main: &str) {
    // The unnamed frames are trampolines.
    let signalled = format!("{main};signals;handle;syscall;?");
    profile.assert_chain(&format!(
        "{signalled};outer_handler;handle;syscall;?;inner_handler;in_nested_handler"
    ));

    profile.assert_chain(&format!("{signalled};alternate_handler;on_alternate_stack"));
    profile.assert_none("a first sample that is cut", |stack| {
        stack.spins_in("on_alternate_stack") && stack.stop.as_deref() == Some("stack_copy_short")
    });
}

/// Samples in the pattern's leaf stop for this reason, and none has a frame beyond the pattern.
#[track_caller]
fn assert_cut(profile: &Profile, pattern: &str, reason: &str) {
    let in_leaf = |stack: &Stack| stack.is_leaf_end_of(pattern, 1);
    profile.assert_all(reason, in_leaf, |stack| {
        stack.stop.as_deref() == Some(reason) && stack.user.len() > 1
    });
    profile.assert_none("made-up frames", |stack| {
        in_leaf(stack) && !stack.is_leaf_end_of(pattern, stack.user.len())
    });
}

#[test]
fn realigned_giant_nested_and_ending_in_a_call() {
    let profile = frames("frames", &["realigned", "giant", "nested", "noreturn"]);
    profile.assert_chain(&format!("{MAIN};realigned;below_realigned"));
    profile.assert_chain(&format!("{MAIN};giant;below_giant"));
    profile.assert_chain(&format!("{MAIN};parent;sibling;inner;below_nested"));
    profile.assert_chain(&format!("{MAIN};ends_in_call;never_returns"));
}

#[test]
fn in_page_faults_and_handlers() {
    let profile = frames("frames", &["fault", "signals"]);
    profile.assert_all(
        "whole below a page fault",
        |stack| stack.spins_in("touch") && !stack.kernel.is_empty(),
        |stack| stack.stop.is_none() && stack.matches(&format!("{MAIN};fault;touch")),
    );
    assert_whole_in_handlers(&profile, MAIN);
}

#[test]
fn in_vfork_whose_return_address_is_in_a_register() {
    frames("frames", &["vfork"]).assert_all(
        "whole in vfork",
        |stack| stack.user.last().is_some_and(|leaf| leaf.ends_with("vfork")),
        |stack| stack.stop.is_none() && stack.matches(&format!("{MAIN};vforks;?")),
    );
}

#[test]
fn static_glibc_with_stack_clash_protection() {
    let profile = frames("frames-static", &["giant", "clone"]);
    profile.assert_chain(&format!("{MAIN};giant;below_giant"));
    profile.assert_chain("?;cloned;in_clone");
}

#[test]
fn roots_in_the_dynamic_linker_and_clone() {
    let profile = frames("frames", &["before-main", "clone"]);
    profile.assert_chain("?;?;before_main");
    profile.assert_chain("?;cloned;in_clone");
}

#[test]
fn roots_at_an_entry_point_without_cfi() {
    record(&[&program("own-start"), SPIN_MS]).assert_chain("_start;begin;spin");
}

#[test]
fn no_caller_is_made_up_for_bare_assembly_or_junk() {
    // The kernel cannot tell junk from code that it has not been told of.
    let profile = frames("frames", &["bare", "junk"]).cold();
    assert_cut(&profile, "bare;below_bare", "no_unwind_info");
    assert_cut(&profile, "coroutine;on_junk", "bad_return_address");
}

#[test]
fn a_stack_page_that_is_not_resident_ends_the_walk() {
    // Whether `in_hole` is found depends on where in its frame `giant` keeps its return address.
    let pattern = "in_hole;giant;make_hole;below_hole";
    assert_cut(&frames("frames", &["hole"]), pattern, "stack_unreadable");
}

#[test]
fn stubs_of_the_plt() {
    let builds = ["stubs", "stubs-ibt"];
    for name in if cfg!(target_arch = "x86_64") { &builds[..] } else { &builds[..1] } {
        let profile = record(&[&program(name), "1000"]);
        let chain = format!("{MAIN};call_library;?");
        let is_exact = |stack: &Stack| stack.stop.is_none() && stack.matches(&chain);
        let in_callee = |stack: &Stack| stack.user.last().is_some_and(|it| it.contains("abs"));
        profile.assert_all(&chain, in_callee, is_exact);
        for stub in ["labs@plt", "llabs@plt"] {
            profile.assert_none(stub, |stack| stack.spins_in(stub) && !is_exact(stack));
        }
        let in_stub = |stack: &Stack| stack.spins_in("labs@plt") || stack.spins_in("llabs@plt");
        assert!(profile.count(in_stub) > 0, "no sample in the stubs of {name}");
    }
}

#[test]
fn the_lazy_resolver() {
    // Long, since saving the vector registers takes most of the time on some processors.
    let profile = record(&["env", "LD_BIND_NOT=1", &program("stubs"), "3000"]);
    let caller = format!("{MAIN};call_library");
    let depth = caller.split(';').count();
    profile.assert_complete(UNTABLED_CODE, |stack| stack.comm == "stubs" && stack.user.len() > 1);
    // The resolver, which keeps its CFA in rbx, and at least one function that it calls.
    profile.assert_all(
        &caller,
        |stack| stack.user.len() >= depth + 2 && stack.user.iter().any(|it| it == "call_library"),
        |stack| stack.user[depth - 2..depth] == ["main", "call_library"],
    );
}
