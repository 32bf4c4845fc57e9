//! Building for either architecture, whichever this machine is.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Environment, apt, conda, glibc, sysroot};
use crate::arch::Arch;
use crate::paths;
use crate::shell::{self, Run};

pub struct Toolchain<'a> {
    environment: &'a Environment,
    arch: Arch,
    has_std: bool,
    /// The host's is in the environment.
    old_glibc: Option<(String, PathBuf)>,
}

impl<'a> Toolchain<'a> {
    /// Installs the linker, the C library and, if rustup can, Rust's standard library.
    pub fn ensure(environment: &'a Environment, arch: Arch) -> Result<Self> {
        if arch.is_host() {
            return Ok(Self { environment, arch, has_std: true, old_glibc: None });
        }
        let libc = format!("/usr/{}-linux-gnu/lib/libc.so", arch.name);
        if !paths::has_program(&arch.gnu_tool("g++")) || !Path::new(&libc).exists() {
            let compilers = format!("g++-{}-linux-gnu", arch.name.replace('_', "-"));
            apt::install(&[&compilers, &format!("libc6-dev-{}-cross", arch.debian)])?;
        }
        let target = arch.rust_target();
        let has_std = sysroot()?.join("lib/rustlib").join(&target).exists()
            || shell::step("rustup")
                .args(["target", "add", &target])
                .install(&target)
                .inspect_err(|error| eprintln!("xtask: warning: {error:#}; compiling it instead"))
                .is_ok();
        let old_glibc = conda::is_available().then(|| glibc::variable(arch)).transpose()?;
        Ok(Self { environment, arch, has_std, old_glibc })
    }

    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = self.environment.cargo();
        cargo.arg(subcommand).envs(self.old_glibc.clone());
        if !self.arch.is_host() {
            let target = self.arch.rust_target();
            let linker = format!("CARGO_TARGET_{}_LINKER", target.replace('-', "_").to_uppercase());
            cargo.args(["--target", &target]).env(linker, self.arch.gnu_tool("gcc"));
        }
        if !self.has_std {
            cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
        }
        cargo
    }

    /// Where cargo leaves sframe. `profile` is `debug` or `release`.
    pub fn sframe(&self, profile: &str) -> Result<PathBuf> {
        let mut folder = paths::target()?;
        folder.extend((!self.arch.is_host()).then(|| self.arch.rust_target()));
        Ok(folder.join(profile).join("sframe"))
    }
}
