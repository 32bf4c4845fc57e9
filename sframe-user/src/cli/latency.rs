//! `sframe latency`: how long calls take, and who makes the slow ones.

use std::{
    io::Write as _,
    path::PathBuf,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::{
    progress::on_probes,
    run::{Run, RunArguments, Watcher},
    stdout::with_stdout,
    values,
};
use crate::{
    profile::{
        Latency, Measure, Profile,
        output::{
            Format,
            heaviest::{self, Stack},
            histogram::{self, counted, time},
        },
    },
    sampler::{
        probes::{self, Plan, Request, Spelling},
        stacks::{Policy, Sampler, Stats},
    },
    sys::duration,
};

const PRINTED_STACKS: usize = 10;

/// Time a function or a system call, and show who makes the slow calls
#[derive(Args)]
#[command(
    override_usage = "sframe latency [OPTIONS] <PROBE>… <-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]>",
    after_help = "Examples:
  sframe latency syscall:fsync --slower 10ms -p postgres -d 30
  sframe latency 'uprobe:./app:handle_*' -o slow.svg --slower 1ms -- ./app"
)]
pub struct Arguments {
    /// syscall:NAME, uprobe:FILE:SYMBOL or kprobe:FUNCTION. Names may have * and ?
    #[arg(value_name = "PROBE", required = true)]
    probes: Vec<Spelling>,
    /// Count only the calls whose fields pass, such as 'arg0 == 3 && ret > 0'
    #[arg(long = "if", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// Take the stacks of the calls that last at least this long [default: none, or with -o all]
    #[arg(long, value_name = "DURATION", value_parser = values::duration_or_zero)]
    slower: Option<Duration>,
    /// Write those stacks to this file, weighed by their time, instead of printing them. May be repeated
    #[arg(short, long, value_name = "FILE", value_parser = values::output())]
    output: Vec<(PathBuf, Format)>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    run: RunArguments,
}

pub async fn run(
    Arguments { probes, condition, slower, output, json, run }: Arguments,
) -> Result<ExitCode> {
    let options = run.with_outputs(output);
    let has_files = !options.outputs.is_empty();
    let least = slower.unwrap_or(if has_files { Duration::ZERO } else { Duration::MAX });
    let request = Request { condition, slower: Some(least), ..Request::default() };
    let plan = Plan::new(probes::find_all(&probes, &options.target.viewpoint()?)?, &request)?;
    let (run, intake) = Run::prepare(&options, Measure::Latency { probes: plan.names.clone() })?;
    let sampler = run.attach(&plan, plan.needs(), Policy::default(), intake)?;
    let mut report = Report {
        probes: &plan.names,
        latencies: Vec::new(),
        slower: slower.filter(|_| !has_files),
        json,
        is_printed: !run.keeps_stdout(),
    };
    run.finish(sampler, &on_probes(&plan.names), Duration::ZERO, &mut report).await
}

struct Report<'a> {
    probes: &'a [String],
    latencies: Vec<Latency>,
    /// Set if the slow calls' stacks are for printing.
    slower: Option<Duration>,
    json: bool,
    is_printed: bool,
}

impl Watcher for Report<'_> {
    fn has_own_result(&self) -> bool {
        true
    }

    fn settle(&mut self, sampler: &Sampler) -> Result<()> {
        self.latencies = Latency::read_all(sampler, self.probes)?;
        // Of a wildcard's many probes, few are ever called.
        self.latencies.retain(|latency| latency.was_called() || self.probes.len() == 1);
        Ok(())
    }

    fn present(
        &mut self,
        profile: &mut Profile,
        stats: &Stats,
        _: Option<ExitStatus>,
    ) -> Result<()> {
        match (self.is_printed, self.json) {
            (false, _) => Ok(()),
            (true, true) => {
                with_stdout(|out| Ok(writeln!(out, "{}", self.as_json(profile, stats))?))
            }
            (true, false) => self.print(profile),
        }
    }
}

impl Report<'_> {
    fn as_json(&self, profile: &Profile, stats: &Stats) -> serde_json::Value {
        let stack = |Stack { probe, process, count, value, frames, stop }| {
            json!({
                "probe": probe, "process": process, "calls": count, "total_ns": value,
                "complete": stop.is_none(), "stop": stop, "frames": frames,
            })
        };
        let stacks: Vec<_> =
            heaviest::stacks(profile, usize::MAX).0.into_iter().map(stack).collect();
        json!({ "probes": self.latencies, "stacks": stacks, "lost": stats.lost, "untracked_calls": stats.untracked_calls })
    }

    fn print(&self, profile: &Profile) -> Result<()> {
        with_stdout(|out| {
            self.latencies.iter().try_for_each(|latency| histogram::write(latency, out))?;
            let title = |Stack { probe, process, count, value, .. }: &Stack| {
                let (calls, each) = (counted(*count, "slow call"), time(value / count));
                format!("{calls} of {probe} in {process}: {} in all, {each} each", time(*value))
            };
            match self.slower {
                _ if self.latencies.is_empty() => writeln!(
                    out,
                    "None of the {} was called.",
                    counted(self.probes.len() as u64, "probe")
                )?,
                Some(slower) if profile.samples.is_empty() => {
                    writeln!(out, "No call took {} or more.", duration::round(slower))?
                }
                Some(_) => heaviest::write(profile, PRINTED_STACKS, title, out)?,
                None => {}
            }
            Ok(())
        })
    }
}
