//! What a probe's hits cost, and the memory that `leaks` takes.

use std::{
    fs,
    io::{Read as _, Write as _},
    process::Stdio,
};

use anyhow::{Context as _, Result, ensure};

use crate::{
    meter, process,
    recording::{Recording, number},
    report::{self, Series, Targets},
    source,
    workload::Workshop,
};

const OPENS: u32 = 200_000;
const BLOCKS: u32 = 1_000_000;

pub fn run(rounds: u32) -> Result<()> {
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let (workshop, mut targets) = (Workshop::new()?, Targets::default());
    // Static, so that no other process has the functions that are probed.
    let mut gcc = workshop.tool("gcc", &["-O2", "-static", "-o", "traced"]);
    process::output(gcc.arg(source("traced.c")))?;
    conditions(&workshop, rounds, &mut targets)?;
    blocks(&workshop, &mut targets)?;
    targets.print();
    Ok(())
}

/// Returns once the program has done its work, and waits for a line.
fn start(workshop: &Workshop, subcommand: &[&str], work: &str, count: u32) -> Result<Recording> {
    let count = count.to_string();
    let rest = ["--stats", "stats.json", "-o", "out.folded", "--", "./traced", work, &count];
    let mut recording =
        Recording::start_as(workshop.path(), &[subcommand, &rest].concat(), Stdio::piped())?;
    recording.sframe.0.stdout.as_mut().context("no stdout")?.read_exact(&mut [0])?;
    Ok(recording)
}

fn let_end(recording: &mut Recording) -> Result<()> {
    Ok(writeln!(recording.sframe.0.stdin.as_mut().context("no stdin")?)?)
}

/// Nanoseconds a hit, in BPF programs and in all.
fn cost(workshop: &Workshop, condition: &str, hits: u32) -> Result<[f64; 2]> {
    let trace = ["trace", "syscall:openat", "--if", condition];
    let start_up = start(workshop, &trace, "open", 0)?.usage(let_end)?.cpu_time;
    let usage = start(workshop, &trace, "open", OPENS)?.usage(let_end)?;
    let seen = number(&usage.stats, "samples")? + number(&usage.stats, "lost")?;
    ensure!(seen == f64::from(hits), "{seen} hits pass {condition}");
    let in_all = usage.in_kernel + usage.cpu_time.saturating_sub(start_up);
    Ok([usage.in_kernel, in_all].map(|time| time.as_nanos() as f64 / f64::from(OPENS)))
}

fn conditions(workshop: &Workshop, rounds: u32, targets: &mut Targets) -> Result<()> {
    let columns = ["`--if`", "Where", "Rejected", "Walked, 20 frames", "Ratio"];
    report::start_table("Nanoseconds a hit", &columns);
    for (rejects, passes) in [
        ("ret >= 0", "ret < 0"),
        (r#"ret < 0 && filename ~ "*.conf""#, r#"ret < 0 && filename ~ "*.json""#),
    ] {
        let costs = (0..rounds)
            .map(|_| Ok((cost(workshop, rejects, 0)?, cost(workshop, passes, OPENS)?)))
            .collect::<Result<Vec<_>>>()?;
        for (index, place) in ["in the kernel", "in all"].into_iter().enumerate() {
            let [mut rejected, mut walked, mut ratio] = [(); 3].map(|()| Series::default());
            for (cheap, dear) in &costs {
                rejected.push(cheap[index]);
                walked.push(dear[index]);
                ratio.push(cheap[index] / dear[index]);
            }
            println!("| `{rejects}` | {place} | {rejected:.0} | {walked:.0} | {ratio} |");
            targets.at_most(&format!("Rejected ÷ walked, {place}: `{rejects}`"), 0.25, &ratio);
        }
    }
    Ok(())
}

fn blocks(workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    let mut recording = start(workshop, &["leaks"], "hold", BLOCKS)?;
    let maps = meter::map_bytes(recording.pid())? as f64 / meter::MEBIBYTE;
    let mut mebibytes = Series::default();
    mebibytes.push(maps + meter::anonymous_mebibytes(recording.pid())?);
    let in_kernel = meter::run_time_of_programs(recording.pid())?;
    let_end(&mut recording)?;
    recording.finish()?;
    let folded = fs::read_to_string(workshop.path().join("out.folded"))?;
    ensure!(folded.contains(&format!(" {}\n", 8 * BLOCKS)), "some blocks are missing:\n{folded}");
    println!("\n`leaks` takes {:?} a block in its BPF programs.", in_kernel / BLOCKS);
    targets.at_most("MiB of heap and maps, for a million live blocks", 256.0, &mebibytes);
    Ok(())
}
