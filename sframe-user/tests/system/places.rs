//! Stacks through code that is not the program's: libc, the vDSO and signal trampolines.

use crate::support::{MAIN, Profile, Recorder, SPIN_MS, Stack, program, record};

fn assert_whole_in_vdso(profile: &Profile) {
    // On x86_64 the vDSO's function has the same name as libc's, and may call one more.
    let tells_time = |name: &String| name.ends_with("clock_gettime") || name.starts_with("[vdso]");
    // The clock needs no system call. On arm64, the return from a signal is one, from the vDSO too.
    let is_system_call =
        |stack: &Stack| stack.kernel.iter().any(|name| name.starts_with("el0t_64_sync"));
    let in_libc = format!("{MAIN};ask_time;clock_gettime");
    let in_vdso = [format!("{in_libc};?"), format!("{in_libc};?;?")];
    profile.assert_all(
        &format!("{in_libc}, then one or two frames in the vDSO"),
        |stack| {
            stack.user.last().is_some_and(tells_time)
                && !stack.matches(&in_libc)
                && !is_system_call(stack)
        },
        |stack| stack.stop.is_none() && in_vdso.iter().any(|pattern| stack.matches(pattern)),
    );
}

/// `name` is a build of `places.c`.
pub fn assert_whole_in_kernel_vdso_and_handler(name: &str) {
    let profile = record(&[&program(name), SPIN_MS, "syscall", "vdso", "signal"]);
    profile.assert_chain(&format!("{MAIN};read_zeros;syscall"));
    assert_whole_in_vdso(&profile);
    // The unnamed frame is the trampoline.
    profile.assert_chain(&format!("{MAIN};await_signal;interrupted;?;on_signal"));
    // In arm64's vDSO, it starts where the trampoline ends.
    profile.assert_none("in getrandom", |stack| stack.spins_in("__kernel_getrandom"));
}

#[test]
fn in_a_system_call_the_vdso_and_a_signal_handler() {
    assert_whole_in_kernel_vdso_and_handler("places");
}

#[test]
fn in_a_qsort_callback_as_deep_as_libgcc_finds() {
    // libc's debug file would add inlined functions, which libgcc does not count.
    let hide = r#"[ ! -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug; exec "$@""#;
    let launcher = ["unshare", "-m", "sh", "-ec", hide, "sh"];
    let recorder = Recorder::start_under(&launcher, &["--", &program("places"), SPIN_MS, "qsort"]);
    recorder.process.wait_for_line("depth ");
    let depth: usize = recorder.process.stdout()["depth ".len()..].trim().parse().unwrap();
    let in_libc = depth - format!("{MAIN};sort;compare").split(';').count();
    assert!(in_libc > 0);
    recorder.finish().assert_chain(&format!("{MAIN};sort;{}compare", "?;".repeat(in_libc)));
}
