//! How well a file's SFrame covers its code, and whether it is right.

mod causes;
mod report;
mod text;

use std::{cmp::Reverse, ops::Range, path::Path};

use anyhow::Result;

use self::report::{Disagreement, Uncovered};
use super::{Inspected, notation::describe};
use crate::tables::rows::Survey;

pub use self::report::{Agreement, Report};
pub use text::{write_brief, write_full};

const LARGEST_UNCOVERED: usize = 5;

const HOW_TO_GET_SFRAME: &str = "it has no SFrame: compile with `-Wa,--gsframe` (binutils 2.40 \
                                 or later), and link with GNU ld of the same version; \
                                 before 2.46, `--gc-sections` drops the table";

pub fn check(path: &Path, min_coverage: Option<f64>) -> Report {
    let mut report = examine(path)
        .unwrap_or_else(|error| Report { error: Some(format!("{error:#}")), ..Report::default() });
    report.path = path.to_string_lossy().into_owned();
    report.below_min_coverage =
        report.sframe_percent.zip(min_coverage).is_some_and(|(actual, least)| actual < least);
    report
}

fn examine(path: &Path) -> Result<Report> {
    let inspected = Inspected::open(path)?;
    let mut sframe_versions: Vec<u8> =
        inspected.sframe_tables()?.iter().map(|table| table.header.version as u8).collect();
    inspected.binary().check_extents()?;
    sframe_versions.sort_unstable();
    sframe_versions.dedup();
    let mut report = inspected.tables.survey().map_or_else(
        || Report {
            status: Agreement::NotCompared,
            note: Some(
                "its SFrame is well formed; \
                 only linked x86_64 and arm64 files are compared with .eh_frame",
            ),
            ..Report::default()
        },
        |survey| from_survey(&inspected, &survey),
    );
    if sframe_versions.is_empty() {
        (report.status, report.note) = (Agreement::NoSframe, Some(HOW_TO_GET_SFRAME));
    }
    inspected.ensure_unchanged()?;
    Ok(Report { sframe_versions, ..report })
}

fn from_survey(inspected: &Inspected, survey: &Survey) -> Report {
    let uncovered_bytes: u64 = survey.uncovered.iter().map(|gap| gap.end - gap.start).sum();
    let code_bytes = survey.sframe_bytes + survey.eh_frame_only_bytes + uncovered_bytes;
    let disagreements = inspected.binary().arch().into_iter().flat_map(|arch| {
        survey.disagreements.iter().map(move |found| {
            let section = inspected.section_at(found.addresses.start);
            Disagreement {
                function: inspected.name_at(found.function_start),
                function_start: found.function_start,
                start: found.addresses.start,
                end: found.addresses.end,
                sframe: describe(&arch, found.sframe),
                eh_frame: describe(&arch, found.eh_frame),
                cause: causes::likeliest(&arch, section.as_deref(), found),
                section,
            }
        })
    });
    Report {
        status: if survey.disagreement_count == 0 {
            Agreement::Agrees
        } else {
            Agreement::Disagrees
        },
        code_bytes,
        sframe_bytes: survey.sframe_bytes,
        eh_frame_only_bytes: survey.eh_frame_only_bytes,
        uncovered_bytes,
        sframe_percent: (code_bytes > 0)
            .then(|| 100.0 * survey.sframe_bytes as f64 / code_bytes as f64),
        largest_uncovered: largest(inspected, &survey.uncovered),
        disagreement_count: survey.disagreement_count,
        disagreements: disagreements.collect(),
        ..Report::default()
    }
}

/// Cuts the gaps where symbols start, and keeps the largest pieces.
fn largest(inspected: &Inspected, gaps: &[Range<u64>]) -> Vec<Uncovered> {
    let mut starts: Vec<u64> =
        inspected.binary().function_symbols().map(|symbol| symbol.start).collect();
    starts.sort_unstable();
    let mut pieces = Vec::new();
    for gap in gaps {
        let inside = &starts[starts.partition_point(|start| *start <= gap.start)
            ..starts.partition_point(|start| *start < gap.end)];
        let edges = || inside.iter().copied();
        pieces.extend(
            [gap.start]
                .into_iter()
                .chain(edges())
                .zip(edges().chain([gap.end]))
                .filter(|(start, end)| start < end),
        );
    }
    pieces.sort_by_key(|(start, end)| Reverse(end - start));
    let name = |start| inspected.name_at(start).or_else(|| inspected.section_at(start));
    pieces
        .into_iter()
        .take(LARGEST_UNCOVERED)
        .map(|(start, end)| Uncovered { name: name(start), start, bytes: end - start })
        .collect()
}
