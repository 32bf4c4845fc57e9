//! The command line goes in; results, messages and an exit status come out. Each subcommand has a
//! file or a folder, with its options beside the code that ties the stages together for it.

#[cfg(feature = "agent")]
mod agent;
mod annotate;
mod check;
mod crashes;
mod debuginfod;
mod doctor;
mod dump;
mod filter;
mod frames;
mod habits;
mod latency;
mod leaks;
mod limit;
mod progress;
mod reading;
mod record;
mod report;
mod run;
mod scope;
mod session;
mod stack;
mod stdout;
mod summary;
mod top;
mod trace;
mod values;

use std::{io::Write as _, path::PathBuf, process::ExitCode};

use clap::{CommandFactory as _, FromArgMatches as _, Parser, Subcommand};
use log::{Level, LevelFilter};

use crate::{
    sampler::probes::Mistake,
    sys::{text::printable, user::with_own_rights},
};

const WRONG_USAGE: u8 = 2;

/// Whole stacks from programs without frame pointers, walked in the kernel.
#[derive(Parser)]
#[command(
    name = "sframe",
    version,
    after_help = "Examples:
  sudo sframe doctor
  sudo sframe record -o flame.svg -- python3 script.py
  sudo sframe top -a
  sframe report profile.pb.gz"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Explain what happens, the kernel's side included
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Arguments),
    Top(top::Arguments),
    #[cfg(feature = "agent")]
    Agent(Box<agent::Arguments>),
    Report(report::Arguments),
    Annotate(annotate::Arguments),
    Trace(trace::Arguments),
    Latency(latency::Arguments),
    Leaks(leaks::Arguments),
    Stack(stack::Arguments),
    Dump(dump::Arguments),
    Check(check::Arguments),
    Doctor(doctor::Arguments),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(sframe completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Write the man pages to a folder
    #[command(hide = true)]
    Manuals {
        folder: PathBuf,
    },
}

/// Runs the `sframe` command with this process's arguments.
pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let matches = with_own_rights(|| {
        habits::parse(Cli::command, &words).unwrap_or_else(|error| error.exit())
    });
    start_logging(matches.get_flag("verbose"));
    let task = match with_own_rights(|| task(&matches)) {
        Ok(task) => task,
        Err(error) => {
            log::error!("{}", printable(&format!("{error:#}")));
            return ExitCode::from(WRONG_USAGE);
        }
    };
    task().unwrap_or_else(|error| {
        log::error!("{error:#}");
        if error.is::<Mistake>() { ExitCode::from(WRONG_USAGE) } else { ExitCode::FAILURE }
    })
}

type Task = Box<dyn FnOnce() -> anyhow::Result<ExitCode>>;

/// Fails on wrong usage that clap cannot see.
fn task(matches: &clap::ArgMatches) -> anyhow::Result<Task> {
    Ok(match Cli::from_arg_matches(matches)?.command {
        Command::Record(arguments) => on_runtime(record::run(arguments.try_into()?)),
        Command::Top(arguments) => on_runtime(top::run(arguments)),
        #[cfg(feature = "agent")]
        Command::Agent(_) => on_runtime(agent::run(agent::options(Cli::command(), matches)?)),
        Command::Trace(arguments) => on_runtime(trace::run(arguments)),
        Command::Latency(arguments) => on_runtime(latency::run(arguments)),
        Command::Leaks(arguments) => on_runtime(leaks::run(arguments)),
        Command::Report(arguments) => {
            let options = arguments.try_into()?;
            on_files(move || report::run(options))
        }
        Command::Annotate(arguments) => on_files(|| annotate::run(arguments)),
        Command::Stack(arguments) => Box::new(|| stack::run(arguments)),
        Command::Doctor(arguments) => Box::new(|| doctor::run(arguments)),
        Command::Completions { shell } => Box::new(move || print_completions(shell)),
        Command::Manuals { folder } => on_files(|| {
            clap_mangen::generate_to(Cli::command(), folder)?;
            Ok(ExitCode::SUCCESS)
        }),
        Command::Dump(arguments) => on_files(move || dump::run(&arguments)),
        Command::Check(arguments) => on_files(move || check::run(&arguments)),
    })
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // Not straight to stdout, on which it would panic if the reader has left.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sframe", &mut script);
    stdout::with_stdout(|out| Ok(out.write_all(&script)?))?;
    Ok(ExitCode::SUCCESS)
}

/// For a task that only reads and writes what the user names.
fn on_files(task: impl FnOnce() -> anyhow::Result<ExitCode> + 'static) -> Task {
    Box::new(|| with_own_rights(task))
}

fn on_runtime(task: impl Future<Output = anyhow::Result<ExitCode>> + 'static) -> Task {
    Box::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(task);
        // A name lookup or a query that is still running must not delay our end.
        runtime.shutdown_background();
        outcome
    })
}

fn start_logging(verbose: bool) {
    env_logger::Builder::new()
        .filter_module(
            env!("CARGO_CRATE_NAME"),
            if verbose { LevelFilter::Debug } else { LevelFilter::Warn },
        )
        .format(|out, record| {
            let label = match record.level() {
                Level::Error => "error",
                Level::Warn => "warning",
                _ => "debug",
            };
            writeln!(out, "{label}: {}", record.args())
        })
        .init();
}
