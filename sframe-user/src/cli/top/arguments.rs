//! The arguments of `top`.

use std::time::Duration;

use clap::Args;

use crate::cli::commands::{MemoryLimit, top::Options};
use crate::cli::values::{self, ScopeArguments};

/// Everything in the window is added up again each second.
const MAX_WINDOW: Duration = Duration::from_secs(300);

/// Show the functions that use the CPU now
#[derive(Args)]
#[command(
    override_usage = "sframe top [OPTIONS] <-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]>",
    after_help = "Press ? for the keys. Without a terminal, a table is printed each second.

Examples:
  sframe top -a
  sframe top -p 1234 -d 5 > hot.txt"
)]
pub struct Arguments {
    /// Samples a second, on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "99", value_parser = values::frequency)]
    frequency: u32,
    /// Stop after this long: 10, 500ms, 30s, 5m
    #[arg(short, long, value_parser = values::duration)]
    duration: Option<Duration>,
    /// How far back the shares reach, up to 5m
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = window)]
    window: Duration,
    /// For stacks, names and queues together. Detail is shed to stay below it
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = values::size_of_at_least(MemoryLimit::MIN))]
    memory_limit: u64,
    /// Kernel memory for unwind tables [default: 8M, or 32M with -a or --cgroup]
    #[arg(long, value_name = "SIZE", value_parser = values::table_bytes)]
    table_memory: Option<u32>,
    /// Run even on a kernel version that is known to deadlock
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    scope: ScopeArguments,
}

impl From<Arguments> for Options {
    fn from(arguments: Arguments) -> Self {
        let Arguments { frequency, duration, window, memory_limit, table_memory, force, scope } =
            arguments;
        let memory_limit = MemoryLimit(memory_limit);
        Self {
            target: scope.into(),
            frequency,
            duration,
            window,
            memory_limit,
            table_bytes: table_memory,
            force,
        }
    }
}

fn window(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?).filter(|it| *it <= MAX_WINDOW).ok_or("give at most 5m")
}
