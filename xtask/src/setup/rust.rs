//! The parts of the Rust toolchain that a default installation lacks.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Environment, cache, conda};
use crate::paths;
use crate::shell::{self, Run};

/// The last version that uses rustc's own LLVM. Later ones need the system to have one.
const BPF_LINKER_VERSION: &str = "0.10.4";
const CARGO_FUZZ_VERSION: &str = "0.13.2";
const LIBRARY_SOURCES: &str = "lib/rustlib/src/rust/library";

pub fn sysroot() -> Result<PathBuf> {
    Ok(shell::step("rustc").args(["--print", "sysroot"]).read()?.into())
}

pub fn subcommand(subcommand: &str, component: &str) -> Result<()> {
    if shell::step("cargo").args([subcommand, "--version"]).read().is_ok() {
        return Ok(());
    }
    add_component(component)
}

/// The sources of `core`, which is not shipped built for BPF.
pub fn sources(environment: &mut Environment) -> Result<()> {
    if sysroot()?.join(LIBRARY_SOURCES).join("core").exists() {
        return Ok(());
    }
    let banner = shell::step("rustc").arg("--version").read()?;
    let version = banner.split_whitespace().nth(1).context("rustc does not say its version")?;
    let name = format!("rust-src-{version}");
    if cache::find(&name)?.is_none() {
        match add_component("rust-src") {
            Ok(()) => return Ok(()),
            Err(error) => eprintln!("xtask: warning: {error:#}"),
        }
    }
    let prefix = conda::packages(&name, &[&format!("rust-src={version}")])
        .context("Rust's sources are missing (`rustup component add rust-src` installs them)")?;
    // Cargo has no other way to take the sources from outside the sysroot.
    environment.set("__CARGO_TESTS_ONLY_SRC_ROOT", prefix.join(LIBRARY_SOURCES));
    Ok(())
}

pub fn bpf_linker(environment: &mut Environment) -> Result<()> {
    let name = format!("bpf-linker-{BPF_LINKER_VERSION}");
    if !paths::has_program("bpf-linker") && cargo_bin_is_on_path() {
        return install_bpf_linker().install(&name);
    }
    let banner = shell::step("bpf-linker").arg("--version").read().unwrap_or_default();
    if banner.split_whitespace().nth(1) == Some(BPF_LINKER_VERSION) {
        return Ok(());
    }
    // Another version is the user's to keep, so ours goes into the cache.
    let root =
        cache::get(&name, |root| install_bpf_linker().arg("--root").arg(root).install(&name))?;
    let folders = [root.join("bin")].into_iter().chain(paths::list("PATH"));
    environment.set("PATH", env::join_paths(folders)?);
    Ok(())
}

fn install_bpf_linker() -> Command {
    let mut cargo = shell::step("cargo");
    cargo.args(["install", "bpf-linker", "--locked", "--version", BPF_LINKER_VERSION]);
    // The linker's time is spent in LLVM, so optimising its own code only slows the installation.
    cargo.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_PROFILE_RELEASE_DEBUG", "0");
    cargo
}

pub fn cargo_fuzz(_: &mut Environment) -> Result<()> {
    if shell::step("cargo").args(["fuzz", "--version"]).read().is_ok() {
        return Ok(());
    }
    // It only starts other programs, so it needs no optimising.
    shell::step("cargo")
        .args(["install", "cargo-fuzz", "--debug", "--locked", "--version", CARGO_FUZZ_VERSION])
        .install("cargo-fuzz")
}

fn cargo_bin_is_on_path() -> bool {
    let home = env::var_os("CARGO_HOME");
    home.is_some_and(|home| paths::list("PATH").contains(&Path::new(&home).join("bin")))
}

fn add_component(component: &str) -> Result<()> {
    shell::step("rustup").args(["component", "add", component]).install(component)
}
