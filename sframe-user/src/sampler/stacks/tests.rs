//! The worker, sampling processes of the test's own.

use std::{
    env, fs,
    path::PathBuf,
    process::{Child, Command},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{Sample, Sampler, Sink};
use crate::sampler::kernel::{Scope, Settings};

struct Spinner(Child);

impl Spinner {
    fn start(shell: impl AsRef<std::ffi::OsStr>) -> Self {
        Self(Command::new(shell).args(["-c", "while :; do :; done"]).spawn().unwrap())
    }

    fn profile(&self, sink: impl Sink) -> Sampler {
        let settings = Settings::new(Scope::Processes(vec![self.0.id()]), None, false);
        Sampler::start(&settings, Duration::from_millis(1), sink).unwrap()
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(180), "waited in vain");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_panic_costs_one_sample() {
    let (spinner, mut count) = (Spinner::start("sh"), 0);
    let mut sampler = spinner.profile(move |_: &Sample| {
        count += 1;
        assert_ne!(count, 3, "planted");
    });
    wait_until(|| sampler.stats().samples > 10);
    assert_eq!(sampler.stop().unwrap().lost, 1);
}

#[test]
fn a_sink_that_hangs_shows_as_a_stall_and_the_ring_is_drained_meanwhile() {
    let (spinner, (release, released)) = (Spinner::start("sh"), mpsc::channel::<()>());
    let mut sampler = spinner.profile(move |_: &Sample| _ = released.recv());
    wait_until(|| sampler.stalled_for() > Duration::from_secs(3));
    drop(release);
    wait_until(|| sampler.stalled_for() < Duration::from_secs(1));
    let stats = sampler.stop().unwrap();
    assert!(stats.samples > 100 && stats.lost == 0, "{} lost", stats.lost);
}

#[test]
fn the_pages_of_a_dead_file_are_freed() {
    let folder = tempfile::tempdir().unwrap();
    let shell = folder.path().join("sh");
    assert!(Command::new("cp").arg("/bin/sh").arg(&shell).status().unwrap().success());
    let spinner = Spinner::start(&shell);
    let sampler = spinner.profile(|_: &Sample| {});
    wait_until(|| sampler.stats().complete > 100);
    let rows = sampler.stats().table_rows;
    drop(spinner);
    fs::remove_file(shell).unwrap();
    wait_until(|| sampler.stats().table_rows < rows);
}

/// The finisher would hide a kernel that gives up on walks that it could do.
#[test]
fn once_tables_are_warm_the_kernel_finishes_every_walk() {
    const WARM_AFTER: u64 = 50;
    const CHECKED: u64 = 500;
    let programs =
        PathBuf::from(env::var_os("SFRAME_TEST_PROGRAMS").expect("run `cargo xtask test`"));
    for line in ["chain 0", "chain-sframe 0", "chain-no-tables 0", "recurse 0 500"] {
        let mut words = line.split(' ');
        let program = programs.join(words.next().unwrap());
        let spinner = Spinner(Command::new(program).args(words).spawn().unwrap());
        let (sender, walks) = mpsc::channel();
        let sampler = spinner.profile(move |it: &Sample| _ = sender.send(it.finished_in_userspace));
        let mut streak = 0;
        for count in 0.. {
            let in_userspace = walks.recv_timeout(Duration::from_secs(180)).unwrap();
            // Other programs can make us lose events, and with them the kernel its mappings.
            let has_lost = || sampler.stats().resynchronisations > 0;
            assert!(!in_userspace || streak < WARM_AFTER || has_lost(), "{line}");
            assert!(count < 20 * CHECKED, "{line} never gets warm");
            streak = if in_userspace { 0 } else { streak + 1 };
            if streak == CHECKED {
                break;
            }
        }
    }
}
