//! What the check of one file has found.

use serde::Serialize;

use super::{super::notation::Described, causes::Cause};

/// `--json` writes one of these a file.
#[derive(Default, Serialize)]
pub struct Report {
    pub path: String,
    pub status: Agreement,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<&'static str>,
    pub(super) sframe_versions: Vec<u8>,
    pub(super) code_bytes: u64,
    pub(super) sframe_bytes: u64,
    pub(super) eh_frame_only_bytes: u64,
    pub(super) uncovered_bytes: u64,
    /// `None` for a file without code, or that cannot be compared.
    pub sframe_percent: Option<f64>,
    pub below_min_coverage: bool,
    pub(super) largest_uncovered: Vec<Uncovered>,
    pub(super) disagreement_count: u64,
    pub(super) disagreements: Vec<Disagreement>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Agrees,
    Disagrees,
    NoSframe,
    NotCompared,
    #[default]
    Unreadable,
}

#[derive(Serialize)]
pub(super) struct Uncovered {
    pub(super) name: Option<String>,
    pub(super) start: u64,
    pub(super) bytes: u64,
}

#[derive(Serialize)]
pub(super) struct Disagreement {
    pub(super) function: Option<String>,
    pub(super) section: Option<String>,
    pub(super) function_start: u64,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) sframe: Described,
    pub(super) eh_frame: Described,
    #[serde(flatten)]
    pub(super) cause: Cause,
}
