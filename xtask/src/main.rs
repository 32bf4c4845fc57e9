//! Set-up, builds, tests and benchmarks. `docs/development.md` describes them.

mod arch;
mod dist;
mod fuzz;
mod installs;
#[cfg(test)]
mod layout;
mod paths;
mod privilege;
mod programs;
mod python;
mod run;
mod setup;
mod shell;
mod suites;
mod tasks;
mod test;
mod vm;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::arch::Arch;
use crate::suites::Matrix;
use crate::vm::{Job, Series};

/// Each task first installs the tools that it lacks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build sframe and run it, with sudo if it needs privilege
    Run {
        /// Passed to sframe as they are
        args: Vec<OsString>,
    },
    /// Build target/release/sframe
    Build {
        /// x86_64 or arm64. For the other one than this machine's, it goes to target/TRIPLE/release
        #[arg(long)]
        arch: Option<Arch>,
    },
    /// Write a tarball and a .deb to target/dist
    Dist {
        /// x86_64 or arm64 [default: both]
        #[arg(long)]
        arch: Option<Arch>,
        /// Pack the dev build, which is quicker to make
        #[arg(long)]
        dev: bool,
    },
    /// Run the unit and host tests, with sudo unless you are root
    Test {
        /// Also those with real servers, a browser and packages, and then the guests
        #[arg(long)]
        all: bool,
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Run the system tests, or a command, in emulated guests
    Vm {
        /// x86_64 or arm64 [default: both]
        #[arg(long)]
        arch: Option<Arch>,
        /// 6.1 or 6.12 [default: both]
        #[arg(long)]
        kernel: Option<Series>,
        /// Run only the tests whose names contain this
        filter: Option<String>,
        /// Run this instead, as root in the current folder, with sframe and the test programs on PATH
        #[arg(last = true, conflicts_with = "filter")]
        command: Vec<String>,
    },
    /// Single-step real programs, and compare each walk with the true call stack
    Oracle {
        /// x86_64 or arm64. The other one than this machine's runs the C programs in a guest
        #[arg(long)]
        arch: Option<Arch>,
        /// How many instructions of each installed program to check
        #[arg(long, default_value_t = 300_000)]
        steps: u64,
    },
    /// Work on every version of CPython that sframe reads
    #[command(subcommand)]
    Python(PythonTask),
    /// Run the tests of Java, Node, Ruby and PHP on every version, or on Debian's in a guest
    Jits {
        /// Boot a guest of this architecture
        #[arg(long)]
        guest: Option<Arch>,
        /// Run only the tests whose names contain one of these, which commas separate
        filter: Option<String>,
    },
    /// Fuzz the parsers, side by side
    Fuzz {
        /// [default: all]
        targets: Vec<fuzz::Target>,
        /// How long to run
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
        minutes: u16,
    },
    /// Check formatting, and run clippy for the host and for BPF
    Lint,
    /// Measure sframe beside its peers and against its targets, with sudo unless you are root
    Bench {
        /// Passed to the benchmark
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
}

#[derive(clap::Subcommand)]
enum PythonTask {
    /// Make the table of offsets anew, from each version's headers
    Offsets,
    /// Run the Python tests on each version
    Test {
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
}

impl Task {
    fn from_command_line() -> Self {
        let mut args = env::args_os().skip(1);
        match args.next() {
            // clap would take a leading `--` or `--help` for itself.
            Some(task) if task == "run" => Self::Run { args: args.collect() },
            _ => Self::parse(),
        }
    }

    fn perform(self) -> Result<()> {
        match self {
            Self::Run { args } => run::sframe(&tasks::build(Arch::host()?)?, &args),
            Self::Build { arch } => tasks::build(arch.map_or_else(Arch::host, Ok)?).map(drop),
            Self::Vm { arch, kernel, filter, command } if command.is_empty() => {
                vm::run(arch, kernel, &Job::Tests(filter.as_deref(), Matrix::Full))
            }
            Self::Vm { arch, kernel, command, .. } => {
                vm::run(arch, kernel, &Job::Command(&command))
            }
            Self::Dist { arch, dev } => tasks::dist(arch, if dev { "dev" } else { "release" }),
            Self::Test { all, filter } => test::run(all, filter.as_deref()),
            Self::Oracle { arch: Some(arch), .. } if !arch.is_host() => {
                vm::run(Some(arch), Series::ALL.last().copied(), &Job::Oracle)
            }
            Self::Oracle { steps, .. } => test::oracle(steps),
            Self::Fuzz { targets, minutes } => fuzz::run(&targets, minutes),
            Self::Python(PythonTask::Offsets) => python::write_offsets(),
            Self::Python(PythonTask::Test { filter }) => test::every_python(filter.as_deref()),
            Self::Jits { guest: None, filter } => test::every_jit(filter.as_deref()),
            Self::Jits { guest, filter } => {
                vm::run(guest, Series::ALL.first().copied(), &Job::Jits(filter.as_deref()))
            }
            Self::Lint => tasks::lint(),
            Self::Bench { args } => tasks::bench(&args),
        }
    }
}

fn main() -> ExitCode {
    match Task::from_command_line().perform() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
