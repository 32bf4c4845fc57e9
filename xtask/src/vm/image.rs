//! What a guest boots: one of Debian 12's kernels, and a root made of busybox and libc.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use crate::arch::Arch;
use crate::setup::{Archive, cache};
use crate::shell::{self, Run};

const ROOT_PACKAGES: &[&str] = &["busybox-static", "libc6", "libgcc-s1"];
/// And the libraries that it needs.
const SYSTEMD_PACKAGES: &str = "systemd libsystemd-shared libsystemd0 libacl1 libapparmor1 libaudit1 libblkid1 \
    libcap-ng0 libcap2 libcrypt1 libgcrypt20 libgpg-error0 libip4tc2 libkmod2 liblz4-1 liblzma5 libmount1 \
    libpam0g libpcre2-8-0 libseccomp2 libselinux1 libssl3 libzstd1";
const MODULES: &[&str] = &["virtio_pci", "9pnet_virtio", "9p", "overlay", "fuse"];

#[derive(Clone, Copy)]
pub struct Series {
    pub name: &'static str,
    /// Less its architecture, the package that depends on the newest build.
    metapackage: &'static str,
}

impl Series {
    pub const ALL: [Self; 2] = [
        Self { name: "6.1", metapackage: "linux-image" },
        Self { name: "6.12", metapackage: "linux-image-6.12" },
    ];
}

impl FromStr for Series {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = Self::ALL.into_iter().find(|series| series.name == text);
        named.with_context(|| {
            format!("the kernels are {}", Self::ALL.map(|series| series.name).join(", "))
        })
    }
}

pub struct Image {
    pub kernel: PathBuf,
    archives: Vec<PathBuf>,
}

impl Image {
    pub fn fetch(arch: Arch, series: Series) -> Result<Self> {
        // Both are named by their contents, so that a change to a list takes effect.
        let linux = format!("linux-{}-{}-{}", series.name, arch.name, MODULES.join("+"));
        let linux = cache::get(&linux, |folder| fetch_kernel(arch, series, folder))?;
        let root = format!("root-{}-{}", arch.name, ROOT_PACKAGES.join("+"));
        let root = cache::get(&root, |folder| fetch_root(arch, folder))?;
        let archives = vec![root.join("root.cpio"), linux.join("modules.cpio")];
        Ok(Self { kernel: linux.join("vmlinuz"), archives })
    }

    /// Makes systemd the first process.
    pub fn with_systemd(mut self, arch: Arch) -> Result<Self> {
        let folder = cache::get(&format!("systemd-{}", arch.name), |folder| {
            let root = folder.join("root");
            Archive::open(arch)?
                .unpack(&Vec::from_iter(SYSTEMD_PACKAGES.split_whitespace()), &root)?;
            fs::remove_dir_all(root.join("usr/share"))?;
            pack(&root, Links::Keep, File::create(folder.join("root.cpio"))?)
        })?;
        self.archives.push(folder.join("root.cpio"));
        Ok(self)
    }

    /// Writes an initramfs in which these files and folders have the paths that they have here.
    pub fn write_initramfs(&self, files: &[PathBuf], job: &str, path: &Path) -> Result<()> {
        let stage = path.with_extension("stage");
        for file in files {
            let link = stage.join(file.strip_prefix("/")?);
            fs::create_dir_all(link.parent().context("a file has no folder")?)?;
            symlink(file, link)?;
        }
        for (name, script) in [("init", include_str!("init.sh")), ("job", job)] {
            fs::write(stage.join(name), script)?;
            fs::set_permissions(stage.join(name), fs::Permissions::from_mode(0o755))?;
        }
        // The kernel unpacks one archive after another.
        let mut initramfs = File::create(path)?;
        for archive in &self.archives {
            io::copy(&mut File::open(archive)?, &mut initramfs)?;
        }
        pack(&stage, Links::Follow, initramfs)
    }
}

fn fetch_root(arch: Arch, folder: &Path) -> Result<()> {
    let root = folder.join("root");
    Archive::open(arch)?.unpack(ROOT_PACKAGES, &root)?;
    // Only character sets and documents, and they would slow every boot.
    fs::remove_dir_all(root.join("usr"))?;
    pack(&root, Links::Keep, File::create(folder.join("root.cpio"))?)
}

fn fetch_kernel(arch: Arch, series: Series, folder: &Path) -> Result<()> {
    let unpacked = folder.join("package");
    let archive = Archive::open(arch)?;
    // The generic flavour, because the smaller one for clouds has no 9p.
    let packages = archive.dependencies(&[&format!("{}-{}", series.metapackage, arch.debian)])?;
    let package = packages
        .iter()
        .find(|name| name.starts_with(&format!("linux-image-{}.", series.name)))
        .with_context(|| format!("apt offers no Linux {}: Debian 12 has it", series.name))?;
    archive.unpack(&[package], &unpacked)?;

    let release = package.trim_start_matches("linux-image-");
    for file in ["vmlinuz", "config"] {
        fs::rename(unpacked.join(format!("boot/{file}-{release}")), folder.join(file))?;
    }
    let stage = folder.join("stage");
    let prefixes = [unpacked.clone(), unpacked.join("usr")];
    let prefix = prefixes.iter().find(|prefix| prefix.join("lib/modules").exists());
    collect_modules(prefix.context("the kernel has no modules")?, release, &stage.join("modules"))?;
    fs::remove_dir_all(unpacked)?;
    pack(&stage, Links::Keep, File::create(folder.join("modules.cpio"))?)
}

/// Copies our modules and those that they need, under names that sort in the order of loading.
fn collect_modules(prefix: &Path, release: &str, folder: &Path) -> Result<()> {
    shell::step("/sbin/depmod").arg("--basedir").arg(prefix).arg(release).run()?;
    let plan = shell::step("/sbin/modprobe")
        .args(["--show-depends", "--config=/dev/null", "--set-version", release, "--dirname"])
        .arg(prefix)
        .arg("--all")
        .args(MODULES)
        .read()?;
    fs::create_dir_all(folder)?;
    let modules = plan.lines().filter_map(|line| line.trim().strip_prefix("insmod "));
    // One that several others need is listed each time, and is gone after the first.
    for (index, module) in modules.map(Path::new).filter(|path| path.exists()).enumerate() {
        let copy = File::create(folder.join(format!("{index:02}.ko")))?;
        shell::step("xzcat").arg("--force").arg(module).stdout(copy).run()?;
        fs::remove_file(module)?;
    }
    Ok(())
}

enum Links {
    Keep,
    Follow,
}

/// Appends a folder, less what builds have left, to `output` as a cpio archive, and removes it.
fn pack(folder: &Path, links: Links, output: File) -> Result<()> {
    let (mut find, mut cpio) = (shell::step("find"), shell::step("cpio"));
    if let Links::Follow = links {
        find.arg("-L");
        cpio.arg("--dereference");
    }
    find.args([".", "-name", ".work", "-prune", "-o", "-print0"]).current_dir(folder);
    cpio.args(["--create", "--format=newc", "--null", "--owner=0:0", "--quiet"]);
    let names = find.read()?;
    let mut cpio = cpio.current_dir(folder).stdin(Stdio::piped()).stdout(output).spawn()?;
    cpio.stdin.take().context("cpio has no input")?.write_all(names.as_bytes())?;
    ensure!(cpio.wait()?.success(), "cpio cannot pack {}", folder.display());
    Ok(fs::remove_dir_all(folder)?)
}
