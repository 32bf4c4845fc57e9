//! `sframe doctor`: whether this machine can record, and if not, what would cure it.

mod checks;
mod diagnosis;
mod outcome;
mod self_test;

use std::{io::Write as _, process::ExitCode};

use anyhow::Result;
use clap::Args;

use self::outcome::{Check, Grade};
use super::stdout::with_stdout;
use crate::sys::text::printable;

/// Check that this machine can record, and say what would cure it if not
#[derive(Args)]
#[command(after_help = "It exits with 0 if recording works.\n\nExample:\n  sudo sframe doctor")]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { json }: Arguments) -> Result<ExitCode> {
    let diagnosis = diagnosis::diagnose();
    with_stdout(|out| {
        if json {
            return Ok(writeln!(out, "{:#}", serde_json::json!(diagnosis))?);
        }
        writeln!(out, "Linux {} on {}\n", printable(&diagnosis.kernel), diagnosis.machine)?;
        for Check { name, outcome } in &diagnosis.checks {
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
        let verdict = if diagnosis.works { "works" } else { "does not work" };
        Ok(writeln!(out, "\nRecording {verdict} here.")?)
    })?;
    Ok(if diagnosis.works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
