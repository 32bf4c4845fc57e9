//! What Python's frames cost, and how they compare with py-spy's.

use std::{
    env, fs,
    io::Read as _,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context as _, Result};

use crate::{
    meter,
    recording::Recording,
    report::{self, Series, Targets},
    scripts, shares, source,
};

const DEBIAN: &str = "/usr/bin/python3";

pub fn run(rounds: u32) -> Result<()> {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let (folder, mut targets) = (tempfile::tempdir()?, Targets::default());
    cost(folder.path(), rounds, &mut targets)?;
    memory(folder.path(), &mut targets)?;
    beside_py_spy(folder.path(), &mut targets)?;
    targets.print();
    Ok(())
}

fn cost(folder: &Path, rounds: u32, targets: &mut Targets) -> Result<()> {
    let others = env::var_os("SFRAME_TEST_PYTHONS").unwrap_or_default();
    let pythons = env::split_paths(&others).chain([PathBuf::from(DEBIAN)]);
    let columns = ["Workload", "`native`", "`mixed`", "Ratio"];
    report::start_table("Nanoseconds a sample in the kernel", &columns);
    for python in pythons.filter(|it| it.is_file()) {
        let version = crate::process::output(Command::new(&python).arg("-V"))?;
        for workload in ["calls", "mail", "unparse"] {
            let script = source("scripts.py");
            let words = [&*python.to_string_lossy(), &script.to_string_lossy(), workload];
            let [native, mixed, ratio] = scripts::costs(folder, rounds, &words)?;
            let name = format!("{}, {workload}", version.trim());
            println!("| {name} | {native:.0} | {mixed:.0} | {ratio} |");
            targets.at_most(&format!("`mixed` ÷ `native`: {name}"), 2.0, &ratio);
        }
    }
    Ok(())
}

/// The agent's, whose memory does not grow with the stacks of a whole run.
fn memory(folder: &Path, targets: &mut Targets) -> Result<()> {
    let server = source("scripts.py").to_string_lossy().into_owned();
    let mebibytes = |frames| {
        let options =
            ["agent", "--store", frames, "--interval", "2s", "-F", "99", "--frames", frames];
        let words = [&options[..], &["--", DEBIAN, &server, "serve", "100", "--wait"]].concat();
        let mut agent = Recording::start_as(folder, &words, Stdio::piped())?;
        agent.sframe.0.stdout.take().context("no stdout")?.read_exact(&mut [0])?;
        let maps = meter::map_bytes(agent.pid())? as f64 / meter::MEBIBYTE;
        let total = meter::anonymous_mebibytes(agent.pid())? + maps;
        agent.sframe.0.stdin = None;
        agent.sframe.0.wait()?;
        anyhow::Ok(total)
    };
    let mut added = Series::default();
    added.push(mebibytes("mixed")? - mebibytes("native")?);
    targets.at_most("Added MiB of heap and maps, for 100 forked workers", 8.0, &added);
    Ok(())
}

/// Both profile one run of pycodestyle.
fn beside_py_spy(folder: &Path, targets: &mut Targets) -> Result<()> {
    let py_spy = env::var("SFRAME_BENCH_PY_SPY").context("run `cargo xtask bench python`")?;
    let theirs = "record --rate 211 --format raw --nolineno --output theirs.folded --";
    let program = "-m pycodestyle -qq /usr/lib/python3.11/asyncio /usr/lib/python3.11/email \
                   /usr/lib/python3.11/xml /usr/lib/python3.11/encodings /usr/lib/python3.11/unittest";
    let words = ["--", &py_spy].into_iter().chain(theirs.split(' '));
    let words: Vec<_> = words.chain([DEBIAN]).chain(program.split(' ')).collect();
    // py-spy fails as often as not, when it finds that the program has ended.
    Recording::start(folder, 997, &words, Stdio::null())?.sframe.0.wait()?;

    let read = |name| fs::read_to_string(folder.join(name));
    let theirs = shares::of_folded(&read("theirs.folded")?, bare);
    let ours = shares::of_folded(&read("cpu.folded")?, |frame| bare(frame.strip_suffix("_[py]")?));
    shares::compare("Python", "py-spy", &theirs, &ours, targets);
    Ok(())
}

/// A function without its class, and its file without its folder.
fn bare(title: &str) -> Option<String> {
    let (function, file) = title.split_once(" (")?;
    Some(format!("{} ({}", function.rsplit('.').next()?, file.rsplit('/').next()?))
}
