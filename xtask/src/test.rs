//! `cargo xtask test`, in its two tiers, and the oracle.

use std::io::Seek as _;
use std::num::NonZero;
use std::process::Command;
use std::{env, io, thread};

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::dist::Packages;
use crate::programs::{self, Selection};
use crate::setup::{self, Environment, Tool, conda};
use crate::shell::Run;
use crate::suites::{self, Matrix};
use crate::vm::{self, Job};
use crate::{installs, tasks};

/// Most tests wait for half of their time.
const TESTS_A_CORE: usize = 2;

pub fn run(all: bool, filter: Option<&str>) -> Result<()> {
    let skipped = suites::skipped();
    ensure!(
        skipped.is_empty() || env::var_os("CI").is_none(),
        "in CI no test may be skipped, and micromamba is not on PATH. To get it: {}",
        conda::GET_MICROMAMBA
    );
    let mut environment = environment(if all { setup::SERVERS } else { &[] })?;
    // In one go, which keeps more cores busy than a build for each use.
    environment.cargo().args(["test", "--workspace", "--no-run"]).run()?;
    // These take minutes, and only one module needs them.
    if all && filter.is_none_or(|it| "host::packages::".contains(it) || it.contains("packages")) {
        environment.set("SFRAME_TEST_INSTALLS", installs::make(&environment)?);
    }
    if all {
        let Packages { tarball, deb } = tasks::test_packages(&environment, Arch::host()?)?;
        environment.set("SFRAME_TEST_TARBALL", tarball);
        environment.set("SFRAME_TEST_DEB", deb);
    }
    let slow = if all { &[] } else { suites::ONLY_WITH_ALL };
    let left_out = [suites::GUEST_ONLY, suites::ONLY_WITH_JITS, slow].concat();
    let cargo = |targets: &[&str]| {
        let mut cargo = tasks::cargo_running_as_root(&environment, "test")?;
        cargo.args(["--workspace", "--no-fail-fast"]).args(targets).arg("--").args(filter);
        cargo.args(suites::skipping(&left_out));
        anyhow::Ok(cargo)
    };
    let threads = TESTS_A_CORE * thread::available_parallelism().map_or(1, NonZero::get);
    let mut system = cargo(&["--test", "*"])?;
    system.arg(format!("--test-threads={threads}")).args(suites::skipping(&skipped));
    run_beside(
        system,
        [cargo(&["--exclude=sframe-ebpf", "--lib", "--bins"])?, cargo(&["--doc"])?],
    )?;
    if all {
        vm::run(None, None, &Job::Tests(filter, Matrix::Thin))?;
    } else {
        eprintln!("xtask: real servers, packages and guests are left to `cargo xtask test --all`");
    }
    if !skipped.is_empty() {
        let listed = cargo(&[])?.arg("--list").read()?;
        let is_skipped = |line: &&str| skipped.iter().any(|name| line.contains(name));
        eprintln!(
            "xtask: SKIPPED {} tests on the host, for want of micromamba. To get it: {}",
            listed.lines().filter(is_skipped).count(),
            conda::GET_MICROMAMBA
        );
    }
    Ok(())
}

/// Runs `others` in turn while `main` runs, and shows their output afterwards.
fn run_beside(mut main: Command, others: [Command; 2]) -> Result<()> {
    let mut log = tempfile::tempfile()?;
    let run =
        |mut command: Command| command.stdout(log.try_clone()?).stderr(log.try_clone()?).run();
    let (outcome, other_outcomes) = thread::scope(|scope| {
        let others = scope.spawn(|| others.map(run));
        (main.run(), others.join().expect("running a command does not panic"))
    });
    log.rewind()?;
    io::copy(&mut log, &mut io::stdout())?;
    other_outcomes.into_iter().fold(outcome, Result::and)
}

pub fn every_python(filter: Option<&str>) -> Result<()> {
    let mut environment = environment(&[Tool::Special(setup::python::every)])?;
    environment.set("SFRAME_TEST_PYTHON_SECONDS", "10");
    let mut cargo = tasks::cargo_running_as_root(&environment, "test")?;
    cargo.args(["--workspace", "--test=system", "--", filter.unwrap_or("python::")]);
    cargo.args(suites::skipping(suites::GUEST_ONLY)).run()
}

pub fn every_jit(filter: Option<&str>) -> Result<()> {
    let mut environment =
        environment(&[Tool::Special(setup::jits::every), Tool::Special(setup::scripts::every)])?;
    environment.set("SFRAME_TEST_JIT_SECONDS", "3.5");
    environment.set("SFRAME_TEST_SCRIPT_SECONDS", "11");
    let mut cargo = tasks::cargo_running_as_root(&environment, "test")?;
    cargo.args(["--workspace", "--test=system", "--", "--nocapture"]);
    cargo.args(filter.map_or(suites::JITS.to_vec(), |it| it.split(',').collect())).run()
}

pub fn oracle(steps: u64) -> Result<()> {
    let mut cargo = environment(&[])?.cargo();
    cargo.env("SFRAME_ORACLE_STEPS", steps.to_string()).stdout(io::stdout());
    cargo.args(["test", "--package", "sframe-user", "--lib", "--"]);
    cargo.args(["stacks::oracle::", "--nocapture"]).run()
}

/// Installs the tools and builds the programs that the tests run.
fn environment(more: &[Tool]) -> Result<Environment> {
    let mut environment = setup::ensure(&[setup::BUILD, setup::TESTS, setup::HOST_TESTS, more])?;
    environment.set("SFRAME_TEST_PROGRAMS", programs::build(Arch::host()?, Selection::All)?);
    environment.set("SFRAME_TEST_JIT_PROGRAMS", programs::jits::build(Arch::host()?)?);
    Ok(environment)
}
