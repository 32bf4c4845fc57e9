//! Whether this machine can record, and if not, what would cure it.

mod checks;
mod self_test;

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Recording works, with less.
    Warning,
    Failed,
    Skipped,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
pub struct Outcome {
    pub status: Status,
    pub finding: String,
    pub cure: Option<String>,
}

/// `--json` prints this. Fields may be added, but never renamed or removed.
#[derive(Serialize)]
pub struct Diagnosis {
    pub works: bool,
    version: &'static str,
    pub kernel: String,
    pub machine: String,
    pub checks: Vec<Check>,
}

impl Outcome {
    fn ok(finding: impl Into<String>) -> Self {
        Self { status: Status::Ok, finding: finding.into(), cure: None }
    }

    fn skipped(why: &str) -> Self {
        Self { status: Status::Skipped, ..Self::ok(why) }
    }

    fn warning(finding: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { status: Status::Warning, finding: finding.into(), cure: Some(cure.into()) }
    }

    fn failed(finding: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(finding, cure) }
    }

    /// Our errors give the cause, and then the cure after a colon.
    fn of(result: anyhow::Result<()>, if_ok: &str) -> Self {
        let Err(error) = result else { return Self::ok(if_ok) };
        let message = error.to_string();
        let (finding, cure) = message.split_once(": ").unwrap_or((&message, "-v shows more"));
        Self::failed(finding, cure)
    }
}

pub fn diagnose() -> Diagnosis {
    let mut checks = checks::all();
    let outcome = if checks.iter().any(|check| check.outcome.status == Status::Failed) {
        Outcome::skipped("a check above has failed")
    } else {
        Outcome::of(self_test::run(), "the kernel walked a known stack, whole and exact")
    };
    let works = outcome.status == Status::Ok;
    checks.push(Check { name: "self_test", outcome });
    let system = rustix::system::uname();
    Diagnosis {
        works,
        version: env!("CARGO_PKG_VERSION"),
        kernel: system.release().to_string_lossy().into_owned(),
        machine: system.machine().to_string_lossy().into_owned(),
        checks,
    }
}
