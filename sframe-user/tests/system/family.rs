//! Threads, children and exec.

use crate::support::{MAIN, Profile, SPIN_MS, THREAD, chain, program, record};

/// The command line of `family.c`, whose last child runs the chain.
pub fn family() -> [String; 4] {
    [program("family"), SPIN_MS.into(), program("chain-sframe"), SPIN_MS.into()]
}

#[track_caller]
pub fn assert_whole_family(profile: &Profile) {
    profile.assert_chain(&format!("{MAIN};parent"));
    profile.assert_chain(&format!("{THREAD};early_thread"));
    profile.assert_chain(&format!("{THREAD};late_thread"));
    profile.assert_chain(&format!("{MAIN};fork_into;early_child"));
    profile.assert_chain(&format!("{MAIN};fork_into;late_child"));
    profile.assert_chain(&chain());
}

#[test]
fn threads_and_children_with_and_without_exec_are_followed() {
    assert_whole_family(&record(&family().each_ref().map(String::as_str)));
}

#[test]
fn exec_replaces_code_at_the_same_addresses() {
    let profile = record(&[&program("then-exec"), SPIN_MS, &program("chain-no-pie"), SPIN_MS]);
    profile.assert_chain(&format!("{MAIN};before_exec"));
    profile.assert_chain(&chain());
    profile.assert_none("one program's frames under the other's name", |stack| {
        (stack.spins_in("before_exec") && stack.comm != "then-exec")
            || (stack.spins_in("spin") && stack.comm != "chain-no-pie")
    });
}

#[test]
fn short_lived_grandchildren_are_whole() {
    let script = r#"i=0; while [ $i -lt 40 ]; do ("$0" 10; :); i=$((i + 1)); done"#;
    record(&["sh", "-c", script, &program("chain-sframe")]).cold().assert_chain(&chain());
}
