//! Debian's packages for any architecture, unpacked and never installed.
//!
//! apt gets package lists of its own, so it needs no root and dpkg learns no new architecture.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cache;
use crate::arch::Arch;
use crate::paths;
use crate::shell::{self, Run};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub struct Archive {
    arch: Arch,
    state: PathBuf,
    /// A list that takes the place of the system's.
    sources: Option<PathBuf>,
    _lock: File,
}

impl Archive {
    pub fn open(arch: Arch) -> Result<Self> {
        Self::of_release(arch, None)
    }

    /// Another release than the system's comes from the same mirror.
    pub fn of_release(arch: Arch, codename: Option<&str>) -> Result<Self> {
        ensure!(paths::has_program("apt-get"), "guests are made of Debian 12's packages, with apt");
        let name = ["apt", arch.debian].into_iter().chain(codename).collect::<Vec<_>>().join("-");
        let state = paths::cache()?.join(name);
        let mut archive = Self { arch, _lock: cache::lock(&state)?, state, sources: None };
        fs::create_dir_all(archive.state.join("lists/partial"))?;
        if let Some(codename) = codename {
            let list = archive.sources.insert(archive.state.join("sources.list"));
            let source = format!("[signed-by={KEYRING}] {} {codename} main", mirror()?);
            fs::write(list, format!("deb {source}\ndeb-src {source}\n"))?;
        }
        // One unreachable source fails the update, though the others may have all that we need.
        if let Err(error) = archive.apt("apt-get").arg("update").read() {
            eprintln!("xtask: warning: {error:#}");
        }
        Ok(archive)
    }

    /// The packages that these depend on directly.
    pub fn dependencies(&self, packages: &[&str]) -> Result<Vec<String>> {
        let listing = self.apt("apt-cache").arg("depends").args(packages).read()?;
        let names = listing.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(names.map(str::to_owned).collect())
    }

    /// Unpacks these, and every library that they need.
    pub fn unpack_with_libraries(&self, packages: &[&str], folder: &Path) -> Result<()> {
        let (mut all, mut new) =
            (Vec::new(), Vec::from_iter(packages.iter().map(|it| it.to_string())));
        while !new.is_empty() {
            all.extend_from_slice(&new);
            new = self.dependencies(&Vec::from_iter(new.iter().map(String::as_str)))?;
            new.retain(|it| (it.starts_with("lib") || it.starts_with("zlib")) && !all.contains(it));
            new.sort_unstable();
            new.dedup();
        }
        self.unpack(&Vec::from_iter(all.iter().map(String::as_str)), folder)
    }

    pub fn unpack(&self, packages: &[&str], folder: &Path) -> Result<()> {
        eprintln!("xtask: downloading {} for {}", packages.join(" "), self.arch.debian);
        let downloads = folder.join(".downloads");
        fs::create_dir_all(&downloads)?;
        let mut download = self.apt("apt-get");
        download.arg("download").args(packages).current_dir(&downloads);
        download.read().context("guests need Debian 12 among apt's sources")?;
        for file in downloads.read_dir()? {
            shell::step("dpkg-deb").arg("--extract").arg(file?.path()).arg(folder).run()?;
        }
        Ok(fs::remove_dir_all(downloads)?)
    }

    /// Unpacks what a package's authors have released, without Debian's changes.
    pub fn unpack_source(&self, package: &str, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        self.apt("apt-get")
            .args(["source", "--download-only", package])
            .current_dir(folder)
            .read()?;
        let unpack = "tar --extract --strip-components=1 --file *.orig.tar.?z";
        shell::step("sh").args(["-c", unpack]).current_dir(folder).run()
    }

    fn apt(&self, program: &str) -> Command {
        let (arch, state) = (self.arch.debian, self.state.display());
        let mut apt = shell::step(program);
        apt.env("LC_ALL", "C").args([
            format!("-oAPT::Architecture={arch}"),
            format!("-oAPT::Architectures={arch}"),
            format!("-oDir::State::Lists={state}/lists"),
            format!("-oDir::Cache={state}"),
            "-oDir::State::status=/dev/null".to_owned(),
        ]);
        if let Some(list) = &self.sources {
            apt.arg(format!("-oDir::Etc::SourceList={}", list.display()));
            apt.arg("-oDir::Etc::SourceParts=/dev/null");
        }
        apt
    }
}

fn mirror() -> Result<String> {
    let mut mirrors = shell::step("apt-get");
    mirrors.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]);
    let mirrors = mirrors.arg("Release: bookworm").read()?;
    Ok(mirrors.lines().next().context("apt has no source of Debian 12")?.to_owned())
}
