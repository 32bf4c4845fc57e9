//! `sframe report` beside pprof, on a million stacks.

use std::{
    env,
    fs::File,
    io::{BufWriter, Write as _},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context as _, Result, ensure};

use crate::{
    process,
    report::{self, Series, Targets},
};

const SFRAME: &str = env!("CARGO_BIN_EXE_sframe");
const STACKS: usize = 1_000_000;
const FUNCTIONS: usize = 20_000;
const CALLEES: usize = 6;

pub fn run(rounds: u32) -> Result<()> {
    let pprof = env::var("SFRAME_TEST_PPROF").context("run `cargo xtask bench report`")?;
    let (folder, mut targets) = (tempfile::tempdir()?, Targets::default());
    let [small, large] = [STACKS / 10, STACKS].map(|count| generate(folder.path(), count));
    let (small, large) = (small?, large?);
    let columns = ["Question", "sframe, s", "pprof, s", "sframe, MiB", "pprof, MiB"];
    report::start_table("A million stacks", &columns);
    for (name, ours, theirs) in [
        ("Top functions", &[][..], &["-top"][..]),
        ("`--focus`", &["--focus", "f1.$"], &["-top", "-focus=f1.$"]),
        ("`--callers`", &["--callers", "f7$"], &["-peek=f7$"]),
    ] {
        let mut series = [(); 8].map(|()| Series::default());
        for _ in 0..rounds {
            let [time, memory] = usage(Command::new(SFRAME).args(["report", &large]).args(ours))?;
            let tenth = usage(Command::new(SFRAME).args(["report", &small]).args(ours))?;
            let other =
                usage(Command::new(&pprof).arg("-symbolize=none").args(theirs).arg(&large))?;
            let figures = [time, other[0], memory, other[1]];
            let ratios = [time / other[0], memory / other[1], time / tenth[0], memory / tenth[1]];
            series.iter_mut().zip([figures, ratios].concat()).for_each(|(all, it)| all.push(it));
        }
        let [a, b, c, d, time, memory, more_time, more_memory] = series;
        println!("| {name} | {a} | {b:.1} | {c:.0} | {d:.0} |");
        targets.at_most(&format!("{name}: time ÷ pprof's"), 0.5, &time);
        targets.at_most(&format!("{name}: memory ÷ pprof's"), 0.5, &memory);
        targets.at_most(&format!("{name}: time ÷ that for a tenth"), 10.0, &more_time);
        targets.at_most(&format!("{name}: memory ÷ that for a tenth"), 10.0, &more_memory);
    }
    targets.print();
    Ok(())
}

/// Random paths of 12 to 36 frames through a fixed call graph, as a pprof file.
fn generate(folder: &Path, count: usize) -> Result<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let callees: Vec<_> = (0..FUNCTIONS * CALLEES).map(|_| random.usize(..FUNCTIONS)).collect();
    let text = folder.join("stacks.folded");
    let mut out = BufWriter::new(File::create(&text)?);
    for _ in 0..count {
        write!(out, "thread{}", random.usize(..16))?;
        let mut function = 0;
        for _ in 0..random.usize(12..=36) {
            write!(out, ";f{function}")?;
            function = callees[function * CALLEES + random.usize(..CALLEES)];
        }
        writeln!(out, " {}", random.usize(1..10))?;
    }
    out.flush()?;
    let file = folder.join(format!("{count}.pb.gz"));
    process::output(Command::new(SFRAME).arg("report").arg(text).arg("-o").arg(&file))?;
    Ok(file.to_string_lossy().into_owned())
}

/// The seconds that it lasts, and the most MiB that it has in memory.
pub fn usage(command: &mut Command) -> Result<[f64; 2]> {
    let began = Instant::now();
    let pid = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.id() as i32;
    // SAFETY: `rusage` is plain numbers, and the call writes only to the locals that it is given.
    let (reaped, status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        (libc::wait4(pid, &mut status, 0, &mut usage), status, usage)
    };
    ensure!(reaped == pid && status == 0, "{command:?} has failed");
    Ok([began.elapsed().as_secs_f64(), usage.ru_maxrss as f64 / 1024.0])
}
