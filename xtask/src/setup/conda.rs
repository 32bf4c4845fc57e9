//! conda-forge, for what neither Debian nor rustup supplies.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::cache;
use crate::arch::Arch;
use crate::paths;
use crate::shell::{self, Run};

pub const GET_MICROMAMBA: &str = r#""$SHELL" <(curl -L https://micro.mamba.pm/install.sh)"#;

pub fn is_available() -> bool {
    paths::has_program("micromamba")
}

/// The folder that holds `as`, `ld` and `objcopy` of one version of binutils.
pub fn binutils(version: &str, arch: Arch) -> Result<PathBuf> {
    let platform = arch.conda_platform;
    let assembler = format!("binutils_impl_{platform}={version}");
    let linker = format!("ld_impl_{platform}={version}");
    let name = format!("binutils-{version}-{}", arch.name);
    let prefix = packages(&name, &[&assembler, &linker, "zstd", "libzlib"])?;
    Ok(prefix.join(format!("{}-conda-linux-gnu/bin", arch.name)))
}

/// Installs exactly these packages under `name` in the cache. Their declared dependencies would
/// bring whole sysroots and compilers.
pub(super) fn packages(name: &str, specs: &[&str]) -> Result<PathBuf> {
    install(name, &[&["--no-deps"], specs].concat())
}

/// For a program that needs many libraries, each in its own version.
pub(super) fn with_dependencies(name: &str, spec: &str) -> Result<PathBuf> {
    install(name, &[spec])
}

fn install(name: &str, specs: &[&str]) -> Result<PathBuf> {
    cache::get(name, |prefix| {
        ensure!(
            is_available(),
            "{name} comes from conda-forge, and micromamba is not on PATH. \
             Install it, then try again: {GET_MICROMAMBA}"
        );
        shell::step("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(prefix)
            .args(specs)
            .install(name)
    })
}
