//! Builds the test programs ahead of the tests, which may run where there is no compiler.

pub mod jits;
mod list;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::arch::Arch;
use crate::paths;
use crate::setup::{self, conda};
use crate::shell::{self, Run};

/// No frame pointers, and every call in the source leaves a frame.
const GCC_FLAGS: &[&str] =
    &["-O2", "-Wall", "-D_GNU_SOURCE", "-fomit-frame-pointer", "-fno-optimize-sibling-calls"];
const RUSTC_FLAGS: &[&str] = &["--edition=2024", "-Copt-level=2"];
const SHARED_HEADER: &str = "spin.h";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    All,
    /// All but those for the host alone.
    Guest,
}

struct Program {
    name: &'static str,
    source: &'static str,
    flags: &'static [&'static str],
    sframe_only: bool,
    binutils: Option<&'static str>,
    arch: Option<Arch>,
    host_only: bool,
}

/// Brings the programs for `arch` up to date, and returns their folder.
pub fn build(arch: Arch, selection: Selection) -> Result<PathBuf> {
    let folder = paths::target()?.join("programs").join(arch.name);
    let _lock = setup::lock(&folder)?;
    for program in list::PROGRAMS {
        if program.is_wanted(arch, selection) {
            let built = program.build(arch, &folder);
            built.with_context(|| format!("cannot build the test program {}", program.name))?;
        }
    }
    Ok(folder)
}

impl Program {
    /// A program whose language goes by the source's extension. It has `.eh_frame`.
    /// C or C++ with a name that ends in `.so` becomes a shared library.
    const fn new(name: &'static str, source: &'static str) -> Self {
        Self {
            name,
            source,
            flags: &[],
            sframe_only: false,
            binutils: None,
            arch: None,
            host_only: false,
        }
    }

    /// More flags for compiling and for linking. They override the common ones.
    const fn flags(self, flags: &'static [&'static str]) -> Self {
        Self { flags, ..self }
    }

    /// The program's own functions have SFrame and no `.eh_frame`.
    const fn sframe_only(self) -> Self {
        Self { sframe_only: true, ..self }
    }

    /// Assembled and linked by this version of binutils, which decides the version of SFrame.
    const fn binutils(self, version: &'static str) -> Self {
        Self { binutils: Some(version), ..self }
    }

    /// Built for this architecture alone.
    const fn only(self, arch: Arch) -> Self {
        Self { arch: Some(arch), ..self }
    }

    /// Not built for guests, which have no libraries but C's.
    const fn host_only(self) -> Self {
        Self { host_only: true, ..self }
    }

    fn is_wanted(&self, arch: Arch, selection: Selection) -> bool {
        let selected = match selection {
            Selection::All => true,
            Selection::Guest => !self.host_only,
        };
        let can_be_built = self.binutils.is_none() || conda::is_available();
        selected && can_be_built && self.arch.is_none_or(|only| only == arch)
    }

    fn build(&self, arch: Arch, folder: &Path) -> Result<()> {
        let sources = paths::workspace().join("sframe-user/tests/programs");
        let source = sources.join(self.source);
        let work = folder.join(".work").join(self.name);
        let (linked, last_built) = (work.join("linked"), work.join("stamp"));
        let steps = self.steps(arch, &source, &linked)?;

        let mut hasher = DefaultHasher::new();
        (fs::read(&source)?, fs::read(sources.join(SHARED_HEADER))?).hash(&mut hasher);
        steps.iter().for_each(|step| step.line().hash(&mut hasher));
        let fingerprint = hasher.finish().to_string();
        let output = folder.join(self.name);
        if output.exists() && fs::read_to_string(&last_built).is_ok_and(|old| old == fingerprint) {
            return Ok(());
        }

        eprintln!("xtask: building the test program {} for {}", self.name, arch.name);
        fs::create_dir_all(&work)?;
        fs::write(&last_built, "")?;
        steps.into_iter().try_for_each(|mut step| step.run())?;
        // Tests that are running keep the old file.
        fs::rename(linked, output)?;
        Ok(fs::write(last_built, fingerprint)?)
    }

    fn steps(&self, arch: Arch, source: &Path, output: &Path) -> Result<Vec<Command>> {
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => self.gnu_steps("gcc", arch, source, output),
            Some("cc") => self.gnu_steps("g++", arch, source, output),
            Some("rs") => {
                let mut rustc = shell::step("rustc");
                rustc.args(RUSTC_FLAGS).args(["--target", &arch.rust_target()]);
                rustc.arg(format!("-Clinker={}", arch.gnu_tool("gcc")));
                rustc.args(self.flags).arg(source).arg("-o").arg(output);
                Ok(vec![rustc])
            }
            Some("go") => {
                let mut go = shell::step("go");
                go.env("GOARCH", if arch.name == "x86_64" { "amd64" } else { "arm64" });
                go.env("CGO_ENABLED", "1").env("CC", arch.gnu_tool("gcc"));
                go.arg("build").args(self.flags).arg("-o").arg(output).arg(source);
                Ok(vec![go])
            }
            _ => bail!("no compiler is known for {}", self.source),
        }
    }

    fn gnu_steps(
        &self,
        compiler: &str,
        arch: Arch,
        source: &Path,
        output: &Path,
    ) -> Result<Vec<Command>> {
        let binutils = self.binutils.map(|version| conda::binutils(version, arch)).transpose()?;
        let driver = || {
            let mut driver = shell::step(arch.gnu_tool(compiler));
            if let Some(folder) = &binutils {
                driver.arg("-B").arg(folder);
            }
            if self.name.ends_with(".so") {
                driver.args(["-shared", "-fPIC"]);
            }
            driver.args(GCC_FLAGS).args(self.flags);
            driver
        };
        let object = output.with_extension("o");
        let (mut compile, mut link) = (driver(), driver());
        compile.arg("-c").arg(source).arg("-o").arg(&object);
        link.arg(&object).arg("-o").arg(output);
        if !self.sframe_only {
            return Ok(vec![compile, link]);
        }

        // The assembler makes both tables from the same directives, so one is removed afterwards.
        compile.arg("-Wa,--gsframe");
        let mut strip = shell::step(match &binutils {
            Some(folder) => folder.join("objcopy"),
            None => arch.gnu_tool("objcopy").into(),
        });
        strip.arg("--remove-section=.eh_frame").arg(&object);
        Ok(vec![compile, strip, link])
    }
}
