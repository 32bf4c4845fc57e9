//! `sframe trace`: a stack for each hit of a probe.

use std::{
    io::Write as _,
    process::ExitCode,
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow};

use super::{
    Target,
    run::{self, Run, Watcher},
    stdout::with_stdout,
};
use crate::{
    names::Debuginfod,
    profile::{Intake, Measure, output::StackPrinter},
    sampler::{
        kernel::{Needs, Reach, Scope},
        probes::{self, Spelling, Viewpoint},
        process,
        stacks::{OwnedSample, Policy, Profiler, Sample, Sink, Taken, Trigger},
    },
    sys::user::with_own_rights,
};

/// With this many hits waiting to be printed, more queue up before them, and are then counted as lost.
const PRINT_QUEUE: usize = 8192;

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
    let mut profiler = Profiler::load(
        &run.settings,
        needs,
        Policy { limit: options.count, ..Policy::default() },
        sink,
    )?;
    let reach = match run.settings.scope {
        Scope::Launched => Reach::Launched,
        Scope::Processes(_) => {
            Reach::Threads(profiler.pids().into_iter().flat_map(process::threads).collect())
        }
        Scope::All | Scope::Cgroup(_) => Reach::Everyone,
    };
    for (site, name) in sites.iter().zip(&names) {
        profiler
            .attach(&site.point, site.value, &reach)
            .with_context(|| format!("cannot attach {name}"))?;
    }
    names.dedup();
    let mut watcher = Hits { printer, count: options.count };
    run.finish(profiler, &format!("on {}", names.join(", ")), Duration::ZERO, &mut watcher).await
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
    fn is_done(&mut self, profiler: &Profiler) -> bool {
        self.printer.as_ref().is_some_and(JoinHandle::is_finished)
            || self.count.is_some_and(|count| profiler.stats().samples >= count)
    }

    fn finish(&mut self) -> Result<()> {
        self.printer.take().map_or(Ok(()), |printer| {
            printer.join().unwrap_or_else(|_| Err(anyhow!("the thread that prints has failed")))
        })
    }
}
