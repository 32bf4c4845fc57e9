//! Small files of settings and secrets.

use std::{fs, path::Path};

use anyhow::{Context as _, Result, ensure};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let metadata = fs::metadata(path)?;
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(metadata.len() <= MAX_FILE_BYTES, "it is over {} MiB", MAX_FILE_BYTES >> 20);
        Ok(fs::read_to_string(path)?)
    };
    let text = read().with_context(|| format!("cannot read {path:?}"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
