//! Full rings and full tables are counted, and recovered from.

use std::fs;

use rustix::process::Signal;

use crate::support::{
    Excuse, MAIN, Process, Profile, Recorder, SPIN_MS, Stack, UNTABLED_CODE, command, program, text,
};

/// Holds the profiler still while its target floods it.
fn flood(ms: u64, recovered: impl Fn(&Process)) -> Profile {
    let mut target = Process::spawn(command(&[&program("flood"), SPIN_MS, &ms.to_string()]));
    target.wait_for_line("warm-up");
    let recorder = Recorder::start(&["-v", "-p", &target.pid()]);
    target.send("\n");
    target.wait_for_line("flood");
    recorder.process.signal(Signal::STOP);
    target.send("\n");
    target.wait_for_line("afterwards");
    recorder.process.signal(Signal::CONT);
    recovered(&recorder.process);
    target.close_stdin();
    let profile = recorder.finish().cold();
    // Other programs can fill perf's rings meanwhile. Until the fresh start, stacks are then cut.
    let percent = if profile.stats.resynchronisations > 0 { 25 } else { 1 };
    let excuse = Excuse { reasons: &["stale_mapping"], percent };
    profile.assert_chain_but(excuse, &format!("{MAIN};afterwards"));
    profile
}

#[test]
fn a_full_ring_buffer_counts_every_sample_that_it_loses() {
    // The ring buffer has 1 MiB a CPU, and these samples take 8 KiB each.
    let ms = 400 * rustix::thread::sched_getaffinity(None).unwrap().count().clamp(4, 64) as u64;
    let stats = flood(ms, |_| {}).stats;
    let expected = (ms + 2 * SPIN_MS.parse::<u64>().unwrap()) as f64;
    assert!(stats.lost > 0, "{stats:?}");
    assert!((0.8..1.2).contains(&((stats.samples + stats.lost) as f64 / expected)), "{stats:?}");
}

#[test]
fn lost_process_events_lead_to_a_fresh_start() {
    let stats = flood(0, |sframe| sframe.wait_for_line("debug: process events are whole")).stats;
    assert!(stats.resynchronisations > 0, "{stats:?}");
}

#[test]
fn tables_are_evicted_and_stacks_stay_whole() {
    const WITH_INDEX: u64 = (2 << 20) + (72 << 10);
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("regex.cc");
    fs::write(&source, "#include <regex>\nstd::regex pattern(\"a+b\");\n").unwrap();
    // The driver of link-time optimisation is a second large program.
    let object = text(&folder.path().join("regex.so"));
    let compile = ["g++", "-O2", "-flto", "-fPIC", "-shared", "-o", &object, &text(&source)];
    let profile =
        Recorder::start(&[&["--table-memory", "2M", "--"], &compile[..]].concat()).finish().cold();
    let is_compiler = |stack: &Stack| stack.comm == "cc1plus" || stack.comm.starts_with("lto1");
    profile.assert_complete(UNTABLED_CODE, is_compiler);
    assert!(
        profile.stats.evicted_pages > 0 && profile.stats.table_bytes <= WITH_INDEX,
        "{:?}",
        profile.stats
    );
}
