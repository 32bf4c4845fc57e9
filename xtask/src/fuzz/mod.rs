//! Runs the targets in `fuzz/`.

mod seeds;

use std::fs::{self, File};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::shell::Run;
use crate::{paths, setup};

/// Time is measured by the wall clock, so this leaves room for a busy machine.
const LIMITS: [&str; 3] = ["-rss_limit_mb=1024", "-timeout=30", "-report_slow_units=2"];

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Target {
    Sframe,
    Flatten,
    Pclntab,
    PerfMap,
    Events,
    Symbols,
    Dwarf,
    GoNames,
    Demangle,
    Profile,
}

impl Target {
    fn name(self) -> String {
        self.to_possible_value().expect("no target is hidden").get_name().to_owned()
    }
}

pub fn run(targets: &[Target], minutes: u16) -> Result<()> {
    let environment = setup::ensure(&[setup::BUILD, setup::FUZZ])?;
    let (source, work) = (paths::workspace().join("fuzz"), paths::target()?.join("fuzz"));
    let cargo_fuzz = |task| {
        let mut cargo = environment.cargo();
        // The parsers are safe Rust, and without a sanitizer stable Rust will do.
        cargo.args(["fuzz", task, "--dev", "--sanitizer=none", "--target-dir"]).arg(&work);
        cargo
    };
    // What is fuzzed has the versions of what is shipped.
    fs::copy(paths::workspace().join("Cargo.lock"), source.join("Cargo.lock"))?;
    cargo_fuzz("build").run()?;

    let targets = if targets.is_empty() { Target::value_variants() } else { targets };
    for target in targets {
        seeds::write(*target, &source.join("corpus").join(target.name()))?;
    }
    let mut fuzzers = Vec::new();
    for name in targets.iter().map(|target| target.name()) {
        let path = work.join(format!("{name}.log"));
        eprintln!("xtask: fuzzing {name} for {minutes} min, with its log in {}", path.display());
        let log = File::create(&path)?;
        let mut cargo = cargo_fuzz("run");
        cargo.args([&name, "--", "-print_final_stats=1"]).args(LIMITS);
        cargo.arg(format!("-max_total_time={}", u32::from(minutes) * 60));
        let child = cargo.stdout(log.try_clone()?).stderr(log).spawn();
        fuzzers.push((name, path, child.context("cannot start cargo")?));
    }

    let mut failed = Vec::new();
    for (name, log, mut child) in fuzzers {
        let is_clean = child.wait()?.success();
        let text = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        match text.lines().rfind(|line| line.starts_with("Done ")).filter(|_| is_clean) {
            Some(summary) => eprintln!("xtask: {name}: no finding. {summary}"),
            None => failed.push(log.display().to_string()),
        }
    }
    ensure!(failed.is_empty(), "fuzzing failed: see the end of {}", failed.join(" and "));
    Ok(())
}
