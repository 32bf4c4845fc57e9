//! `sframe trace`: a stack for each hit of a probe.

use std::{
    io::Write as _,
    path::PathBuf,
    process::ExitCode,
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};
use clap::Args;

use super::{
    run::{self, Run, RunArguments, Watcher},
    scope::Target,
    stdout::with_stdout,
    values,
};
use crate::{
    names::Debuginfod,
    profile::{
        Intake, Measure,
        output::{Format, StackPrinter},
    },
    sampler::{
        kernel::{Needs, Reach, Scope},
        probes::{self, Spelling, Viewpoint},
        process,
        stacks::{OwnedSample, Policy, Sample, Sampler, Sink, Taken, Trigger},
    },
    sys::user::with_own_rights,
};

/// With this many hits waiting to be printed, more queue up before them, and are then counted as lost.
const PRINT_QUEUE: usize = 8192;

/// Show the stack at each hit of a probe, or count hits by stack
#[derive(Args)]
#[command(
    override_usage = "sframe trace [OPTIONS] <PROBE>… <-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]>",
    after_help = "Examples:
  sframe trace uprobe:libc:fopen -- make
  sframe trace uprobe:libc:malloc --value arg0 -p 1234 -d 10 -o bytes.svg
  sframe trace tracepoint:syscalls:sys_enter_fsync -a -n 5"
)]
pub struct Arguments {
    /// uprobe:FILE:SYMBOL, usdt:FILE:PROVIDER:NAME, tracepoint:GROUP:NAME or kprobe:FUNCTION
    #[arg(value_name = "PROBE", required = true)]
    probes: Vec<Spelling>,
    /// Print each hit as a line of JSON
    #[arg(long)]
    json: bool,
    /// Count hits by stack into this file, instead of printing them. May be repeated
    #[arg(short, long, value_name = "FILE", value_parser = values::output())]
    output: Vec<(PathBuf, Format)>,
    /// Weigh each hit by this argument: arg0, arg1, …
    #[arg(long, value_name = "argN", value_parser = argument)]
    value: Option<usize>,
    /// Stop after this many hits
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Take only every Nth hit of each probe. In files, it stands for N
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    every: u32,
    #[command(flatten)]
    run: RunArguments,
}

fn argument(text: &str) -> Result<usize, &'static str> {
    text.strip_prefix("arg")
        .and_then(|number| number.parse().ok())
        .ok_or("give arg0 for the first argument, arg1 for the second, and so on")
}

impl From<Arguments> for Options {
    fn from(Arguments { probes, json, output, value, count, every, run }: Arguments) -> Self {
        Self { run: run.with_outputs(output), probes, json, argument: value, count, every }
    }
}

pub struct Options {
    pub run: run::Options,
    pub probes: Vec<Spelling>,
    pub json: bool,
    pub argument: Option<usize>,
    pub count: Option<u64>,
    pub every: u32,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let viewpoint = viewpoint(&options.run.target)?;
    let (mut sites, mut names) = (Vec::new(), Vec::new());
    for spelling in &options.probes {
        sites.extend(probes::resolve(spelling, &viewpoint, options.argument)?);
        names.resize(sites.len(), spelling.to_string());
    }
    let has_values = options.argument.is_some();
    let measure = Measure::Hits { probes: names.clone(), has_values, every: options.every };
    let (run, mut intake) = Run::prepare(&options.run, measure)?;

    let (is_counted, is_printed) =
        (!options.run.outputs.is_empty(), options.run.outputs.is_empty() || options.json);
    let (to_printer, hits) = mpsc::sync_channel(PRINT_QUEUE);
    intake.scale_by(options.every);
    let sink =
        Outlets { intake: is_counted.then_some(intake), printer: is_printed.then_some(to_printer) };
    let (probe_names, json, debuginfod) = (names.clone(), options.json, run.debuginfod.clone());
    let printer = is_printed
        .then(|| thread::spawn(move || print(&hits, &probe_names, has_values, json, debuginfod)));

    let needs = Needs {
        buffers: Some(options.run.memory_limit.buffers()),
        probes: sites.len() as u32,
        every: options.every,
        bursts: true,
        ..Needs::default()
    };
    let mut sampler = Sampler::load(
        &run.settings,
        needs,
        Policy { limit: options.count, ..Policy::default() },
        sink,
    )?;
    let reach = match run.settings.scope {
        Scope::Launched => Reach::Launched,
        Scope::Processes(_) => {
            Reach::Threads(sampler.pids().into_iter().flat_map(process::threads).collect())
        }
        Scope::All | Scope::Cgroup(_) => Reach::Everyone,
    };
    for (site, name) in sites.iter().zip(&names) {
        sampler
            .attach(&site.point, site.value, &reach)
            .with_context(|| format!("cannot attach {name}"))?;
    }
    names.dedup();
    let mut watcher = Hits { printer, count: options.count };
    run.finish(sampler, &format!("on {}", names.join(", ")), Duration::ZERO, &mut watcher).await
}

struct Outlets {
    intake: Option<Intake>,
    printer: Option<SyncSender<OwnedSample>>,
}

impl Sink for Outlets {
    fn take(&mut self, sample: &Sample) -> Taken {
        let _closed = self.printer.as_ref().map(|printer| printer.send(sample.to_owned()));
        self.intake.as_mut().map_or(Taken::Whole, |intake| intake.add(sample))
    }
}

fn viewpoint(target: &Target) -> Result<Viewpoint> {
    let scope = target.scope()?;
    Ok(match (target, &scope) {
        (Target::Command { words, .. }, _) => Viewpoint {
            program: with_own_rights(|| which::which(&words[0])).ok(),
            pids: Vec::new(),
        },
        (_, Scope::Processes(pids)) => Viewpoint { pids: pids.clone(), program: None },
        _ => Viewpoint {
            pids: scope.cgroup_members().into_iter().flatten().collect(),
            program: None,
        },
    })
}

fn print(
    hits: &Receiver<OwnedSample>,
    probes: &[String],
    has_values: bool,
    json: bool,
    debuginfod: Option<Debuginfod>,
) -> Result<()> {
    let mut printer = StackPrinter::new();
    debuginfod.into_iter().for_each(|debuginfod| printer.ask(debuginfod));
    with_stdout(|out| {
        while let Ok(first) = hits.recv() {
            for hit in [first].into_iter().chain(hits.try_iter().take(PRINT_QUEUE)) {
                let Trigger::Probe(number) = hit.trigger else { continue };
                printer.write_hit(
                    &hit,
                    &probes[number as usize],
                    has_values.then_some(hit.value),
                    json,
                    out,
                )?;
            }
            out.flush()?;
            printer.forget_unused();
        }
        Ok(())
    })
}

struct Hits {
    printer: Option<JoinHandle<Result<()>>>,
    count: Option<u64>,
}

impl Watcher for Hits {
    fn prints(&self) -> bool {
        self.printer.is_some()
    }

    /// The printer ends early when its pipe closes.
    fn is_done(&mut self, sampler: &Sampler) -> bool {
        self.printer.as_ref().is_some_and(JoinHandle::is_finished)
            || self.count.is_some_and(|count| sampler.stats().samples >= count)
    }

    fn finish(&mut self) -> Result<()> {
        self.printer.take().map_or(Ok(()), |printer| {
            printer.join().unwrap_or_else(|_| Err(anyhow!("the thread that prints has failed")))
        })
    }
}
