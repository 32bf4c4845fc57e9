//! The benchmarks' way in. It is compiled for them alone.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use sframe_common::page::PageKey;

use crate::{sampler::kernel, tables::inspect::Inspected};

/// Makes every page of a file. Gives the number of rows, and the time that they took.
pub fn flatten(file: &Path) -> anyhow::Result<(usize, Duration)> {
    let file = Inspected::open(file)?;
    let (started, mut count) = (Instant::now(), 0);
    for page in file.code_pages() {
        let (key, page) = (PageKey { table: 1, page }, file.tables.page(page));
        std::hint::black_box(kernel::encode(key, &page, true));
        file.binary().file().release_pages();
        count += page.rows.len();
    }
    Ok((count, started.elapsed()))
}
