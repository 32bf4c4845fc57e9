//! What a sample costs in the kernel, beside `bpf_get_stack` and lightswitch.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context as _, Result, ensure};

use crate::{
    Options, chart,
    lightswitch::Lightswitch,
    process::Copies,
    report::{self, Series, Targets},
    walkers::{self, Pace, Walked},
    workload::{
        Build,
        Workload::{self, Cc1plus, Chain, Go, RandomPaths, Recursion},
        Workshop,
    },
};

const CHECKER: Workload = Go("Go's type checker", "check");
const FORMATTER: Workload = Go("gofmt", "format");
const SERVER: Workload = Go("Go's HTTP server", "serve");

/// A workload, a rate, the milliseconds measured, and the target beside `bpf_get_stack`.
const CELLS: &[(Workload, u32, u64, Option<f64>)] = &[
    (CHECKER, 997, 1000, Some(1.0)),
    (FORMATTER, 997, 1000, Some(1.0)),
    (SERVER, 997, 1000, Some(1.0)),
    (CHECKER, 19, 3000, Some(1.25)),
    (FORMATTER, 19, 3000, Some(1.25)),
    (SERVER, 19, 3000, Some(1.25)),
    (RandomPaths, 997, 600, Some(1.0)),
    (Chain(8), 997, 600, Some(1.0)),
    (Chain(32), 997, 600, Some(0.6)),
    (Chain(120), 997, 600, Some(0.6)),
    (Recursion(10_000), 997, 600, None),
    (Cc1plus, 997, 2000, None),
];

/// The deepest stacks that the peers walk.
const KERNEL_MAX_FRAMES: usize = 127;
const LIGHTSWITCH_MAX_FRAMES: usize = 200;

/// Costs are nanoseconds a sample.
#[derive(Default)]
struct Figures {
    sframe: Series,
    sframe_whole: Series,
    baseline: Series,
    frames: Series,
    baseline_frames: Series,
    to_baseline: Series,
    lightswitch: Series,
    lightswitch_whole: Series,
    lightswitch_to_sframe: Series,
}

impl Figures {
    fn add_lightswitch(&mut self, theirs: &Walked, ours: &Walked) {
        self.lightswitch_whole.push(theirs.whole_percent);
        // In some runs it gives up on most stacks, and then its cost is not that of a walk.
        if theirs.whole_percent >= 50.0 {
            self.lightswitch.push(theirs.nanoseconds);
            self.lightswitch_to_sframe.push(theirs.nanoseconds / ours.nanoseconds);
        }
    }
}

struct Cell {
    workload: Workload,
    pace: Pace,
    limit: Option<f64>,
    figures: Figures,
}

impl Cell {
    fn is_deeper_than(&self, frames: usize) -> bool {
        matches!(self.workload, Chain(depth) | Recursion(depth) if depth > frames)
    }

    fn is_for_lightswitch(&self) -> bool {
        self.pace.rate == 997
            && matches!(self.workload, Chain(_) | Cc1plus)
            && !self.is_deeper_than(LIGHTSWITCH_MAX_FRAMES)
    }

    fn measure(&mut self, workshop: &Workshop, lightswitch: Option<&Lightswitch>) -> Result<()> {
        let (workload, pace) = (self.workload, self.pace);
        let start = |build| Copies::start(&mut workshop.command(workload, build)?);
        let ours = walkers::sframe(start(Build::Tables)?, pace, workshop.path(), &[])?;
        self.figures.sframe.push(ours.nanoseconds);
        self.figures.sframe_whole.push(ours.whole_percent);
        self.figures.frames.push(ours.frames);

        if workload != Cc1plus && !self.is_deeper_than(KERNEL_MAX_FRAMES) {
            ensure!(ours.whole_percent >= 98.0, "{:.1}% of stacks were whole", ours.whole_percent);
            let (theirs, frames) = walkers::frame_pointers(start(Build::FramePointers)?, pace)?;
            self.figures.baseline.push(theirs);
            self.figures.baseline_frames.push(frames);
            self.figures.to_baseline.push(ours.nanoseconds / theirs);
        }
        if let Some(lightswitch) = lightswitch.filter(|_| self.is_for_lightswitch()) {
            match lightswitch.measure(start(Build::Tables)?, pace) {
                Ok(theirs) => self.figures.add_lightswitch(&theirs, &ours),
                Err(error) => eprintln!("{}: {error:#}", self.name()),
            }
        }
        Ok(())
    }

    fn name(&self) -> String {
        format!("{}, {} Hz", self.workload, self.pace.rate)
    }
}

pub fn run(options: &Options, workshop: &Workshop, targets: &mut Targets) -> Result<()> {
    let lightswitch = Lightswitch::find(workshop.path())?;
    let mut cells: Vec<_> = CELLS
        .iter()
        .filter(|(workload, ..)| options.wants(&workload.to_string()))
        .filter(|(_, rate, ..)| options.rates.is_empty() || options.rates.contains(rate))
        .map(|&(workload, rate, milliseconds, limit)| {
            let pace = Pace { rate, window: Duration::from_millis(milliseconds) };
            Cell { workload, pace, limit, figures: Figures::default() }
        })
        .collect();
    for round in 1..=options.rounds {
        eprintln!("Cost in the kernel: round {round} of {}", options.rounds);
        let lightswitch = lightswitch.as_ref().filter(|_| round <= options.long_rounds());
        for cell in &mut cells {
            cell.measure(workshop, lightswitch).with_context(|| cell.name())?;
        }
    }

    print(&cells);
    if lightswitch.is_none() {
        println!("\nlightswitch is not on PATH.");
    }
    for cell in &cells {
        if let Some(limit) = cell.limit {
            let measure = format!("sframe ÷ `bpf_get_stack`: {}", cell.name());
            targets.at_most(&measure, limit, &cell.figures.to_baseline);
        }
    }
    for cell in cells.iter().filter(|cell| cell.is_for_lightswitch()) {
        let measure = format!("lightswitch ÷ sframe: {}", cell.name());
        targets.at_least(&measure, 4.0, &cell.figures.lightswitch_to_sframe);
    }
    options.chart.as_deref().map_or(Ok(()), |file| draw(&cells, file))
}

fn print(cells: &[Cell]) {
    report::start_table(
        "Nanoseconds a sample in the kernel",
        &[
            "Workload",
            "sframe",
            "Frames",
            "Whole, %",
            "`bpf_get_stack`",
            "Frames",
            "Ratio",
            "lightswitch",
            "Whole, %",
        ],
    );
    for cell @ Cell { figures, .. } in cells {
        println!(
            "| {} | {:.0} | {:.1} | {:.1} | {:.0} | {:.1} | {} | {:.0} | {:.0} |",
            cell.name(),
            figures.sframe,
            figures.frames.median().unwrap_or_default(),
            figures.sframe_whole,
            figures.baseline,
            figures.baseline_frames.median().unwrap_or_default(),
            figures.to_baseline,
            figures.lightswitch,
            figures.lightswitch_whole,
        );
    }
}

fn draw(cells: &[Cell], file: &Path) -> Result<()> {
    let compared = cells.iter().filter(|cell| cell.limit.is_some());
    let groups = compared.map(|cell @ Cell { figures, .. }| chart::Group {
        name: cell.name(),
        bars: [&figures.sframe, &figures.baseline, &figures.lightswitch],
    });
    // cargo runs a benchmark in its package's folder.
    let file = Path::new("..").join(file);
    fs::write(&file, chart::svg(&groups.collect::<Vec<_>>())?)
        .with_context(|| format!("cannot write {file:?}"))
}
