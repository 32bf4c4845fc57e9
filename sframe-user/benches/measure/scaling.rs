//! The profiler under more load: ten times the work, and a high rate.

use std::{process::Stdio, time::Duration};

use anyhow::Result;

use crate::{
    Options,
    process::Copies,
    recording::{self, Recording, Usage, number},
    report::{self, Series, Targets},
    workload::{Build, Workload, Workshop},
};

const RATE: u32 = 4999;

/// How far the heap may grow with ten times the samples of the same stacks.
const STEADY_MEMORY: f64 = 1.1;

/// Also gives the number of ticks that the workload's CPU time comes to.
fn record(workshop: &Workshop, workload: Workload, milliseconds: u64) -> Result<(Usage, f64)> {
    let mut copies = Copies::start(&mut workshop.command(workload, Build::Tables)?)?;
    let scope = ["-p", &copies.pid_list()];
    let recording = Recording::start(workshop.path(), RATE, &scope, Stdio::null())?;
    let cpu_time = copies.run_for(Duration::from_millis(milliseconds))?;
    Ok((recording.usage(Recording::interrupt)?, cpu_time.as_secs_f64() * f64::from(RATE)))
}

#[derive(Clone, Copy, PartialEq)]
enum Dimension {
    Duration,
    Processes,
    Depth,
}

impl Dimension {
    fn name(self) -> &'static str {
        match self {
            Self::Duration => "duration, from 1.5 s",
            Self::Processes => "processes, from 300",
            Self::Depth => "depth, from 50 frames",
        }
    }

    fn usage(self, workshop: &Workshop, factor: u8) -> Result<Usage> {
        let chain = |depth, time| Ok(record(workshop, Workload::Chain(depth), time)?.0);
        match self {
            // Long enough for symbols to have been read, which starts after a second.
            Self::Duration => chain(32, 1500 * u64::from(factor)),
            Self::Depth => chain(50 * usize::from(factor), 1000),
            Self::Processes => {
                let script =
                    format!("for _ in $(seq {}); do /bin/true; done", 300 * u32::from(factor));
                recording::of_command(workshop.path(), RATE, &["sh", "-c", &script])
            }
        }
    }
}

pub fn tenfold(options: &Options, workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    let mut rows = [Dimension::Duration, Dimension::Processes, Dimension::Depth]
        .map(|dimension| (dimension, <[Series; 6]>::default()));
    for _ in 0..options.long_rounds() {
        for (dimension, columns) in &mut rows {
            let both = [dimension.usage(workshop, 1)?, dimension.usage(workshop, 10)?];
            let time = both.each_ref().map(|it| (it.cpu_time + it.in_kernel).as_secs_f64());
            let heap = both.map(|it| it.heap_mebibytes);
            let figures = [time, heap].map(|[small, large]| [small, large, large / small]);
            columns.iter_mut().zip(figures.concat()).for_each(|(column, it)| column.push(it));
        }
    }
    report::start_table(
        &format!("Ten times the work at {RATE} Hz"),
        &["Ten times the", "CPU s before", "After", "Heap before, MiB", "After"],
    );
    for (dimension, [time, more_time, time_growth, heap, more_heap, heap_growth]) in rows {
        let name = dimension.name();
        println!("| {name} | {time} | {more_time} | {heap:.1} | {more_heap:.1} |");
        targets.at_most(&format!("Growth in CPU time: 10 × the {name}"), 10.0, &time_growth);
        if dimension == Dimension::Duration {
            let measure = "Growth in heap: 10 × the samples of the same stacks";
            targets.at_most(measure, STEADY_MEMORY, &heap_growth);
        }
    }
    Ok(())
}

pub fn loss(options: &Options, workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    let mut rows = [Workload::RandomPaths, Workload::Chain(120)]
        .map(|workload| (workload, <[Series; 3]>::default()));
    let mut all_lost = 0.0;
    for _ in 0..options.long_rounds() {
        for (workload, [samples, share, lost]) in &mut rows {
            let (Usage { stats, .. }, ticks) = record(workshop, *workload, 2000)?;
            samples.push(number(&stats, "samples")?);
            share.push(100.0 * number(&stats, "samples")? / ticks);
            lost.push(number(&stats, "lost")?);
            all_lost += number(&stats, "lost")?;
        }
    }
    let title = format!("{RATE} Hz on every core");
    report::start_table(&title, &["Workload", "Samples", "% of CPU time × rate", "Lost"]);
    for (workload, [samples, share, lost]) in rows {
        println!("| {workload} | {samples:.0} | {share:.1} | {lost:.0} |");
    }
    let mut total = Series::default();
    total.push(all_lost);
    targets.at_most(&format!("Samples lost in all rounds: {title}"), 0.0, &total);
    Ok(())
}
