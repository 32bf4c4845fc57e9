//! Runs the checks, and then the self-test.

use serde::Serialize;

use super::{
    checks,
    outcome::{Check, Grade, Outcome},
    process::Report,
    self_test,
};

/// `--json` prints this. Fields may be added, but never renamed or removed.
#[derive(Serialize)]
pub struct Diagnosis {
    pub works: bool,
    version: &'static str,
    pub kernel: String,
    pub machine: String,
    pub checks: Vec<Check>,
    pub process: Option<Report>,
}

pub fn diagnose(process: Option<Report>) -> Diagnosis {
    let mut checks = checks::all();
    let outcome = if checks.iter().any(|check| check.outcome.status == Grade::Failed) {
        Outcome::skipped("a check above has failed")
    } else {
        Outcome::of(self_test::run(), "the kernel walked a known stack, whole and exact")
    };
    let works = outcome.status == Grade::Ok;
    checks.push(Check { name: "self_test", outcome });
    let system = rustix::system::uname();
    Diagnosis {
        works,
        version: env!("CARGO_PKG_VERSION"),
        kernel: system.release().to_string_lossy().into_owned(),
        machine: system.machine().to_string_lossy().into_owned(),
        checks,
        process,
    }
}
