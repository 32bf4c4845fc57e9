//! `sframe dump`: a file's SFrame tables, or its flattened rows.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context as _, Result};
use clap::Args;

use super::stdout::with_stdout;
use crate::tables::inspect::{Inspected, dump_json, dump_rows, dump_text};

/// Print a file's SFrame tables as readelf does, for every version and every table
#[derive(Args)]
#[command(after_help = "Examples:
  sframe dump ./a.out
  sframe dump --rows /usr/lib/x86_64-linux-gnu/libc.so.6 | head
  sframe dump --at main+0x10 ./a.out")]
pub struct Arguments {
    /// An ELF program, library or object
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the rows that the kernel would get, from all of the file's tables
    #[arg(long)]
    rows: bool,
    /// Print only the rule at this place: 0x1040, main or main+16
    #[arg(long, value_name = "ADDRESS|SYMBOL")]
    at: Option<String>,
    /// Leave out the lines with function names, which readelf does not have
    #[arg(long)]
    no_names: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    with_stdout(|out| dump(arguments, out))
        .with_context(|| format!("cannot dump {:?}", arguments.file))?;
    Ok(ExitCode::SUCCESS)
}

fn dump(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let inspected = Inspected::open(&arguments.file)?;
    if arguments.rows || arguments.at.is_some() {
        dump_rows::write(&inspected, arguments.at.as_deref(), arguments.json, out)?;
        return inspected.ensure_unchanged();
    }
    let tables = inspected.sframe_tables()?;
    if tables.is_empty() {
        log::warn!(
            "{:?} has no SFrame table: `sframe check` says how to get one, \
             and --rows shows what is used instead",
            arguments.file
        );
    }
    if arguments.json {
        dump_json::write(&inspected, &tables, out)?;
    } else {
        dump_text::write(&inspected, &tables, !arguments.no_names, out)?;
    }
    inspected.ensure_unchanged()
}
