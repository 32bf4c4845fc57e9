//! `doctor -p`: what one process's stacks will show, and what would improve them.

use std::{io::Write, sync::Arc};

use anyhow::Result;
use serde::Serialize;

use super::outcome::{Check, Outcome};
use crate::{
    names::Namer,
    sampler::process::{self, Code, Inventory, Module},
    sys::text::printable,
};

/// Even a file with all its symbols has some stubs and fragments without.
const WELL_NAMED_PERCENT: usize = 85;

/// `--json` prints this. Fields may be added, but never renamed or removed.
#[derive(Serialize)]
pub struct Report {
    pub pid: u32,
    pub name: String,
    runtime: Option<String>,
    pub checks: Vec<Check>,
    files: Vec<File>,
}

#[derive(Serialize)]
struct File {
    path: String,
    package: Option<String>,
    readable: bool,
    tables: Vec<&'static str>,
    named_percent: Option<usize>,
    lines: bool,
}

pub fn examine(id: u32) -> Result<Report> {
    let pid = process::processes_of_threads(&[id])?[0];
    let (inventory, mut namer) = (Inventory::of(pid)?, Namer::default());
    let describe = |module: &Arc<Module>| {
        let coverage = namer.coverage(module);
        File {
            path: module.path.to_string_lossy().into_owned(),
            package: inventory.packages.get(&module.path).cloned(),
            readable: coverage.is_some(),
            tables: coverage.iter().flat_map(|it| &it.tables).map(|it| it.name()).collect(),
            named_percent: coverage.as_ref().and_then(|it| it.named_percent),
            lines: coverage.is_some_and(|it| it.has_lines),
        }
    };
    let files: Vec<File> = inventory.files.iter().map(describe).collect();
    let (runtime, outcome) = runtime(&inventory);
    let checks = [("runtime", outcome), ("tables", tables(&files)), ("names", names(&files))];
    let checks = checks.map(|(name, outcome)| Check { name, outcome }).into();
    Ok(Report { pid, name: inventory.name, runtime, checks, files })
}

fn runtime(inventory: &Inventory) -> (Option<String>, Outcome) {
    let found = inventory.files.iter().find_map(|module| match &module.code {
        Code::File(image) => Some((image.runtime.as_ref()?, &module.path)),
        _ => None,
    });
    let outcome = match found {
        Some((runtime, path)) => {
            let (title, language) = (&runtime.title, runtime.language.name);
            match &runtime.access {
                Ok(_) => {
                    Outcome::ok(format!("{title}, in {path:?}: stacks show {language} functions"))
                }
                Err(why) => Outcome::warning(
                    format!("{title}, in {path:?}, gets native frames only: {why}"),
                    "use another build of it, or a newer sframe",
                ),
            }
        }
        None if inventory.has_generated_code => Outcome::warning(
            "none that sframe reads, but it generates code, which only a perf map can name",
            "have its compiler write /tmp/perf-PID.map",
        ),
        None => Outcome::ok("none that sframe reads: stacks show native functions"),
    };
    (found.map(|(runtime, _)| runtime.title.clone()), outcome)
}

fn tables(files: &[File]) -> Outcome {
    let count = |is_bad: fn(&&File) -> bool| (files.iter().filter(is_bad).count(), files.len());
    match (count(|it| !it.readable), count(|it| it.tables.is_empty())) {
        ((unread @ 1.., all), _) => Outcome::warning(
            format!("{unread} of {all} files cannot be read, and stacks end in them"),
            "run with sudo; -v says why",
        ),
        (_, (bare @ 1.., all)) => Outcome::warning(
            format!(
                "{bare} of {all} files have no unwind table, so rules come from their instructions"
            ),
            "if stacks end in one, build it with -fasynchronous-unwind-tables",
        ),
        _ => Outcome::ok("every file has an unwind table"),
    }
}

fn names(files: &[File]) -> Outcome {
    let is_stripped = |file: &&File| file.named_percent.is_some_and(|it| it < WELL_NAMED_PERCENT);
    let stripped: Vec<&File> = files.iter().filter(is_stripped).collect();
    if stripped.is_empty() {
        return Outcome::ok("every file names its functions");
    }
    let mut packages: Vec<_> =
        stripped.iter().filter_map(|it| it.package.as_deref().map(debug_package)).collect();
    packages.sort_unstable();
    packages.dedup();
    let cure = match packages.is_empty() {
        true => "install their debug symbols".to_owned(),
        false => format!("install {}", packages.join(" ")),
    };
    Outcome::warning(
        format!("{} of {} files are stripped, and show offsets", stripped.len(), files.len()),
        format!("{cure}, or record with --debuginfod"),
    )
}

/// Debian and Ubuntu make `-dbgsym` packages, but glibc and CPython have their own.
fn debug_package(package: &str) -> String {
    match package.trim_start_matches("lib").split('-').next() {
        Some("c6") => "libc6-dbg".to_owned(),
        Some(python) if python.starts_with("python3.") => format!("{python}-dbg"),
        _ => format!("{package}-dbgsym"),
    }
}

impl Report {
    pub fn write_files(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{:20} {:>5}  {:5}  FILE", "TABLES", "NAMED", "LINES")?;
        for file in &self.files {
            let tables = match (file.readable, file.tables.is_empty()) {
                (false, _) => "unreadable".to_owned(),
                (true, true) => "none".to_owned(),
                (true, false) => file.tables.join(","),
            };
            let named = file.named_percent.map_or("-".to_owned(), |it| format!("{it}%"));
            let lines = if file.lines { "yes" } else { "no" };
            writeln!(out, "{tables:20} {named:>5}  {lines:5}  {}", printable(&file.path))?;
        }
        Ok(())
    }
}
