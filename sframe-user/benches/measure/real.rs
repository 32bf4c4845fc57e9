//! Whole recordings of real programs, beside `perf record --call-graph dwarf`.

use std::{
    fs::{self, File},
    io::Read as _,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context as _, Result, ensure};

use crate::{
    Options,
    meter::MEBIBYTE,
    process::Running,
    recording::{self, number},
    report::{self, Series, Targets},
    workload::Workshop,
};

const RATE: u32 = 997;

/// A name, a function of `programs/run.sh`, and the target for map memory in MiB.
const PROGRAMS: &[(&str, &str, Option<f64>)] = &[
    ("cc1plus", "compile_cpp", None),
    ("python3", "python", Some(13.0)),
    ("rustc", "compile_rust", Some(24.0)),
    ("short commands", "brief_commands", None),
];

#[derive(Default)]
struct Figures {
    whole_percent: Series,
    nanoseconds: Series,
    bytes_a_row: Series,
    map_mebibytes: Series,
    seconds: Series,
    perf_seconds: Series,
    to_perf: Series,
}

impl Figures {
    fn measure(&mut self, workshop: &Workshop, function: &str) -> Result<()> {
        let words = workshop.real_program(function)?;
        let words = words.each_ref().map(String::as_str);
        let usage = recording::of_command(workshop.path(), RATE, &words)?;
        let stat = |field| number(&usage.stats, field);
        self.whole_percent.push(100.0 * stat("complete")? / stat("samples")?);
        self.nanoseconds.push(usage.in_kernel.as_nanos() as f64 / stat("samples")?);
        self.bytes_a_row.push(stat("table_bytes")? / stat("table_rows")?);
        self.map_mebibytes.push(stat("map_bytes")? / MEBIBYTE);

        let mut report = workshop.tool("perf", &["report", "--stdio", "--no-inline"]);
        let perf_seconds = own_seconds(workshop, &mut perf_record(workshop, &words)?)?
            + own_seconds(workshop, &mut report)?;
        self.seconds.push(usage.cpu_time.as_secs_f64());
        self.perf_seconds.push(perf_seconds);
        self.to_perf.push(usage.cpu_time.as_secs_f64() / perf_seconds);
        Ok(())
    }
}

fn perf_record(workshop: &Workshop, words: &[&str]) -> Result<Command> {
    // Or perf would spend time on the last recording's file.
    File::create(workshop.path().join("perf.data"))?;
    let mut perf = workshop.tool("perf", &["record", "--call-graph", "dwarf", "-e", "cpu-clock"]);
    perf.args(["--no-buildid-cache", "-F", &RATE.to_string(), "--"]).args(words);
    Ok(perf)
}

fn start_logged(workshop: &Workshop, command: &mut Command, stdout: Stdio) -> Result<Running> {
    // perf would fetch debug files from the servers named there.
    command.env_remove("DEBUGINFOD_URLS");
    Running::start(command.stdout(stdout).stderr(File::create(workshop.path().join("stderr"))?))
}

fn finish_logged(workshop: &Workshop, mut tool: Running) -> Result<()> {
    let status = tool.0.wait()?;
    ensure!(status.success(), "{status}: {}", fs::read_to_string(workshop.path().join("stderr"))?);
    Ok(())
}

fn own_seconds(workshop: &Workshop, command: &mut Command) -> Result<f64> {
    let tool = start_logged(workshop, command, Stdio::null())?;
    let cpu_time = tool.final_cpu_time()?;
    finish_logged(workshop, tool)?;
    Ok(cpu_time.as_secs_f64())
}

pub fn programs(options: &Options, workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    let wanted = PROGRAMS.iter().filter(|(name, ..)| options.wants(name));
    let mut rows: Vec<_> = wanted.map(|program| (*program, Figures::default())).collect();
    for round in 1..=options.long_rounds() {
        eprintln!("Real programs: round {round} of {}", options.long_rounds());
        for ((name, function, _), figures) in &mut rows {
            figures.measure(workshop, function).context(*name)?;
        }
    }
    report::start_table(
        &format!("Real programs at {RATE} Hz"),
        &[
            "Program",
            "Whole, %",
            "All BPF, ns a sample",
            "Bytes a row",
            "Maps, MiB",
            "sframe, CPU s",
            "perf, CPU s",
        ],
    );
    for ((name, _, map_limit), figures) in rows {
        println!(
            "| {name} | {:.1} | {:.0} | {} | {:.1} | {} | {} |",
            figures.whole_percent,
            figures.nanoseconds,
            figures.bytes_a_row,
            figures.map_mebibytes,
            figures.seconds,
            figures.perf_seconds,
        );
        if name == "cc1plus" {
            targets.at_most("Profiler CPU, sframe ÷ perf: cc1plus", 0.5, &figures.to_perf);
        }
        if let Some(limit) = map_limit {
            targets.at_most(&format!("Map memory, MiB: {name}"), limit, &figures.map_mebibytes);
        }
    }
    Ok(())
}

/// Both profilers hold their command back until they are sampling, so its output marks that time.
fn milliseconds_to_output(workshop: &Workshop, command: &mut Command) -> Result<f64> {
    let launched = Instant::now();
    let mut profiler = start_logged(workshop, command, Stdio::piped())?;
    let spoke = profiler.0.stdout.as_mut().context("no stdout")?.read_exact(&mut [0]);
    let waited = launched.elapsed();
    finish_logged(workshop, profiler)?;
    spoke?;
    Ok(waited.as_secs_f64() * 1e3)
}

pub fn launch(options: &Options, workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    let [mut ours, mut theirs, mut ratios] = <[Series; 3]>::default();
    let record = ["record", "-F", &RATE.to_string(), "--", "echo"];
    for _ in 0..options.rounds {
        let mut sframe = workshop.tool(env!("CARGO_BIN_EXE_sframe"), &record);
        let sframe = milliseconds_to_output(workshop, &mut sframe)?;
        let perf = milliseconds_to_output(workshop, &mut perf_record(workshop, &["echo"])?)?;
        ours.push(sframe);
        theirs.push(perf);
        ratios.push(sframe / perf);
    }
    report::start_table("Launch to sampling", &["Profiler", "Milliseconds"]);
    println!("| sframe | {ours:.0} |\n| perf | {theirs:.0} |");
    targets.at_most("Launch to sampling, sframe ÷ perf", 1.0, &ratios);
    Ok(())
}
