//! How many stacks of real programs are whole, counted from exec.

use std::{
    fs,
    os::unix::fs::PermissionsExt as _,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};

use crate::{recording::Recording, source};

/// A name, and a function of `programs/run.sh`.
const PROGRAMS: &[(&str, &str)] = &[
    ("python3", "python"),
    ("python3, its own test suite", "python_tests"),
    ("python3, Flask in 4 forked workers", "python_server"),
    ("python3, 100 scripts of 50 ms", "python_scripts"),
    ("xz", "compress"),
    ("openssl sha256", "openssl_speed sha256"),
    ("openssl sha512", "openssl_speed sha512"),
    ("openssl rsa2048", "openssl_speed rsa2048"),
    ("cc1plus", "compile_cpp"),
    ("rustc", "compile_rust"),
    ("cargo build", "build_crate"),
    ("PostgreSQL under pgbench", "postgresql"),
    ("Go, stripped", "go_program"),
    ("Node, the TypeScript compiler", "compile_typescript"),
    ("Java, javac on its own source", "compile_java"),
    ("300 commands of 10 ms", "brief_commands"),
];

pub fn run(filter: &str) -> Result<()> {
    let script = source("run.sh");
    let script = script.to_string_lossy();
    println!("| Program | Samples | Complete | Finished in userspace | Stops |");
    println!("|---|---|---|---|---|");
    for (name, function) in PROGRAMS.iter().filter(|(name, _)| name.contains(filter)) {
        let folder = tempfile::tempdir()?;
        // PostgreSQL will not run as root.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
        let stage = |stage| {
            [&["sh", &*script, stage][..], &function.split(' ').collect::<Vec<_>>()].concat()
        };
        let prepared = Command::new("sh")
            .args(&stage("prepare")[1..])
            .current_dir(&folder)
            .stdout(Stdio::null())
            .status()?;
        ensure!(prepared.success(), "cannot prepare {name}");

        let stats = Recording::start(
            folder.path(),
            997,
            &[&["--"], &stage("run")[..]].concat(),
            Stdio::null(),
        )?
        .finish()?;
        let samples = stats["samples"].as_f64().unwrap_or_default();
        let share = |field: &str| 100.0 * stats[field].as_f64().unwrap_or_default() / samples;
        let stops = stats["stops"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(reason, count)| format!("`{reason}` {count}"));
        let stops = stops.collect::<Vec<_>>().join(", ");
        println!(
            "| {name} | {samples} | {:.2}% | {:.1}% | {stops} |",
            share("complete"),
            share("finished_in_userspace")
        );
    }
    Ok(())
}
