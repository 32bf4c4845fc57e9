//! `sframe stack`: where each thread of a process is now.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;

use super::{frames::FramesArgument, stdout::with_stdout, values};
use crate::{
    profile::output::StackPrinter,
    sampler::{
        kernel::{Counter, MIN_TABLE_BYTES, Needs, Scope, Settings},
        process,
        stacks::{OwnedSample, Policy, Sample, Sampler, Trigger},
    },
};

/// A thread that is on a CPU is sampled, or looked at again once it may have stopped.
const TIMER_PERIOD: Duration = Duration::from_millis(4);
const ROUNDS: usize = 5;
/// The longest that a round waits for their samples.
const PATIENCE: Duration = Duration::from_millis(300);

/// Show where each thread of a process is now, without stopping it
#[derive(Args)]
#[command(after_help = "Example:
  sframe stack -p postgres")]
pub struct Arguments {
    /// Running processes, by id or by name
    #[arg(short, long, required = true, value_name = "PID[,PID…]", value_delimiter = ',', value_parser = values::processes)]
    pid: Vec<values::Processes>,
    /// Run even on a kernel version that is known to deadlock
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    shown: FramesArgument,
}

pub fn run(Arguments { pid, force, shown }: Arguments) -> Result<ExitCode> {
    let pid: Vec<u32> = pid.into_iter().flat_map(|it| it.0).collect();
    let pids: Vec<u32> = process::processes_of_threads(&pid)?;
    Sampler::allow_many_files();
    let settings = Settings {
        scope: Scope::Processes(pids.clone()),
        table_bytes: 2 * MIN_TABLE_BYTES,
        force,
        frames: shown.frames,
    };
    let (sender, samples) = mpsc::channel();
    let sink = move |sample: &Sample| drop(sender.send(sample.to_owned()));
    let mut sampler = Sampler::load(
        &settings,
        Needs { snapshots: true, ..Needs::default() },
        Policy::default(),
        sink,
    )?;

    let mut running: BTreeSet<u32> =
        sampler.snapshot(|pid, _| pids.contains(&pid))?.into_iter().collect();
    let mut threads: BTreeMap<(u32, u32), OwnedSample> = BTreeMap::new();
    let mut keep = |sample: OwnedSample, running: &mut BTreeSet<u32>| {
        if sample.trigger != Trigger::Running {
            running.remove(&sample.tid);
        }
        let key = (sample.pid, sample.tid);
        if pids.contains(&sample.pid)
            && threads.get(&key).is_none_or(|known| known.trigger == Trigger::Running)
        {
            threads.insert(key, sample);
        }
    };
    if !running.is_empty() {
        sampler.sample_on(Counter::clock(TIMER_PERIOD))?;
    }
    for _ in 0..ROUNDS {
        let deadline = Instant::now() + PATIENCE;
        while !running.is_empty()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Ok(sample) = samples.recv_timeout(left)
        {
            keep(sample, &mut running);
        }
        if !running.is_empty() {
            running = sampler.snapshot(|_, tid| running.contains(&tid))?.into_iter().collect();
        }
    }
    sampler.stop()?;
    samples.into_iter().for_each(|sample| keep(sample, &mut running));
    ensure!(!threads.is_empty(), "the process has ended");
    with_stdout(|out| Ok(StackPrinter::new().write_threads(threads.values(), out)?))?;
    Ok(ExitCode::SUCCESS)
}
