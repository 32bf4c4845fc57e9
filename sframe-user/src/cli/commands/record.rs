//! `sframe record`: sample, add up, write.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;

use super::run::{self, Run};
use crate::{
    profile::Measure,
    sampler::{
        kernel::{Counter, Needs, Pace, PerfEvent, Switches},
        stacks::{Policy, Profiler},
    },
};

pub struct Options {
    pub run: run::Options,
    /// Of the timer.
    pub period: Duration,
    pub subject: Subject,
}

pub enum Subject {
    Cpu,
    OffCpu { min_block: Duration },
    Wall { min_block: Duration },
    Event { event: &'static PerfEvent, pace: Pace },
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let period = options.period;
    let at_rate = format!("at {} Hz", (1e3 / period.as_secs_f64()).round() / 1e3);
    let (measure, counter, how) = match options.subject {
        Subject::Cpu => (Measure::Cpu, Some(Counter::clock(period)), at_rate),
        Subject::OffCpu { .. } => (Measure::OffCpu, None, "whenever it blocks".to_owned()),
        Subject::Wall { .. } => (
            Measure::Wall,
            Some(Counter::clock(period)),
            format!("{at_rate}, and whenever it leaves a CPU"),
        ),
        Subject::Event { event, pace } => (
            Measure::Event(event.name),
            Some(Counter { event, pace }),
            format!("on {}", event.name),
        ),
    };
    let (switches, min_wait) = match options.subject {
        Subject::OffCpu { min_block } => (Switches::Blocking, Some(min_block)),
        Subject::Wall { min_block } => (Switches::All, Some(min_block)),
        Subject::Cpu | Subject::Event { .. } => (Switches::None, None),
    };
    let needs = Needs {
        buffers: Some(options.run.memory_limit.buffers()),
        switches,
        snapshots: min_wait.is_some(),
        bursts: !matches!(options.subject, Subject::Cpu),
        ..Needs::default()
    };
    let policy = Policy { min_wait, counts_preemption: switches == Switches::All, limit: None };

    let (run, intake) = Run::prepare(&options.run, measure)?;
    let mut profiler = Profiler::load(&run.settings, needs, policy, intake)?;
    if let Some(counter) = counter {
        profiler.sample_on(counter)?;
    }
    if needs.snapshots {
        // The waits that have begun already.
        let members = run.settings.scope.cgroup_members();
        profiler
            .snapshot(|pid, _| members.as_ref().is_none_or(|members| members.contains(&pid)))?;
    }
    run.finish(profiler, &how, period, &mut ()).await
}
