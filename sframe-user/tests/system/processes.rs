//! Processes that are brief, reuse addresses or PIDs, lose their main thread, or live in namespaces.

use std::fs;

use crate::support::{
    MAIN, Process, Recorder, SPIN_MS, Stack, THREAD, UNTABLED_CODE, chain, command, program,
    record, text,
};

const PID_NAMESPACE: [&str; 4] = ["unshare", "--pid", "--fork", "--mount-proc"];

#[test]
fn three_hundred_brief_commands_are_whole_named_and_all_counted() {
    let script = r#"i=0; while [ $i -lt 300 ]; do "$0" 10; i=$((i + 1)); done; times >"$1""#;
    let times = tempfile::NamedTempFile::new().unwrap();
    let profile = record(&["sh", "-c", script, &program("chain"), &text(times.path())]).cold();
    profile.assert_chain(&chain());
    profile.assert_complete(UNTABLED_CODE, |_| true);

    // The shell's and its children's user and system times, each as `0m1.250000s`.
    let seconds = |time: &str| time.trim_start_matches("0m").trim_end_matches('s').parse::<f64>();
    let times = fs::read_to_string(times).unwrap();
    let expected = 997.0 * times.split_whitespace().map(|time| seconds(time).unwrap()).sum::<f64>();
    let share = profile.stats.samples as f64 / expected;
    assert!((0.8..1.2).contains(&share), "{share} of {expected}: {:?}", profile.stats);
}

#[test]
fn a_reused_address_never_shows_the_other_librarys_frames() {
    let [a, b] = ["reuse-a.so", "reuse-b.so"].map(program);
    let profile = record(&[&program("reuse"), "1500", &a, &b]);
    for letter in ["a", "b"] {
        let truth = format!("{MAIN};call_{letter};{letter}_middle;{letter}_leaf");
        let inside = |stack: &Stack| stack.spins_in(&format!("{letter}_leaf"));
        let is_whole = |stack: &Stack| stack.stop.is_none() && stack.matches(&truth);
        let is_cut = |stack: &Stack| {
            stack.stop.as_deref() == Some("stale_mapping")
                && stack.is_leaf_end_of(&truth, stack.user.len())
        };
        profile.assert_none("a wrong frame", |stack| {
            inside(stack) && !is_whole(stack) && !is_cut(stack)
        });
        assert!(profile.count(is_whole) > 0, "{:?}", profile.stats);
    }
    let has = |stack: &Stack, name: &str| stack.user.iter().any(|frame| frame.starts_with(name));
    profile.assert_none("a name from the wrong library", |stack| {
        (has(stack, "call_a") && has(stack, "b_")) || (has(stack, "call_b") && has(stack, "a_"))
    });
}

#[test]
fn a_reused_pid_starts_afresh() {
    let [runner, a, b] = ["same-pid", "chain-no-pie", "then-exec"].map(program);
    let recorder = Recorder::start_under(&PID_NAMESPACE, &["--", &runner, "20", "25", &a, &b]);
    let profile = recorder.finish().cold();
    profile.assert_chain(&chain());
    profile.assert_chain(&format!("{MAIN};before_exec"));
    profile.assert_none("one program's frames under the other's name", |stack| {
        (stack.spins_in("before_exec") && stack.comm != "then-exec")
            || (stack.spins_in("spin") && stack.comm != "chain-no-pie")
    });
}

#[test]
fn a_process_lives_on_without_its_main_thread() {
    let survivor = format!("{THREAD};survivor");
    record(&[&program("main-exits"), SPIN_MS]).assert_chain(&survivor);

    let mut target = Process::spawn(command(&[&program("main-exits"), SPIN_MS]));
    target.wait_for_line("ready");
    let recorder = Recorder::start(&["-p", &target.pid()]);
    target.close_stdin();
    recorder.finish().assert_chain(&survivor);
}

#[test]
fn pid_namespaces_nest() {
    let chain_program = program("chain");
    let target = [&["--"], &PID_NAMESPACE[..], &[&chain_program, SPIN_MS]].concat();
    Recorder::start(&target).finish().assert_chain(&chain());
    let twice = [PID_NAMESPACE, PID_NAMESPACE].concat();
    Recorder::start_under(&twice, &target).finish().assert_chain(&chain());
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_process_is_incomplete_and_has_no_made_up_frames() {
    let profile = record(&[&program("compat32")]);
    let ours = |stack: &Stack| stack.comm == "compat32" && !stack.user.is_empty();
    let refused = |stack: &Stack| {
        stack.stop.as_deref() == Some("32_bit_process") && stack.user == ["[unknown]"]
    };
    profile.assert_all("refused", ours, refused);
}
