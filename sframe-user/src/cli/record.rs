//! `sframe record`: sample, add up, write.

use std::{
    path::PathBuf,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

use anyhow::Result;
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use super::{
    crashes::{self, Crashes},
    progress::say,
    run::{self, Run, RunArguments, Watcher},
    values,
};
use crate::{
    profile::{
        Measure, Profile,
        output::{Format, histogram::counted},
    },
    sampler::{
        kernel::{self, Counter, Needs, Pace, PerfEvent, Switches},
        stacks::{Policy, Sampler, Stats},
    },
};

const DEFAULT_FREQUENCY: u32 = 99;

/// Sample stacks on or off the CPU, and write a profile
#[derive(Args)]
#[command(
    override_usage = "sframe record [OPTIONS] <-a | -p PID[,PID…] | --cgroup PATH | -- COMMAND [ARG…]>",
    after_help = "Examples:
  sframe record -o flame.svg -- python3 script.py
  sframe record -p 1234 -d 30s -F 997 -o cpu.pb.gz
  sframe record -p 1234 -d 10 --off-cpu -o waits.svg
  sframe record -a -d 10 -e page-faults -o faults.folded"
)]
pub struct Arguments {
    /// Samples a second, on each CPU [default: 99]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "off_cpu", value_parser = values::frequency)]
    frequency: Option<u32>,
    /// A file to write: .pb.gz or .pprof, .folded, .svg, .json for a timeline, or - for folded text on stdout. May be repeated
    #[arg(short, long, value_name = "FILE", default_value = "profile.pb.gz", value_parser = values::output())]
    output: Vec<(PathBuf, Format)>,
    /// Measure the time that threads are blocked, instead
    #[arg(long, group = "waits")]
    off_cpu: bool,
    /// Measure time both on and off the CPU
    #[arg(long, group = "waits")]
    wall: bool,
    /// Leave out waits shorter than this, such as 1ms
    #[arg(long, value_name = "DURATION", requires = "waits", conflicts_with = "event", value_parser = values::duration_or_zero)]
    min_block: Option<Duration>,
    /// Add to each wait the stack that ended it
    #[arg(long, requires = "waits", conflicts_with = "event")]
    wakers: bool,
    /// Keep idle threads in an off-CPU flame graph
    #[arg(long, requires = "off_cpu")]
    idle: bool,
    /// As perf has them. Whole stacks are always taken
    #[arg(short = 'g', hide = true)]
    _stacks: bool,
    #[arg(long = "call-graph", hide = true)]
    _call_graph: Option<String>,
    /// Sample on this perf event, instead of a timer
    #[arg(short, long, conflicts_with = "waits", value_parser = event())]
    event: Option<&'static PerfEvent>,
    /// Sample every so many events, or nanoseconds of cpu-clock [default: 1, or for those and hardware events, as -F says]
    #[arg(short = 'c', long, value_name = "N", requires = "event", conflicts_with_all = ["frequency", "waits"], value_parser = clap::value_parser!(u64).range(1..1 << 62))]
    period: Option<u64>,
    #[command(flatten)]
    run: RunArguments,
}

fn event() -> impl TypedValueParser<Value = &'static PerfEvent> {
    PossibleValuesParser::new(PerfEvent::ALL.iter().map(|event| event.name)).map(|name| {
        PerfEvent::ALL.iter().find(|event| event.name == name).unwrap_or(&PerfEvent::CLOCK)
    })
}

impl TryFrom<Arguments> for Options {
    type Error = anyhow::Error;

    fn try_from(arguments: Arguments) -> anyhow::Result<Self> {
        let frequency = arguments.frequency.unwrap_or(DEFAULT_FREQUENCY);
        let mut period = Duration::from_secs(1) / frequency;
        if let Some(nanoseconds) =
            arguments.period.filter(|_| arguments.event == Some(&PerfEvent::CLOCK))
        {
            let shortest = Duration::from_secs(1) / kernel::max_frequency();
            period = Duration::from_nanos(nanoseconds);
            anyhow::ensure!(
                period >= shortest,
                "with cpu-clock, -c is in nanoseconds: give at least {}, \
                 the limit in kernel.perf_event_max_sample_rate",
                shortest.as_nanos()
            );
        }
        let min_block = arguments.min_block.unwrap_or_default();
        let measured = match arguments.event.filter(|event| **event != PerfEvent::CLOCK) {
            None if arguments.off_cpu => Measured::OffCpu { min_block },
            None if arguments.wall => Measured::Wall { min_block },
            None => Measured::Cpu,
            Some(event) => {
                let by_rate = event.is_hardware() || arguments.frequency.is_some();
                let default = if by_rate { Pace::Hertz(frequency) } else { Pace::Period(1) };
                Measured::Event { event, pace: arguments.period.map_or(default, Pace::Period) }
            }
        };
        let Arguments { run, output, wakers, idle, .. } = arguments;
        let hides_idle = matches!(measured, Measured::OffCpu { .. }) && !idle;
        Ok(Self { run: run.with_outputs(output), period, measured, wakers, hides_idle })
    }
}

pub struct Options {
    pub run: run::Options,
    /// Of the timer.
    pub period: Duration,
    pub measured: Measured,
    pub wakers: bool,
    pub hides_idle: bool,
}

pub enum Measured {
    Cpu,
    OffCpu { min_block: Duration },
    Wall { min_block: Duration },
    Event { event: &'static PerfEvent, pace: Pace },
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let period = options.period;
    let at_rate = format!("at {} Hz", (1e3 / period.as_secs_f64()).round() / 1e3);
    let (measure, counter, how) = match options.measured {
        Measured::Cpu => (Measure::Cpu, Some(Counter::clock(period)), at_rate),
        Measured::OffCpu { .. } => (Measure::OffCpu, None, "whenever it blocks".to_owned()),
        Measured::Wall { .. } => (
            Measure::Wall,
            Some(Counter::clock(period)),
            format!("{at_rate}, and whenever it leaves a CPU"),
        ),
        Measured::Event { event, pace } => (
            Measure::Event(event.name),
            Some(Counter { event, pace }),
            format!("on {}", event.name),
        ),
    };
    let (switches, min_wait) = match options.measured {
        Measured::OffCpu { min_block } => (Switches::Blocking, Some(min_block)),
        Measured::Wall { min_block } => (Switches::All, Some(min_block)),
        Measured::Cpu | Measured::Event { .. } => (Switches::None, None),
    };
    let (run, intake) = Run::prepare(&options.run, measure)?;
    let needs = Needs {
        buffers: Some(options.run.memory_limit.buffers()),
        period: counter.map(|_| period),
        switches,
        snapshots: min_wait.is_some(),
        bursts: !matches!(options.measured, Measured::Cpu),
        wakers: options.wakers,
        crashes: run.settings.scope.is_listed(),
        ..Needs::default()
    };
    let policy = Policy { min_wait, counts_preemption: switches == Switches::All, limit: None };
    let (sink, crashes) = crashes::watch(intake, run.debuginfod.clone());
    let mut sampler = Sampler::load(&run.settings, needs, policy, sink)?;
    if let Some(counter) = counter {
        sampler.sample_on(counter)?;
    }
    if needs.snapshots {
        // The waits that have begun already.
        let members = run.settings.scope.cgroup_members();
        sampler.snapshot(|pid, _| members.as_ref().is_none_or(|members| members.contains(&pid)))?;
    }
    let draws = options.run.outputs.iter().any(|(_, format)| *format == Format::Svg);
    run.finish(
        sampler,
        &how,
        period,
        &mut Remarks { crashes, hides_idle: options.hides_idle, draws },
    )
    .await
}

struct Remarks {
    crashes: Crashes,
    hides_idle: bool,
    draws: bool,
}

impl Watcher for Remarks {
    fn present(
        &mut self,
        profile: &mut Profile,
        _: &Stats,
        status: Option<ExitStatus>,
    ) -> Result<()> {
        self.crashes.print(status);
        let idle = if self.hides_idle { profile.label_idle_threads() } else { 0 };
        if idle > 0 && self.draws {
            say(&format!(
                "The graph leaves out {}: --idle keeps all.",
                counted(idle as u64, "idle thread")
            ));
        }
        Ok(())
    }
}
