//! `sframe leaks`: the memory that is still held at the end, by the stack that has allocated it.

use std::{
    io::Write as _,
    path::PathBuf,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

use anyhow::Result;
use clap::Args;

use super::{
    progress::say,
    run::{Run, RunArguments, Watcher},
    scope::Target,
    stdout::with_stdout,
    values,
};
use crate::{
    profile::{
        Ledger, Measure, Profile, Unknowns,
        output::{
            Format,
            heaviest::{self, Stack},
            histogram::counted,
        },
    },
    sampler::{
        kernel::{Needs, Scope},
        probes, process,
        stacks::{Policy, Sampler, Stats},
    },
};

const PRINTED_STACKS: usize = 10;
/// Of `--memory-limit`. A block takes the kernel an eighth of this.
const LIMIT_PER_BLOCK: u64 = 1024;
const MAX_BLOCKS: u64 = 1 << 26;

/// Show the memory that is allocated and not given back, by the stack that allocated it
#[derive(Args)]
#[command(
    override_usage = "sframe leaks [OPTIONS] <-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]>",
    after_help = "Examples:
  sframe leaks -- ./app
  sframe leaks -p 1234 -d 5m --older 1m -o leaks.svg"
)]
pub struct Arguments {
    /// Leave out the blocks that are younger than this at the end
    #[arg(long, value_name = "DURATION", value_parser = values::duration_or_zero)]
    older: Option<Duration>,
    /// Write the stacks to this file, weighed by their bytes, instead of printing them. May be repeated
    #[arg(short, long, value_name = "FILE", value_parser = values::output_of_totals())]
    output: Vec<(PathBuf, Format)>,
    /// Also follow the allocator in this file, which is loaded or run later. May be repeated
    #[arg(long, value_name = "FILE")]
    allocator: Vec<String>,
    #[command(flatten)]
    run: RunArguments,
}

pub async fn run(Arguments { older, output, allocator, run }: Arguments) -> Result<ExitCode> {
    let options = run.with_outputs(output);
    let mut viewpoint = options.target.viewpoint()?;
    if matches!(options.target, Target::All) {
        viewpoint.pids = process::other_processes().collect();
    }
    let plan = probes::plan_allocations(&viewpoint, &allocator)?;
    let (run, intake) = Run::prepare(&options, Measure::Held { probes: plan.names.clone() })?;
    let ledger = Ledger::new(intake);
    let blocks = (options.memory_limit.0 / LIMIT_PER_BLOCK).min(MAX_BLOCKS) as u32;
    let sampler =
        run.attach(&plan, Needs { blocks, ..plan.needs() }, Policy::default(), ledger.clone())?;
    let mut report = Report {
        ledger,
        older: older.unwrap_or_default(),
        scope: run.settings.scope.clone(),
        unknowns: Unknowns::default(),
        is_printed: options.outputs.is_empty(),
    };
    run.finish(sampler, "at each allocation", Duration::ZERO, &mut report).await
}

struct Report {
    ledger: Ledger,
    older: Duration,
    scope: Scope,
    unknowns: Unknowns,
    is_printed: bool,
}

impl Watcher for Report {
    fn has_own_result(&self) -> bool {
        true
    }

    /// A process that has exited holds nothing. But the user wants to know what those had left that
    /// they have named or launched.
    fn settle(&mut self, sampler: &Sampler) -> Result<()> {
        let counts = |pid| match &self.scope {
            Scope::Launched => true,
            Scope::Processes(named) if named.contains(&pid) => true,
            _ => process::is_running(pid),
        };
        self.unknowns = self.ledger.settle(sampler, self.older, counts)?;
        Ok(())
    }

    fn present(&mut self, profile: &mut Profile, _: &Stats, _: Option<ExitStatus>) -> Result<()> {
        profile.drop_allocators_mappings();
        let held =
            |bytes, blocks| format!("{} in {}", counted(bytes, "byte"), counted(blocks, "block"));
        let sum = |index: usize| {
            profile.samples.iter().map(|it| it.values[index] as u64).fold(0, u64::saturating_add)
        };
        let total = format!("Still held: {}", held(sum(1), sum(0)));
        if self.is_printed {
            let title =
                |stack: &Stack| format!("{}, in {}", held(stack.value, stack.count), stack.process);
            with_stdout(|out| {
                writeln!(out, "{total}\n")?;
                Ok(heaviest::write(profile, PRINTED_STACKS, title, out)?)
            })?;
        } else {
            say(&total);
        }
        let Unknowns { blocks, bytes, mappings } = self.unknowns;
        if blocks > 0 {
            say(&format!("Left out: {}, whose stacks were lost.", held(bytes, blocks)));
        }
        if mappings > 0 {
            say(&format!(
                "Left out: {}, whose ends may have been lost.",
                counted(mappings, "mapping")
            ));
        }
        Ok(())
    }
}
