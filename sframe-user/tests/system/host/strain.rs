//! Programs that strain the profiler, and a profiler that is held still.

use std::fs;

use rustix::process::Signal;

use crate::support::{
    Agent, FOREVER, Process, Recorder, SFRAME, SPIN_MS, Scratch, chain, command, program, stored,
    text,
};

fn strain(how: &str) -> Process {
    Process::spawn(command(&[&program("strain"), how]))
}

fn peak_bytes(process: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}

/// In hundredths of a second.
fn cpu_time(process: &Process) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

fn let_run(process: &Process, hundredths: u64) {
    let end = cpu_time(process) + hundredths;
    process.wait_until("its CPU time", || cpu_time(process) >= end);
}

#[test]
fn a_stranger_that_floods_us_during_a_stall_costs_a_quiet_program_nothing() {
    let quiet = Process::spawn(command(&[&program("chain"), FOREVER]));
    let recorder = Recorder::start(&["-p", &quiet.pid()]);
    let_run(&quiet, 50);
    let stranger = strain("maps");
    recorder.process.signal(Signal::STOP);
    let_run(&stranger, 100);
    recorder.process.signal(Signal::CONT);
    let_run(&quiet, 50);
    recorder.process.signal(Signal::INT);
    let profile = recorder.finish();
    assert!(profile.stats.resynchronisations > 0, "{:?}", profile.stats);
    profile.assert_all("whole", |_| true, |stack| stack.stop.is_none() && stack.matches(&chain()));
}

#[test]
fn endless_new_stacks_stay_within_the_agents_limit() {
    let (scratch, target) = (Scratch::new(), strain("paths"));
    let store = scratch.path("store");
    let options = ["-F", "4999", "--interval", "1h", "--memory-limit", "64M"];
    let agent =
        Agent::start(&[&options[..], &["--store", &text(&store), "-p", &target.pid()]].concat());
    let_run(&target, 600);
    assert!(peak_bytes(&agent.process) < 64 << 20, "{}", peak_bytes(&agent.process));
    let said = agent.stop().replace(',', "");
    let total: u64 = stored(&store).iter().map(|it| it.count).sum();
    assert!(total > 10_000 && said.contains(&format!("Collected {total} samples")), "{said}");
}

#[test]
fn record_sheds_callers_at_its_limit_and_counts_them() {
    let (target, quiet) = (strain("paths"), Process::spawn(command(&[&program("chain"), FOREVER])));
    let scratch = Scratch::new();
    let pids = [target.pid(), quiet.pid()].join(",");
    let script = scratch
        .script(&format!("exec {SFRAME} record -F 4999 --memory-limit 128M -o a.folded -p {pids}"));
    let sframe = Process::spawn(command(&["sh", "-c", &script]));
    sframe.wait_for_line("Sampling");
    let_run(&target, 400);
    sframe.signal(Signal::INT);
    sframe.assert_exits_with(0);
    let folded = fs::read_to_string(scratch.path("a.folded")).unwrap();
    let shed = folded.lines().filter(|line| line.contains("[incomplete: memory_limit]"));
    let shed = shed.inspect(|line| assert!(line.starts_with("strain;"), "{line}"));
    let shed: u64 = shed.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum();
    let said = sframe.stderr().replace(',', "");
    assert!(said.contains(&format!("Shed the callers of {shed} samples")), "{said}");
}

#[test]
fn waits_end_with_their_threads_even_if_records_are_lost() {
    let (scratch, mut target) = (Scratch::new(), strain("brief"));
    target.wait_for_line("ready 0");
    let script = format!(
        "exec {SFRAME} record --off-cpu --memory-limit 128M -o a.folded -p {}",
        target.pid()
    );
    let sframe = Process::spawn(command(&["sh", "-c", &scratch.script(&script)]));
    sframe.wait_for_line("Sampling");
    target.send("\n");
    target.wait_for_line("ready 1");
    sframe.signal(Signal::STOP);
    target.send("\n");
    target.wait_for_line("lived");
    sframe.signal(Signal::CONT);
    Process::output(command(&[&program("chain"), SPIN_MS]));
    sframe.signal(Signal::INT);
    sframe.assert_exits_with(0);
    assert!(sframe.stderr().contains("Lost"), "{}", sframe.stderr());
    let lived: f64 = target.stdout().split_whitespace().last().unwrap().parse().unwrap();
    let napped =
        crate::waits::time_in(&fs::read_to_string(scratch.path("a.folded")).unwrap(), ";nap;");
    assert!(0.0 < napped && napped < lived, "{napped} of {lived}");
}
