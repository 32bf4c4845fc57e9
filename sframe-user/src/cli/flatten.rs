//! `sframe flatten`, for benchmarks: what all of a file's pages cost.

use std::{io::Write as _, path::Path, process::ExitCode, time::Instant};

use anyhow::{Context as _, Result};
use sframe_common::page::PageKey;

use super::stdout::with_stdout;
use crate::{sampler::kernel, tables::inspect::Inspected};

/// Prints the number of rows, their bytes in the kernel's layout, and the seconds that they took.
pub fn run(file: &Path) -> Result<ExitCode> {
    let inspected = Inspected::open(file).with_context(|| format!("cannot flatten {file:?}"))?;
    let started = Instant::now();
    let (mut rows, mut bytes) = (0, 0);
    for number in inspected.code_pages() {
        let page = inspected.tables.page(number);
        rows += page.rows.len();
        bytes += size_of_val(&kernel::encode(PageKey { table: 1, page: number }, &page.rows)[..]);
        inspected.binary().file().release_pages();
    }
    let seconds = started.elapsed().as_secs_f64();
    with_stdout(|out| Ok(writeln!(out, "{rows} {bytes} {seconds:.6}")?))?;
    Ok(ExitCode::SUCCESS)
}
