//! The oldest C library on which our binaries start. They are linked against it.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::{Environment, conda};
use crate::arch::Arch;

/// That of RHEL 8 and Debian 10.
pub const MINOR: u32 = 28;
/// The system's unwinder needs the system's C library.
const UNWINDER_VERSION: &str = "13.4.0";

/// The variable by which the build script finds it, and its root.
pub fn variable(arch: Arch) -> Result<(String, PathBuf)> {
    let (platform, triple) = (arch.conda_platform, format!("{}-conda-linux-gnu", arch.name));
    let specs = [
        format!("sysroot_{platform}=2.{MINOR}"),
        format!("libgcc-devel_{platform}={UNWINDER_VERSION}"),
    ];
    let name = format!("glibc-2.{MINOR}-{}", arch.name);
    let prefix = conda::packages(&name, &[&specs[0], &specs[1]])?;
    let root = prefix.join(&triple).join("sysroot");
    let unwinder = root.join("unwinder");
    if !unwinder.exists() {
        fs::create_dir_all(root.join("new"))?;
        let archive = prefix.join(format!("lib/gcc/{triple}/{UNWINDER_VERSION}/libgcc_eh.a"));
        fs::copy(archive, root.join("new/libgcc_eh.a"))?;
        // An empty linker script, which is found before the system's shared unwinder.
        fs::write(root.join("new/libgcc_s.so"), "/* empty */\n")?;
        fs::rename(root.join("new"), unwinder)?;
    }
    Ok((format!("SFRAME_SYSROOT_{}", arch.name), root))
}

pub fn for_host(environment: &mut Environment) -> Result<()> {
    let (name, root) = variable(Arch::host()?)?;
    environment.set("SFRAME_TEST_OLD_GLIBC", &root);
    environment.set(name, root);
    Ok(())
}
