//! `sframe trace`: a stack for each hit of a probe.

use std::{
    io::Write as _,
    path::PathBuf,
    process::ExitCode,
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Result, anyhow};
use clap::Args;

use super::{
    progress::on_probes,
    run::{self, Run, RunArguments, Watcher},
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
        kernel::Needs,
        probes::{self, Plan, Request, Shown, Spelling, Viewpoint},
        stacks::{OwnedSample, Policy, Sample, Sampler, Sink, Taken, Trigger},
    },
};

/// With this many hits waiting to be printed, more queue up before them, and are then counted as lost.
const PRINT_QUEUE: usize = 8192;

/// Show the stack at each hit of a probe, or count hits by stack
#[derive(Args)]
#[command(
    override_usage = "sframe trace [OPTIONS] <PROBE>… <-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]>
       sframe trace --list <PATTERN>",
    after_help = "Examples:
  sframe trace syscall:openat --if 'ret < 0 && filename ~ \"*.conf\"' -- make
  sframe trace --list 'syscall:*stat*'
  sframe trace uprobe:libc:malloc --value arg0 -p 1234 -d 10 -o bytes.svg
  sframe trace tracepoint:syscalls:sys_enter_fsync -a -n 5"
)]
pub struct Arguments {
    /// syscall:NAME, uprobe:FILE:SYMBOL, usdt:FILE:PROVIDER:NAME, tracepoint:GROUP:NAME or
    /// kprobe:FUNCTION. Names may have * and ?
    #[arg(value_name = "PROBE", required_unless_present = "list")]
    probes: Vec<Spelling>,
    /// List the probes that match, with their fields. A bare pattern is for system calls and tracepoints
    #[arg(long, value_name = "PATTERN", group = "scope", conflicts_with = "probes")]
    list: Option<String>,
    /// Take only the hits whose fields pass, such as 'ret < 0 && filename ~ "*.conf"'
    #[arg(long = "if", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Also print these of a function's fields: argN, argN:text, ret or duration
    #[arg(long, value_name = "FIELD[,FIELD…]", value_delimiter = ',')]
    show: Vec<String>,
    /// Print each hit as a line of JSON
    #[arg(long)]
    json: bool,
    /// Count hits by stack into this file, instead of printing them. May be repeated
    #[arg(short, long, value_name = "FILE", value_parser = values::output())]
    output: Vec<(PathBuf, Format)>,
    /// Weigh each hit by this field, such as arg0 or ret
    #[arg(long, value_name = "FIELD")]
    value: Option<String>,
    /// Stop after this many hits
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Take only every Nth hit of each probe. In files, it stands for N
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    every: u32,
    #[command(flatten)]
    run: RunArguments,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { probes, list, condition, show, json, output, value, count, every, run } =
        arguments;
    if let Some(pattern) = list {
        return print_list(&pattern).map(|()| ExitCode::SUCCESS);
    }
    let options: run::Options = run.with_outputs(output);
    let (is_counted, is_printed) =
        (!options.outputs.is_empty(), options.outputs.is_empty() || json);
    let has_values = value.is_some();
    let request = Request { condition, value, shows_fields: is_printed, shown: show, slower: None };
    let plan = Plan::new(probes::find_all(&probes, &options.target.viewpoint()?)?, &request)?;
    let measure = Measure::Hits { probes: plan.names.clone(), has_values, every };
    let (run, mut intake) = Run::prepare(&options, measure)?;

    let (to_printer, hits) = mpsc::sync_channel(PRINT_QUEUE);
    intake.scale_by(every);
    let sink =
        Outlets { intake: is_counted.then_some(intake), printer: is_printed.then_some(to_printer) };
    let probes: Vec<_> = plan.names.iter().cloned().zip(plan.shown.iter().cloned()).collect();
    let debuginfod = run.debuginfod.clone();
    let printer = is_printed
        .then(|| thread::spawn(move || print(&hits, &probes, has_values, json, debuginfod)));

    let policy = Policy { limit: count, ..Policy::default() };
    let sampler = run.attach(&plan, Needs { every, ..plan.needs() }, policy, sink)?;
    run.finish(sampler, &on_probes(&plan.names), Duration::ZERO, &mut Hits { printer, count }).await
}

fn print_list(pattern: &str) -> Result<()> {
    let mut lines: Vec<_> = probes::list(pattern, &Viewpoint::default())?
        .iter()
        .map(|probe| format!("{}  {}", probe.name, probe.list_fields()))
        .collect();
    lines.dedup();
    with_stdout(|out| Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?))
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

fn print(
    hits: &Receiver<OwnedSample>,
    probes: &[(String, Vec<Shown>)],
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
                let (name, shown) = &probes[number as usize];
                printer.write_hit(
                    &hit,
                    (name, shown),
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
