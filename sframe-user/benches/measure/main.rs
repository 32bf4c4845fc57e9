//! The measurements in `docs/performance.md`, which has their method.

mod agent;
mod chart;
mod churn;
mod completeness;
mod cost;
mod flattening;
mod jits;
mod lightswitch;
mod meter;
mod process;
mod python;
mod queries;
mod real;
mod recording;
mod report;
mod scaling;
mod scripts;
mod shares;
mod store;
mod tracing;
mod walkers;
mod workload;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{report::Targets, workload::Workshop};

/// Measures sframe beside its peers, and says which targets it meets.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    measurement: Option<Measurement>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Measurement {
    /// The share of whole stacks in real programs
    Completeness {
        /// Only the programs whose names contain this
        filter: Option<String>,
    },
    /// The cost of Python's frames, and their agreement with py-spy
    Python {
        #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
    },
    /// The cost of Java's and Node's frames, and their agreement with those runtimes' own profilers
    Jits {
        #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
    },
    /// The cost of Ruby's and PHP's frames, and the share of whole stacks
    Scripts {
        #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
    },
    /// What `--if` saves, and the memory of `leaks`
    Tracing {
        #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
    },
    /// The time and memory of `sframe report`, beside pprof
    Report {
        #[arg(long, default_value = "3", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
    },
    /// Migrating and asking a week of the agent's store, and the size of a month
    Store {
        /// What is recorded
        #[arg(long, default_value = "mixed")]
        load: agent::Load,
        /// How many busy cores an interval has the samples of
        #[arg(long, default_value = "2")]
        cores: u32,
        /// How many intervals are recorded, and then repeated
        #[arg(long, default_value = "40")]
        intervals: std::num::NonZeroUsize,
    },
    /// Memory and file descriptors over many brief processes, and with many live ones
    Churn,
    /// The agent's CPU time and memory, under several loads
    Agent {
        /// [default: all]
        #[arg(long, value_delimiter = ',')]
        loads: Vec<agent::Load>,
        /// For each load
        #[arg(long, default_value = "60")]
        seconds: u64,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// A sample's cost in the kernel, beside bpf_get_stack and lightswitch
    Cost,
    /// CPU time, tables and maps on real programs, beside perf
    Programs,
    /// From SFrame, and from .eh_frame
    Flattening,
    /// The time until sampling, beside perf
    Launch,
    /// Ten times the duration, the processes and the depth
    Scaling,
    /// Lost samples at 4,999 Hz
    Loss,
}

#[derive(Args)]
struct Options {
    /// [default: all]
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// In `cost` and `programs`, only the workloads whose names start with one of these
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<String>,
    /// In `cost`, only these of 19 and 997 Hz
    #[arg(long, value_delimiter = ',')]
    rates: Vec<u32>,
    /// lightswitch, `programs`, `scaling` and `loss` take half as many, rounded up
    #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Draw `cost` as SVG. A relative path starts at the repository's root
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

impl Options {
    fn wants(&self, workload: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|start| workload.starts_with(start))
    }

    fn long_rounds(&self) -> u32 {
        self.rounds.div_ceil(2)
    }
}

/// A file of `programs/`.
fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/measure/programs").join(name)
}

fn measure_targets(options: &Options) -> Result<()> {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let workshop = Workshop::new()?;
    let mut targets = Targets::default();
    let parts = if options.parts.is_empty() { Part::value_variants() } else { &options.parts };
    for part in parts {
        let measure = match part {
            Part::Cost => cost::run,
            Part::Programs => real::programs,
            Part::Flattening => flattening::run,
            Part::Launch => real::launch,
            Part::Scaling => scaling::tenfold,
            Part::Loss => scaling::loss,
        };
        measure(options, &workshop, &mut targets)?;
    }
    targets.print();
    Ok(())
}

fn main() -> Result<()> {
    // cargo adds `--bench`.
    let cli = Cli::parse_from(std::env::args_os().filter(|word| word != "--bench"));
    match cli.measurement {
        None => measure_targets(&cli.options),
        Some(Measurement::Completeness { filter }) => {
            completeness::run(&filter.unwrap_or_default())
        }
        Some(Measurement::Python { rounds }) => python::run(rounds),
        Some(Measurement::Jits { rounds }) => jits::run(rounds),
        Some(Measurement::Scripts { rounds }) => scripts::run(rounds),
        Some(Measurement::Tracing { rounds }) => tracing::run(rounds),
        Some(Measurement::Report { rounds }) => queries::run(rounds),
        Some(Measurement::Store { load, cores, intervals }) => {
            store::run(load, cores, intervals.get())
        }
        Some(Measurement::Churn) => churn::run(),
        Some(Measurement::Agent { loads, seconds }) => agent::run(&loads, seconds),
    }
}
