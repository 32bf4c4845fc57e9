//! `sframe dump`: a file's SFrame tables, or its flattened rows.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context as _, Result};

use super::stdout::with_stdout;
use crate::tables::inspect::{Subject, dump_json, dump_rows, dump_text};

pub struct Options {
    pub file: PathBuf,
    pub json: bool,
    pub rows: bool,
    pub at: Option<String>,
    pub names: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    with_stdout(|out| dump(options, out))
        .with_context(|| format!("cannot dump {:?}", options.file))?;
    Ok(ExitCode::SUCCESS)
}

fn dump(options: &Options, out: &mut impl Write) -> Result<()> {
    let subject = Subject::open(&options.file)?;
    if options.rows || options.at.is_some() {
        dump_rows::write(&subject, options.at.as_deref(), options.json, out)?;
        return subject.ensure_unchanged();
    }
    let tables = subject.sframe_tables()?;
    if tables.is_empty() {
        log::warn!(
            "{:?} has no SFrame table: `sframe check` says how to get one, \
             and --rows shows what is used instead",
            options.file
        );
    }
    if options.json {
        dump_json::write(&subject, &tables, out)?;
    } else {
        dump_text::write(&subject, &tables, options.names, out)?;
    }
    subject.ensure_unchanged()
}
