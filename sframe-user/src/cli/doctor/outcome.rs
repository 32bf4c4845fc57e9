//! What a check has found.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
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
    pub status: Grade,
    pub finding: String,
    pub cure: Option<String>,
}

impl Outcome {
    pub(super) fn ok(finding: impl Into<String>) -> Self {
        Self { status: Grade::Ok, finding: finding.into(), cure: None }
    }

    pub(super) fn skipped(why: &str) -> Self {
        Self { status: Grade::Skipped, ..Self::ok(why) }
    }

    pub(super) fn warning(finding: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { status: Grade::Warning, finding: finding.into(), cure: Some(cure.into()) }
    }

    pub(super) fn failed(finding: impl Into<String>, cure: impl Into<String>) -> Self {
        Self { status: Grade::Failed, ..Self::warning(finding, cure) }
    }

    /// Our errors give the cause, and then the cure after a colon.
    pub(super) fn of(result: anyhow::Result<()>, if_ok: &str) -> Self {
        let Err(error) = result else { return Self::ok(if_ok) };
        let message = error.to_string();
        let (finding, cure) = message.split_once(": ").unwrap_or((&message, "-v shows more"));
        Self::failed(finding, cure)
    }
}
