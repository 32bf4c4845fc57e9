//! `sframe doctor`: check the machine, and print the findings.

use std::{io::Write as _, process::ExitCode};

use anyhow::Result;

use super::stdout::with_stdout;
use crate::{
    cli::doctor::{self, Check, Status},
    profile::output::printable,
};

pub fn run(json: bool) -> Result<ExitCode> {
    let diagnosis = doctor::diagnose();
    with_stdout(|out| {
        if json {
            return Ok(writeln!(out, "{:#}", serde_json::json!(diagnosis))?);
        }
        writeln!(out, "Linux {} on {}\n", printable(&diagnosis.kernel), diagnosis.machine)?;
        for Check { name, outcome } in &diagnosis.checks {
            let status = match outcome.status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Failed => "FAILED",
                Status::Skipped => "skipped",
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
