//! `sframe agent`, and its options.

mod config;
mod kubernetes;
mod push;
mod run;
mod serve;

use std::{path::PathBuf, time::Duration};

use anyhow::Context as _;
use clap::{ArgMatches, Args, Command, FromArgMatches as _};

use self::run::Options;
use super::{frames::FramesArgument, scope::ScopeArguments, values};
use crate::agent::collection::MIN_LIMIT;

pub use self::run::run;

const MAX_INTERVAL: Duration = Duration::from_secs(3600);
const MIN_INTERVAL: Duration = Duration::from_millis(100);

/// Profile all the time: store, serve and push a profile every interval
#[derive(Args)]
#[command(
    override_usage = "sframe agent [OPTIONS] [-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]]",
    mut_group("scope", |group| group.required(false)),
    after_help = "Without a scope, every process is sampled. Each option can also come from --config, or from the
environment: SFRAME_AGENT_MEMORY_LIMIT for --memory-limit.

Examples:
  sframe agent --store /var/lib/sframe --listen 7777
  sframe agent --pyroscope http://pyroscope:4040 --label region=eu
  sframe agent --config /etc/sframe/agent.toml"
)]
pub struct Arguments {
    /// A TOML file whose keys are these options' names
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Samples a second, on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value = "19", value_parser = values::frequency)]
    frequency: u32,
    /// The time that one profile covers
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = interval)]
    interval: Duration,
    /// Stop after this long
    #[arg(short, long, value_parser = values::duration)]
    duration: Option<Duration>,
    /// Put this label on every sample. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::fixed_label)]
    label: Vec<(String, String)>,
    /// Record the time that threads wait, too: about as many waits a second as samples
    #[arg(long)]
    off_cpu: bool,
    /// Copy this pprof label of Go's goroutines, as go_KEY, or '*' for all. May be repeated
    #[arg(long, value_name = "KEY", value_parser = go_key)]
    go_label: Vec<String>,
    /// Give up CAP_SYS_ADMIN at the start, unless kernel.perf_event_paranoid is above 2
    #[arg(long)]
    least_privilege: bool,
    /// For maps, caches and queues together. Detail is shed to stay below it
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = values::size_of_at_least(MIN_LIMIT))]
    memory_limit: u64,
    /// Kernel memory for unwind tables [default: 1/32 of the limit]
    #[arg(long, value_name = "SIZE", value_parser = values::table_bytes)]
    table_memory: Option<u32>,
    /// Run even on a kernel version that is known to deadlock
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    shown: FramesArgument,
    /// Keep the profiles in this folder
    #[arg(long, value_name = "DIR", help_heading = "Store")]
    store: Option<PathBuf>,
    /// Drop profiles older than this
    #[arg(long, value_name = "DURATION", default_value = "31d", value_parser = values::duration, help_heading = "Store")]
    store_age: Duration,
    /// Drop the oldest profiles to stay below this
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = store_size, help_heading = "Store")]
    store_size: u64,
    #[command(flatten)]
    serve: serve::ServeArguments,
    #[command(flatten)]
    push: push::PushArguments,
    #[command(flatten)]
    scope: ScopeArguments,
    #[command(flatten)]
    kubernetes: kubernetes::KubernetesArguments,
}

/// Parses the command line once more, now that `given` has told where the configuration is.
pub fn options(mut sframe: Command, given: &ArgMatches) -> anyhow::Result<Options> {
    const NAME: &str = "agent";
    let (agent, given) = (sframe.find_subcommand_mut(NAME).zip(given.subcommand_matches(NAME)))
        .context("the subcommand is not agent")?;
    let labels;
    (*agent, labels) = config::with_configured_defaults(agent.clone(), given)?;
    let matches = sframe.get_matches();
    let mut arguments =
        Arguments::from_arg_matches(matches.subcommand_matches(NAME).unwrap_or(given))?;
    arguments.label.splice(..0, labels);
    arguments.try_into()
}

impl TryFrom<Arguments> for Options {
    type Error = anyhow::Error;

    fn try_from(arguments: Arguments) -> anyhow::Result<Self> {
        Ok(Self {
            target: arguments.scope.into(),
            frequency: arguments.frequency,
            interval: arguments.interval,
            duration: arguments.duration,
            store: arguments.store,
            store_age: arguments.store_age,
            store_bytes: arguments.store_size,
            serve: arguments.serve.options()?,
            push: arguments.push.targets()?,
            labels: arguments.label,
            memory_limit: arguments.memory_limit,
            kubernetes: arguments.kubernetes.into_options()?,
            table_bytes: arguments.table_memory,
            force: arguments.force,
            off_cpu: arguments.off_cpu,
            go_labels: arguments.go_label,
            least_privilege: arguments.least_privilege,
            frames: arguments.shown.frames,
        })
    }
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = values::duration(text).ok();
    (interval.filter(|it| (MIN_INTERVAL..=MAX_INTERVAL).contains(it)))
        .ok_or("give a time from 100ms to 1h, such as 15s")
}

fn go_key(text: &str) -> Result<String, &'static str> {
    let key = Some(text.trim()).filter(|it| (1..sframe_common::go::KEY_BYTES).contains(&it.len()));
    key.map(str::to_owned).ok_or("give the key of one label, of up to 63 bytes, or '*'")
}

fn store_size(text: &str) -> Result<u64, &'static str> {
    values::size(text)
        .filter(|bytes| *bytes >= 1024)
        .ok_or("give a size with its unit, such as 500M")
}
