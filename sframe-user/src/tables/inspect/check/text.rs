//! A report, for people.

use std::io::{self, Write};

use indicatif::HumanCount;

use super::{Agreement, Disagreement, Report};
use crate::sys::text::printable;

fn verdict(report: &Report) -> String {
    let versions: Vec<String> =
        report.sframe_versions.iter().map(|version| format!("V{version}")).collect();
    let versions = versions.join(" and ");
    let verdict = match (report.status, report.disagreement_count) {
        (Agreement::Disagrees, 1) => {
            format!("SFrame {versions} disagrees with .eh_frame in 1 range")
        }
        (Agreement::Disagrees, count) => {
            format!("SFrame {versions} disagrees with .eh_frame in {} ranges", HumanCount(count))
        }
        (Agreement::Agrees, _) => {
            format!("SFrame {versions} agrees with .eh_frame wherever both have rows")
        }
        (Agreement::NotCompared, _) => format!("SFrame {versions}"),
        (Agreement::NoSframe | Agreement::Unreadable, _) => "no SFrame".to_owned(),
    };
    let shortfall =
        if report.below_min_coverage { "; coverage is below --min-coverage" } else { "" };
    format!("{}: {verdict}{shortfall}", printable(&report.path))
}

fn shares(report: &Report) -> [(&'static str, u64, f64); 3] {
    [
        ("SFrame", report.sframe_bytes),
        (".eh_frame only", report.eh_frame_only_bytes),
        ("neither", report.uncovered_bytes),
    ]
    .map(|(source, bytes)| (source, bytes, 100.0 * bytes as f64 / report.code_bytes as f64))
}

/// One line, for a file in a folder that has nothing wrong with it.
pub fn write_brief(report: &Report, out: &mut impl Write) -> io::Result<()> {
    if report.code_bytes == 0 {
        return writeln!(out, "{}", verdict(report));
    }
    let shares = shares(report).map(|(source, _, percent)| format!("{source} {percent:.1}%"));
    writeln!(out, "{} ({})", verdict(report), shares.join(", "))
}

pub fn write_full(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}", verdict(report))?;
    if let Some(note) = report.note {
        writeln!(out, "  Note: {note}")?;
    }
    if report.code_bytes > 0 {
        writeln!(out, "  Coverage of {} bytes of code:", HumanCount(report.code_bytes))?;
        for (source, bytes, percent) in shares(report) {
            writeln!(out, "    {source:15}{percent:5.1}%  {} bytes", HumanCount(bytes))?;
        }
    }
    if !report.largest_uncovered.is_empty() {
        writeln!(out, "  Largest functions that neither covers:")?;
    }
    for code in &report.largest_uncovered {
        let name = printable(code.name.as_deref().unwrap_or("unnamed"));
        writeln!(out, "    {name} at {:#x}, {} bytes", code.start, HumanCount(code.bytes))?;
    }
    for group in report
        .disagreements
        .chunk_by(|a, b| (a.function_start, a.cause) == (b.function_start, b.cause))
    {
        write_disagreements(group, out)?;
    }
    let unlisted = report.disagreement_count - report.disagreements.len() as u64;
    if unlisted > 0 {
        writeln!(out, "  {} more ranges are past the limit of this list.", HumanCount(unlisted))?;
    }
    Ok(())
}

fn write_disagreements(group: &[Disagreement], out: &mut impl Write) -> io::Result<()> {
    let first = &group[0];
    let place = match (&first.function, &first.section) {
        (Some(function), _) => function.clone(),
        (None, Some(section)) => format!("{section} at {:#x}", first.function_start),
        (None, None) => format!("the function at {:#x}", first.function_start),
    };
    writeln!(out, "  In {}:", printable(&place))?;
    for Disagreement { start, end, sframe, eh_frame, .. } in group {
        writeln!(out, "    {start:#x}..{end:#x}  SFrame: {sframe};  .eh_frame: {eh_frame}")?;
    }
    writeln!(out, "    Likely cause ({}): {}", first.cause.trap, first.cause.cause)?;
    writeln!(out, "    Cure: {}", first.cause.cure)
}
