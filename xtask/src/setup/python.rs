//! Builds of CPython.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

use super::{Archive, Environment, cache, conda};
use crate::arch::Arch;

/// Those that sframe reads. A `t` marks a free-threaded build.
pub const VERSIONS: &[&str] =
    &["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];
/// Besides Debian's, `cargo xtask test` has the oldest, the newest and a free-threaded one.
const USUAL: &[&str] = &["3.8", "3.14t", "3.15"];
/// One that sframe must refuse to guess.
const TOO_OLD: &str = "3.7";

/// The folder with `bin/python` and `include`.
pub fn prefix(version: &str) -> Result<PathBuf> {
    let spec = match version.strip_suffix('t') {
        Some(number) => format!("python={number}.*=*_cp{}t", number.replace('.', "")),
        None => format!("python={version}"),
    };
    conda::packages(&format!("python-{version}"), &[&spec, "libzlib", "libffi"])
}

fn provide(environment: &mut Environment, versions: &[&str]) -> Result<()> {
    let program = |version: &&str| Ok(prefix(version)?.join("bin/python"));
    let programs = versions.iter().map(program).collect::<Result<Vec<_>>>()?;
    environment.set("SFRAME_TEST_PYTHONS", env::join_paths(programs)?);
    environment.set("SFRAME_TEST_OLD_PYTHON", program(&TOO_OLD)?);
    Ok(())
}

pub fn usual(environment: &mut Environment) -> Result<()> {
    provide(environment, USUAL)
}

pub fn every(environment: &mut Environment) -> Result<()> {
    provide(environment, VERSIONS)
}

pub fn py_spy(environment: &mut Environment) -> Result<()> {
    let prefix = conda::packages("py-spy", &["py-spy", "libunwind", "libgcc"])?;
    environment.set("SFRAME_BENCH_PY_SPY", prefix.join("bin/py-spy"));
    Ok(())
}

/// A root with Debian's smallest Python, and the libraries that it needs beyond a guest's.
pub fn for_guest(arch: Arch) -> Result<PathBuf> {
    const PACKAGES: &[&str] =
        &["python3.11-minimal", "libpython3.11-minimal", "libexpat1", "zlib1g"];
    cache::get(&format!("python-debian-{}", arch.name), |folder| {
        Archive::open(arch)?.unpack(PACKAGES, folder)?;
        // A link to a place outside.
        fs::remove_file(folder.join("usr/lib/python3.11/sitecustomize.py"))?;
        fs::remove_dir_all(folder.join("usr/share")).context("cannot remove the documents")
    })
}
