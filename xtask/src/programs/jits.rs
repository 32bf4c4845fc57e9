//! The programs that tests run in Java, Node, Ruby and PHP, and their libraries.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::arch::Arch;
use crate::paths;
use crate::shell::{self, Run};

/// Returns their folder.
pub fn build(arch: Arch) -> Result<PathBuf> {
    let sources = paths::workspace().join("sframe-user/tests/programs");
    let folder = paths::target()?.join("jit-programs").join(arch.name);
    fs::create_dir_all(&folder)?;
    let mut javac = shell::step("javac");
    javac
        .args(["--release", "8", "-encoding", "UTF-8", "-Xlint:all,-options", "-Werror", "-d"])
        .arg(&folder);
    javac
        .args(
            ["Graph", "Numbers", "Places", "Successors"]
                .map(|it| sources.join(format!("java/{it}.java"))),
        )
        .run()?;
    fs::copy(sources.join("java/Virtual.java"), folder.join("Virtual.java"))?;
    for runtime in ["node", "ruby", "php"] {
        for entry in fs::read_dir(sources.join(runtime))? {
            let entry = entry?;
            fs::copy(entry.path(), folder.join(entry.file_name()))?;
        }
    }

    let javac = fs::canonicalize(shell::step("sh").args(["-c", "command -v javac"]).read()?)?;
    let headers = javac.ancestors().nth(2).context("javac is in no JDK")?.join("include");
    for runtime in ["java", "node"] {
        let mut gcc = shell::step(arch.gnu_tool("gcc"));
        gcc.args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC"]);
        gcc.arg("-I").arg(&headers).arg("-I").arg(headers.join("linux"));
        gcc.arg(sources.join(runtime).join("places.c"));
        gcc.arg("-o").arg(folder.join(format!("{runtime}-places.so"))).run()?;
    }
    Ok(folder)
}
