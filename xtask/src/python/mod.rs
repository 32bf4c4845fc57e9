//! Makes the table of CPython's offsets, from each version's headers.

use std::fmt::Write as _;
use std::fs;

use anyhow::{Context, Result};

use crate::paths;
use crate::setup::{self, python};
use crate::shell::{self, Run};

const TABLE: &str = "sframe-user/src/runtimes/python/offsets.txt";
const HEAD: &str = "\
# Written by `cargo xtask python offsets`. They are the same on x86_64 and arm64.
# After an @ comes the place in _PyRuntime at which a build tells that offset itself.
";

pub fn write_offsets() -> Result<()> {
    setup::ensure(&[&[setup::Tool::Debian { program: "gcc", package: "gcc" }]])?;
    let columns = python::VERSIONS.iter().map(|it| offsets(it)).collect::<Result<Vec<_>>>()?;
    let mut fields: Vec<_> = columns
        .iter()
        .flat_map(|it| it.lines().filter_map(|line| line.split(' ').next()))
        .collect();
    fields.sort_unstable();
    fields.dedup();

    let mut table = HEAD.to_owned();
    for field in ["version"].into_iter().chain(fields) {
        write!(table, "{field:20}")?;
        for (version, column) in python::VERSIONS.iter().zip(&columns) {
            let cell = column.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(' '));
            write!(
                table,
                " {:>7}",
                if field == "version" { version } else { cell.unwrap_or("-") }
            )?;
        }
        table.push('\n');
    }
    eprintln!("xtask: writing {TABLE}");
    Ok(fs::write(paths::workspace().join(TABLE), table)?)
}

/// Lines of a field and its offset.
fn offsets(version: &str) -> Result<String> {
    let headers = python::prefix(version)?.join(format!("include/python{version}"));
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("offsets");
    let mut gcc = shell::step("gcc");
    gcc.arg("-I").arg(headers).arg(paths::workspace().join("xtask/src/python/offsets.c"));
    gcc.arg("-o").arg(&program).run()?;
    shell::step(program.to_str().context("the temporary folder's name is not text")?).read()
}
