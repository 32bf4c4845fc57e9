//! What `record`, `trace`, `latency` and `leaks` share: profile until the end, and write what was asked for.

use std::{
    path::PathBuf,
    process::{ExitCode, ExitStatus},
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use clap::Args;

use super::{
    debuginfod::DebuginfodArguments,
    frames::FramesArgument,
    limit::MemoryLimit,
    progress::{self, Progress},
    scope::{ScopeArguments, Target},
    session::{self, Session},
    summary, values,
};
use crate::{
    names::Debuginfod,
    profile::{
        Intake, Measure, Profile, Recorder, Timing,
        output::{self, Destination, Format},
    },
    sampler::{
        kernel::{Frames, Needs, Reach, Scope, Settings},
        probes::Plan,
        process,
        stacks::{Policy, Sampler, Sink, Stats},
    },
};

/// Names are taken this often, while their files still exist.
const NAMING_PERIOD: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct RunArguments {
    /// Stop after this long: 10, 500ms, 30s, 5m
    #[arg(short, long, value_parser = values::duration)]
    duration: Option<Duration>,
    /// Write the run's statistics there, as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// For stacks, names and queues together. Detail is shed to stay below it
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = values::size_of_at_least(MemoryLimit::MIN))]
    memory_limit: u64,
    /// Kernel memory for unwind tables [default: 8M, or 32M with -a or --cgroup]
    #[arg(long, value_name = "SIZE", value_parser = values::table_bytes)]
    table_memory: Option<u32>,
    #[command(flatten)]
    debuginfod: DebuginfodArguments,
    /// Run even on a kernel version that is known to deadlock
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    shown: FramesArgument,
    #[command(flatten)]
    scope: ScopeArguments,
}

impl RunArguments {
    pub fn with_outputs(self, outputs: Vec<(PathBuf, Format)>) -> Options {
        Options {
            target: self.scope.into(),
            duration: self.duration,
            outputs,
            stats: self.stats,
            force: self.force,
            frames: self.shown.frames,
            debuginfod: self.debuginfod,
            table_bytes: self.table_memory,
            memory_limit: MemoryLimit(self.memory_limit),
        }
    }
}

pub struct Options {
    pub target: Target,
    pub duration: Option<Duration>,
    pub outputs: Vec<(PathBuf, Format)>,
    pub stats: Option<PathBuf>,
    pub table_bytes: Option<u32>,
    pub memory_limit: MemoryLimit,
    pub force: bool,
    pub frames: Frames,
    /// URLs, separated by spaces.
    pub debuginfod: DebuginfodArguments,
}

/// A run whose input has been checked.
pub struct Run<'a> {
    pub settings: Settings,
    pub debuginfod: Option<Debuginfod>,
    options: &'a Options,
    outputs: Vec<(Destination, Format)>,
    stats_file: Option<Destination>,
    session: Session,
    recorder: Recorder,
}

impl<'a> Run<'a> {
    pub fn prepare(options: &'a Options, measure: Measure) -> Result<(Self, Intake)> {
        let settings = Settings::new(options.target.scope()?, options.table_bytes, options.force);
        let settings = Settings { frames: options.frames, ..settings };
        let outputs =
            options.outputs.iter().map(|(path, format)| Ok((Destination::check(path)?, *format)));
        let outputs: Vec<_> = outputs.collect::<Result<_>>()?;
        let mut session = Session::new()?;
        session.keeps_stdout = outputs.iter().any(|(file, _)| file.is_stdout());
        let stats_file = options.stats.as_deref().map(Destination::check).transpose()?;
        let (mut intake, mut recorder) = Recorder::new(&options.memory_limit.impose());
        if options.outputs.iter().any(|(_, format)| *format == Format::Timeline) {
            intake.keep_timeline();
        }
        recorder.measure(measure);
        let debuginfod = options.debuginfod.start()?;
        debuginfod.iter().for_each(|debuginfod| recorder.ask(debuginfod.clone()));
        Ok((Self { settings, debuginfod, options, outputs, stats_file, session, recorder }, intake))
    }

    /// Whether a profile goes there, so that nothing else may.
    pub fn keeps_stdout(&self) -> bool {
        self.session.keeps_stdout
    }

    /// Loads a sampler, and attaches the plan's probes. `needs` are the plan's, and perhaps more.
    pub fn attach(
        &self,
        plan: &Plan,
        needs: Needs,
        policy: Policy,
        sink: impl Sink,
    ) -> Result<Sampler> {
        let needs = Needs { buffers: Some(self.options.memory_limit.buffers()), ..needs };
        let mut sampler = Sampler::load(&self.settings, needs, policy, sink)?;
        let reach = match self.settings.scope {
            Scope::Launched => Reach::Launched,
            Scope::Processes(_) => {
                Reach::Threads(sampler.pids().into_iter().flat_map(process::threads).collect())
            }
            Scope::All | Scope::Cgroup(_) => Reach::Everyone,
        };
        plan.attach(&mut sampler, &reach).map(|()| sampler)
    }

    /// `how` goes in the line that says that sampling has begun.
    pub async fn finish(
        self,
        mut sampler: Sampler,
        how: &str,
        period: Duration,
        watcher: &mut impl Watcher,
    ) -> Result<ExitCode> {
        let Self { options, mut outputs, stats_file, mut session, mut recorder, .. } = self;
        let (start, started) = (SystemTime::now(), Instant::now());
        progress::announce(&options.target, how, options.duration);
        session.launch(&options.target)?;

        let progress = (!watcher.prints()).then(Progress::new);
        let mut named = Instant::now();
        let tick = || {
            progress.iter().for_each(|progress| progress.update(|| sampler.stats()));
            if named.elapsed() >= NAMING_PERIOD {
                recorder.name_new_locations();
                named = Instant::now();
            }
            let has_ended = matches!(options.target, Target::Pids(_)) && sampler.has_no_processes();
            !has_ended && !sampler.has_failed() && !watcher.is_done(&sampler)
        };
        let status = session.run(options.duration, tick).await;
        let duration = started.elapsed();
        progress.iter().for_each(|progress| progress.keep_showing("naming frames".to_owned()));
        // What has been counted is written even so.
        let stopped = sampler.stop();
        let settled = watcher.settle(&sampler);
        let stats = sampler.stats();
        // Our own BPF programs have names only while they are loaded.
        recorder.name_new_locations();
        drop(sampler);
        let status = status?;
        let printed = watcher.finish();
        let awaits_downloads = || {
            recorder.name_new_locations();
            recorder.awaits_downloads()
        };
        session.linger(awaits_downloads).await;
        let mut profile = recorder.finish(Timing { start, duration, period });
        drop(progress);

        let presented = watcher.present(&mut profile, &stats, status);
        outputs.sort_by_key(|(_, format)| *format != Format::Pprof);
        let negative_hits = profile.negative_hits();
        let mut outcome =
            stopped.and(settled).and(printed).and(presented).map(|()| session::exit_code(status));
        let mut written = Vec::new();
        let profiles = outputs.iter().map(|(file, format)| {
            (file, file.write(|out| output::write_in_turn(&mut profile, *format, out)))
        });
        let json = stats_file.iter().map(|file| {
            (file, file.write(|out| Ok(writeln!(out, "{:#}", serde_json::json!(stats))?)))
        });
        // One file that cannot be written does not cost the others.
        for (file, writing) in profiles.chain(json) {
            match writing {
                Ok(()) => written.push(file.path()),
                Err(error) => outcome = Err(error),
            }
        }
        if watcher.has_own_result() {
            summary::name_files(&written, &stats);
        } else {
            summary::summarise(&written, &stats, Some(&profile).filter(|_| !written.is_empty()));
        }
        if !written.is_empty() {
            summary::point_out_negatives(negative_hits);
        }
        session.end_command().await;
        outcome
    }
}

/// What a subcommand does with samples besides adding them up.
pub trait Watcher {
    /// Whether it writes to stdout meanwhile, which a progress line would disturb.
    fn prints(&self) -> bool {
        false
    }

    fn is_done(&mut self, _profiler: &Sampler) -> bool {
        false
    }

    /// Whether it presents something else than samples, whose number then means nothing to the user.
    fn has_own_result(&self) -> bool {
        false
    }

    /// Called once the sampler has stopped, while the kernel still has its maps.
    fn settle(&mut self, _sampler: &Sampler) -> Result<()> {
        Ok(())
    }

    /// Called after the last sample.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called before the profile is written. The status is that of a command that ended by itself.
    fn present(&mut self, _: &mut Profile, _: &Stats, _: Option<ExitStatus>) -> Result<()> {
        Ok(())
    }
}
