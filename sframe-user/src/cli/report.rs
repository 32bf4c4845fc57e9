//! The arguments of `report`.

use std::{path::PathBuf, time::SystemTime};

use clap::Args;

use super::values;
use crate::{
    agent::store,
    cli::commands::report::Options,
    profile::{input, output::Format},
};

/// Merge, filter, convert and compare profiles, or list their top functions
#[derive(Args)]
#[command(after_help = "Examples:
  sframe report profile.pb.gz
  sframe report /var/lib/sframe --since 15m --where service=api -o api.svg
  sframe report after.pb.gz --base before.pb.gz -o change.svg")]
pub struct Arguments {
    /// pprof or folded files, or folders to search for them
    #[arg(value_name = "FILE|DIR", default_value = "profile.pb.gz")]
    inputs: Vec<PathBuf>,
    /// Keep samples with this label. All keys must match, each with any of its values
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = values::label)]
    labels: Vec<(String, String)>,
    /// Leave out files that end before this: 15m (ago), 03:10, "yesterday 17:00", 2025-01-31T09:00Z
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = store::parse_time)]
    since: Option<SystemTime>,
    /// Leave out files that begin after this
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// Show what has changed since this profile. May be repeated
    #[arg(long, value_name = "FILE|DIR")]
    base: Vec<PathBuf>,
    /// Scale the base to the same total, to compare shares
    #[arg(long, requires = "base")]
    normalize: bool,
    /// The value to use, such as cpu or inuse_space [default: each file's own]
    #[arg(long, value_name = "TYPE")]
    sample_type: Option<String>,
    /// Folded lines begin with a function, and not with a thread's name
    #[arg(long)]
    no_comm: bool,
    /// A file to write instead of the table: .pb.gz or .pprof, .folded, .svg. May be repeated
    #[arg(short, long, value_name = "FILE", value_parser = values::output_of_totals())]
    output: Vec<(PathBuf, Format)>,
    /// The most functions in the table, or 0 for all
    #[arg(
        short = 'n',
        long,
        value_name = "COUNT",
        default_value = "50",
        conflicts_with = "output"
    )]
    rows: usize,
}

impl TryFrom<Arguments> for Options {
    type Error = anyhow::Error;

    fn try_from(arguments: Arguments) -> anyhow::Result<Self> {
        let Arguments { inputs, labels, since, until, base, normalize, .. } = arguments;
        let until = until.map(|text| {
            let until = store::parse_end(&text, since);
            until.map_err(|cause| anyhow::anyhow!("invalid value {text:?} for --until: {cause}"))
        });
        let until = until.transpose()?;
        let reading =
            input::Options { sample_type: arguments.sample_type, no_comm: arguments.no_comm };
        let rows = if arguments.rows == 0 { usize::MAX } else { arguments.rows };
        let outputs = arguments.output;
        Ok(Self { inputs, reading, labels, since, until, base, normalize, outputs, rows })
    }
}
