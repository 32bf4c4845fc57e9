//! The arguments that `record` and `trace` share.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::values::{self, ScopeArguments};
use crate::{
    cli::commands::{MemoryLimit, run::Options},
    profile::output::Format,
};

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
    /// Fetch missing debug files from this server, or from those in DEBUGINFOD_URLS
    #[arg(long, value_name = "URL", require_equals = true)]
    debuginfod: Option<Option<String>>,
    /// The time allowed for one debug file. All together get four times as much
    #[arg(long, value_name = "DURATION", default_value = "30s", requires = "debuginfod", value_parser = values::duration)]
    debuginfod_timeout: Duration,
    /// Run even on a kernel version that is known to deadlock
    #[arg(long)]
    force: bool,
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
            debuginfod: self.debuginfod.map(|url| {
                url.unwrap_or_else(|| std::env::var("DEBUGINFOD_URLS").unwrap_or_default())
            }),
            debuginfod_timeout: self.debuginfod_timeout,
            table_bytes: self.table_memory,
            memory_limit: MemoryLimit(self.memory_limit),
        }
    }
}
