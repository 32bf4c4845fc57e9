//! `sframe doctor`: whether this machine can record, and if not, what would cure it.

mod checks;
mod diagnosis;
mod outcome;
mod process;
mod self_test;

use std::{io::Write, process::ExitCode};

use anyhow::Result;
use clap::Args;

use self::outcome::{Check, Grade};
use super::{stdout::with_stdout, values};
use crate::sys::text::printable;

/// Check that this machine can record, and say what would cure it if not
#[derive(Args)]
#[command(
    after_help = "It exits with 0 if recording works.\n\nExamples:\n  sudo sframe doctor\n  sudo sframe doctor -p 1234"
)]
pub struct Arguments {
    /// Also say which runtime this process has, and which of its files lack tables or names
    #[arg(short, long, value_parser = values::pid)]
    pid: Option<u32>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { pid, json }: Arguments) -> Result<ExitCode> {
    let diagnosis = diagnosis::diagnose(pid.map(process::examine).transpose()?);
    with_stdout(|out| {
        if json {
            return Ok(writeln!(out, "{:#}", serde_json::json!(diagnosis))?);
        }
        writeln!(out, "Linux {} on {}\n", printable(&diagnosis.kernel), diagnosis.machine)?;
        write_checks(&diagnosis.checks, out)?;
        let verdict = if diagnosis.works { "works" } else { "does not work" };
        writeln!(out, "\nRecording {verdict} here.")?;
        let Some(process) = &diagnosis.process else { return Ok(()) };
        writeln!(out, "\nPID {}, {}\n", process.pid, printable(&process.name))?;
        process.write_files(out)?;
        writeln!(out)?;
        write_checks(&process.checks, out)
    })?;
    Ok(if diagnosis.works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn write_checks(checks: &[Check], out: &mut dyn Write) -> Result<()> {
    for Check { name, outcome } in checks {
        let status = match outcome.status {
            Grade::Ok => "ok",
            Grade::Warning => "warning",
            Grade::Failed => "FAILED",
            Grade::Skipped => "skipped",
        };
        writeln!(out, "{status:8} {name:15} {}", printable(&outcome.finding))?;
        if let Some(cure) = &outcome.cure {
            writeln!(out, "{:24} Cure: {}", "", printable(cure))?;
        }
    }
    Ok(())
}
