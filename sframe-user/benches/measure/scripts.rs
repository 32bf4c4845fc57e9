//! What Ruby's and PHP's frames cost in real programs, and how many stacks are whole.

use std::{env, path::Path, process::Command, time::Duration};

use anyhow::{Context as _, Result};

use crate::{
    process::Copies,
    recording::{self, number},
    report::{self, Series, Targets},
    source,
    walkers::{self, Pace},
};

const PACE: Pace = Pace { rate: 997, window: Duration::from_secs(1) };
const ENDLESS: &str = "1000000";

pub fn run(rounds: u32) -> Result<()> {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let (folder, mut targets) = (tempfile::tempdir()?, Targets::default());
    let rubies = env::var("SFRAME_TEST_RUBIES").context("run `cargo xtask bench scripts`")?;
    let newest = rubies.rsplit(':').next().unwrap_or_default();
    let [ruby, php] = ["documents.rb", "reprints.php"].map(|it| source(it).display().to_string());
    let jit = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=64M", "-dopcache.jit=tracing"];
    let columns = ["Program", "Whole", "`native`", "`mixed`", "Ratio"];
    report::start_table("Nanoseconds a sample in the kernel", &columns);
    for (name, words, times) in [
        ("RDoc, Ruby 3.1", vec!["ruby", &ruby], "4"),
        ("RDoc, Ruby 4.0", vec![newest, &ruby], "2"),
        ("RDoc, Ruby 4.0 with YJIT", vec![newest, "--yjit", &ruby], "2"),
        ("PHP-Parser, PHP 8.2", vec!["php", &php], "20"),
        ("PHP-Parser, PHP 8.2 with its JIT", [&["php"], &jit[..], &[&php]].concat(), "20"),
    ] {
        let stats =
            recording::of_command(folder.path(), PACE.rate, &[&words[..], &[times]].concat())?
                .stats;
        let mut whole = Series::default();
        whole.push(
            100.0 * number(&stats, "complete")?
                / (number(&stats, "samples")? + number(&stats, "lost")?),
        );
        let [native, mixed, ratio] =
            costs(folder.path(), rounds, &[&words[..], &[ENDLESS]].concat())?;
        println!("| {name} | {whole:.2}% | {native:.0} | {mixed:.0} | {ratio} |");
        targets.at_least(&format!("Whole, in %: {name}"), 99.5, &whole);
        targets.at_most(&format!("`mixed` ÷ `native`: {name}"), 2.0, &ratio);
    }
    targets.print();
    Ok(())
}

/// Of a sample with `--frames native`, with `mixed`, and the ratio, for a command that never ends.
pub fn costs(folder: &Path, rounds: u32, words: &[&str]) -> Result<[Series; 3]> {
    let measure = |frames| {
        let copies = Copies::start(Command::new(words[0]).args(&words[1..]).env("TMPDIR", folder))?;
        anyhow::Ok(walkers::sframe(copies, PACE, folder, &["--frames", frames])?.nanoseconds)
    };
    let [mut native, mut mixed, mut ratio] = [(); 3].map(|()| Series::default());
    for _ in 0..rounds {
        let (without, with) = (measure("native")?, measure("mixed")?);
        native.push(without);
        mixed.push(with);
        ratio.push(with / without);
    }
    Ok([native, mixed, ratio])
}
