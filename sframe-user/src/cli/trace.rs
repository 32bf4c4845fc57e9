//! The arguments of `trace` and `stack`.

use std::path::PathBuf;

use clap::Args;

use super::{run::RunArguments, values};
use crate::{cli::commands::trace::Options, profile::output::Format, sampler::probes::Spelling};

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

/// Show where each thread of a process is now, without stopping it
#[derive(Args)]
#[command(after_help = "Example:
  sframe stack -p $(pidof postgres | tr ' ' ,)")]
pub struct StackArguments {
    /// Running processes
    #[arg(short, long, required = true, value_name = "PID[,PID…]", value_delimiter = ',', value_parser = values::pid)]
    pub pid: Vec<u32>,
    /// Run even on a kernel version that is known to deadlock
    #[arg(long)]
    pub force: bool,
}
