//! The agent's CPU time and memory, with its defaults, under several loads.

use std::{
    io::{Read as _, Write as _},
    net::TcpStream,
    os::unix::process::CommandExt as _,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use clap::ValueEnum;
use rustix::process::{Pid, Signal};

use crate::{
    meter::{self, MEBIBYTE},
    process::Running,
    recording::Recording,
    report::{self, Series, Targets},
    source,
    workload::Workshop,
};

const MIXED: [&str; 5] =
    ["python", "compile_cpp", "compile_java", "compile_typescript", "brief_commands"];
const LARGE_MACHINE: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Load {
    /// Python on each core
    Steady,
    /// The same, with a new process every half second and five brief ones
    Churn,
    /// 1,000 processes a second outside the scope
    Outside,
    /// python3, cc1plus, Java, Node and short commands together
    Mixed,
    /// The same, with as many samples as 256 cores give at 19 Hz
    Wide19,
    /// And at 99 Hz
    Wide99,
}

/// A function of `loads.sh`, in a process group of its own, which is killed when this is dropped.
pub struct Work(Running);

impl Work {
    fn start(workshop: &Workshop, words: &[&str]) -> Result<Self> {
        let mut shell = workshop.tool("sh", &[]);
        Running::start(shell.arg(source("loads.sh")).args(words).process_group(0)).map(Self)
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        let _gone = rustix::process::kill_process_group(Pid::from_child(&self.0.0), Signal::KILL);
    }
}

struct Figures {
    /// In percent of one core.
    threads: f64,
    in_kernel: f64,
    peak_mebibytes: f64,
    map_mebibytes: f64,
    samples: f64,
    complete: f64,
    lost: f64,
}

pub fn run(loads: &[Load], seconds: u64) -> Result<()> {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let (workshop, mut targets) = (Workshop::new()?, Targets::default());
    let cores = thread::available_parallelism()?.get() as u32;
    report::start_table(
        "The agent",
        &[
            "Load",
            "Its threads, % of a core",
            "Its BPF programs",
            "Peak RSS, MiB",
            "Maps, MiB",
            "Samples a second",
            "Whole, %",
            "Lost",
        ],
    );
    for &load in if loads.is_empty() { Load::value_variants() } else { loads } {
        let Figures { threads, in_kernel, peak_mebibytes, map_mebibytes, samples, complete, lost } =
            measure(load, &workshop, cores, Duration::from_secs(seconds))?;
        let (pace, whole) = (samples / seconds as f64, 100.0 * complete / samples.max(1.0));
        println!(
            "| {load:?} | {threads:.3} | {in_kernel:.3} | {peak_mebibytes:.1} | {map_mebibytes:.1} | {pace:.0} | {whole:.2} | {lost} |"
        );
        let mut aim = |measure: &str, limit, result| {
            let mut series = Series::default();
            series.push(result);
            targets.at_most(&format!("{load:?}: {measure}"), limit, &series);
        };
        match load {
            Load::Steady => aim("its threads, % of the work", 0.07, threads / f64::from(cores)),
            Load::Churn => aim("its threads, % of the work", 0.15, threads / f64::from(cores)),
            Load::Outside => aim("% of a core", 0.5, threads + in_kernel),
            Load::Mixed => aim("peak RSS, MiB", 70.0, peak_mebibytes),
            Load::Wide19 => {
                let scale = f64::from(19 * LARGE_MACHINE) / pace;
                aim("its threads, % of a core, at the full rate", 50.0, threads * scale);
                aim("samples lost", 0.0, lost);
            }
            Load::Wide99 => {}
        }
    }
    targets.print();
    Ok(())
}

pub fn start_work(load: Load, workshop: &Workshop, cores: u32) -> Result<Vec<Work>> {
    let on_each_core = |function| (0..cores).map(|_| Work::start(workshop, &[function])).collect();
    match load {
        Load::Steady => on_each_core("steady"),
        Load::Churn => on_each_core("churn"),
        Load::Outside => Ok(vec![Work::start(workshop, &["idle"])?]),
        Load::Mixed | Load::Wide19 | Load::Wide99 => {
            MIXED.iter().try_for_each(|program| workshop.real_program(program).map(drop))?;
            Ok(vec![Work::start(workshop, &[&["mixed"], &MIXED[..]].concat())?])
        }
    }
}

fn measure(load: Load, workshop: &Workshop, cores: u32, duration: Duration) -> Result<Figures> {
    let work = start_work(load, workshop, cores)?;
    let pids = pids(&work);
    let rate = match load {
        // The agent takes its time from the work, which then gives fewer samples.
        Load::Wide19 => 19 * LARGE_MACHINE / cores * 13 / 10,
        Load::Wide99 => 99 * LARGE_MACHINE / cores,
        _ => 19,
    };
    let (store, rate) = (format!("{load:?}"), rate.to_string());
    let arguments = ["agent", "--store", &store, "--listen", "0", "-F", &rate, "-p", &pids];
    let agent = Recording::start_as(workshop.path(), &arguments, Stdio::null())?;
    let read = || {
        let in_kernel = meter::run_time_of_programs(agent.pid())?;
        anyhow::Ok([agent.sframe.cpu_time()?, in_kernel].map(|time| time.as_secs_f64()))
    };

    // The first tables and names are made once.
    thread::sleep(duration / 4);
    let (counts_before, before) = (counts(&agent)?, read()?);
    match load {
        Load::Outside => start_processes(duration)?,
        _ => thread::sleep(duration),
    }
    let (after, counts_after) = (read()?, counts(&agent)?);
    let percent = |at: usize| 100.0 * (after[at] - before[at]) / duration.as_secs_f64();
    Ok(Figures {
        threads: percent(0),
        in_kernel: percent(1),
        peak_mebibytes: meter::status_mebibytes(agent.pid(), "VmHWM:")?,
        map_mebibytes: meter::map_bytes(agent.pid())? as f64 / MEBIBYTE,
        samples: counts_after[0] - counts_before[0],
        complete: counts_after[1] - counts_before[1],
        lost: counts_after[2],
    })
}

/// One a millisecond.
fn start_processes(duration: Duration) -> Result<()> {
    let began = Instant::now();
    for due in 0..duration.as_millis() as u64 {
        thread::sleep(Duration::from_millis(due).saturating_sub(began.elapsed()));
        Command::new("/bin/true").status()?;
    }
    Ok(())
}

/// Of samples: all, complete and lost.
pub fn counts(agent: &Recording) -> Result<[f64; 3]> {
    let page = String::from_utf8(get(agent, "/metrics")?.1)?;
    let count = |name: &str| {
        let key = format!("sframe_{name}_total ");
        page.lines().find_map(|line| line.strip_prefix(&key)?.parse().ok()).context(key.clone())
    };
    Ok([count("samples")?, count("complete_samples")?, count("lost_samples")?])
}

/// The seconds that it takes, and the body.
pub fn get(agent: &Recording, path: &str) -> Result<(f64, Vec<u8>)> {
    let messages = agent.messages()?;
    let address = messages.lines().find_map(|line| Some(line.split_once("http://")?.1));
    let (address, began) = (address.context("the agent does not listen")?, Instant::now());
    let (mut connection, mut answer) = (TcpStream::connect(address)?, Vec::new());
    write!(connection, "GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n")?;
    connection.read_to_end(&mut answer)?;
    let body = memchr::memmem::find(&answer, b"\r\n\r\n").context("no answer")? + 4;
    Ok((began.elapsed().as_secs_f64(), answer.split_off(body)))
}

/// As `-p` takes them.
pub fn pids(work: &[Work]) -> String {
    work.iter().map(|it| it.0.0.id().to_string()).collect::<Vec<_>>().join(",")
}
