//! The arguments of `dump` and `check`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::commands::{check, dump};

/// Print a file's SFrame tables as readelf does, for every version and every table
#[derive(Args)]
#[command(after_help = "Examples:
  sframe dump ./a.out
  sframe dump --rows /usr/lib/x86_64-linux-gnu/libc.so.6 | head
  sframe dump --at main+0x10 ./a.out")]
pub struct DumpArguments {
    /// An ELF program, library or object
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the rows that the kernel would get, from all of the file's tables
    #[arg(long)]
    rows: bool,
    /// Print only the rule at this place: 0x1040, main or main+16
    #[arg(long, value_name = "ADDRESS|SYMBOL")]
    at: Option<String>,
    /// Leave out the lines with function names, which readelf does not have
    #[arg(long)]
    no_names: bool,
}

impl From<DumpArguments> for dump::Options {
    fn from(DumpArguments { file, json, rows, at, no_names }: DumpArguments) -> Self {
        Self { file, json, rows, at, names: !no_names }
    }
}

/// Report how much code SFrame covers, and where it disagrees with .eh_frame
#[derive(Args)]
#[command(
    after_help = "Exit status: 0 if all is well or there is no SFrame, 3 if rows disagree or coverage is too low,
1 if a file cannot be read.

Examples:
  sframe check ./a.out
  sframe check --min-coverage 90 --json build/"
)]
pub struct CheckArguments {
    /// ELF files, or folders to search for them
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Fail if SFrame covers less than this share of a file's code
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_coverage: Option<f64>,
}

impl From<CheckArguments> for check::Options {
    fn from(CheckArguments { paths, json, min_coverage }: CheckArguments) -> Self {
        Self { paths, json, min_coverage }
    }
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse().ok();
    number
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("give a percentage from 0 to 100, such as 90")
}
