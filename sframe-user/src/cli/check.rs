//! `sframe check`: coverage and correctness of SFrame, in files and folders.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::Args;
use walkdir::WalkDir;

use super::{progress::Progress, stdout::with_stdout};
use crate::tables::inspect::{
    self,
    check::{self, Agreement, Report},
};

const FAILED_THE_CHECK: u8 = 3;

/// Report how much code SFrame covers, and where it disagrees with .eh_frame
#[derive(Args)]
#[command(
    after_help = "Exit status: 0 if all is well or there is no SFrame, 3 if rows disagree or coverage is too low,
1 if a file cannot be read.

Examples:
  sframe check ./a.out
  sframe check --min-coverage 90 --json build/"
)]
pub struct Arguments {
    /// ELF files, or folders to search for them
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Fail if SFrame covers less than this share of a file's code
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_coverage: Option<f64>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse().ok();
    number
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("give a percentage from 0 to 100, such as 90")
}

#[derive(Default, serde::Serialize)]
struct Totals {
    files: u64,
    with_sframe: u64,
    disagreeing: u64,
    below_min_coverage: u64,
    unreadable: u64,
}

impl Totals {
    fn add(&mut self, report: &Report) {
        self.files += 1;
        self.with_sframe +=
            u64::from(!matches!(report.status, Agreement::NoSframe | Agreement::Unreadable));
        self.disagreeing += u64::from(report.status == Agreement::Disagrees);
        self.below_min_coverage += u64::from(report.below_min_coverage);
        self.unreadable += u64::from(report.status == Agreement::Unreadable);
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut totals = Totals::default();
    with_stdout(|out| check_all(arguments, &mut totals, out))?;
    Ok(match totals {
        Totals { unreadable: 1.., .. } => ExitCode::FAILURE,
        Totals { disagreeing: 0, below_min_coverage: 0, .. } => ExitCode::SUCCESS,
        _ => ExitCode::from(FAILED_THE_CHECK),
    })
}

/// A file itself, or the ELF files below a folder, and whether each was named. Links inside a folder
/// are not followed. What cannot be listed comes out too, and fails when it is opened.
fn files_at(path: &Path) -> impl Iterator<Item = (PathBuf, bool)> {
    WalkDir::new(path).sort_by_file_name().into_iter().filter_map(|entry| match entry {
        Ok(entry) if entry.depth() == 0 => {
            (!entry.path().is_dir()).then(|| (entry.into_path(), true))
        }
        Ok(entry) => (entry.file_type().is_file() && inspect::is_walkable_elf(entry.path()))
            .then(|| (entry.into_path(), false)),
        Err(error) => Some((error.path()?.to_owned(), true)),
    })
}

fn check_all(arguments: &Arguments, totals: &mut Totals, out: &mut impl Write) -> Result<()> {
    if arguments.json {
        write!(out, "{{\"files\":[")?;
    }
    for (path, is_named) in arguments.paths.iter().flat_map(|path| files_at(path)) {
        // On a terminal, whole results then come before the next line of progress.
        if !arguments.json {
            out.flush()?;
        }
        let check = || check::check(&path, arguments.min_coverage);
        let report = Progress::during(format!("checking {}", path.display()), check);
        totals.add(&report);
        if let Some(error) = &report.error {
            out.flush()?;
            log::error!("cannot check {path:?}: {error}");
        }
        if arguments.json {
            write!(
                out,
                "{}\n{}",
                if totals.files > 1 { "," } else { "" },
                serde_json::to_string(&report)?
            )?;
        } else if report.error.is_none() {
            let is_routine = !is_named && report.status != Agreement::Disagrees;
            if is_routine {
                check::write_brief(&report, out)?
            } else {
                check::write_full(&report, out)?
            }
        }
    }
    let Totals { files, with_sframe, disagreeing, below_min_coverage, unreadable } = *totals;
    if arguments.json {
        writeln!(out, "\n],\"totals\":{}}}", serde_json::to_string(totals)?)?;
    } else if arguments.paths.len() > 1 || arguments.paths.iter().any(|path| path.is_dir()) {
        let short = arguments
            .min_coverage
            .map_or(String::new(), |_| format!(", {below_min_coverage} below --min-coverage"));
        writeln!(
            out,
            "{files} ELF files: {with_sframe} with SFrame, \
             {disagreeing} with wrong rows{short}, {unreadable} unreadable"
        )?;
        if with_sframe < files - unreadable {
            writeln!(out, "To get SFrame, compile with `-Wa,--gsframe`.")?;
        }
    }
    Ok(())
}
