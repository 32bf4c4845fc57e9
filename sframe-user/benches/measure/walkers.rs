//! Each walker's cost in the kernel, taken in the same way.

use std::{
    path::Path,
    process::{self, Stdio},
    time::Duration,
};

use anyhow::{Context as _, Result, bail, ensure};
use aya::{
    Ebpf, EbpfLoader,
    maps::RingBuf,
    programs::{
        PerfEvent,
        perf_event::{PerfEventConfig, PerfEventScope, SamplePolicy, SoftwareEvent},
    },
};

use crate::{
    meter,
    process::{Copies, Running},
    recording::{Recording, number},
};

static BASELINE: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/baseline"));

#[derive(Clone, Copy)]
pub struct Pace {
    pub rate: u32,
    /// The CPU time of each copy that is measured.
    pub window: Duration,
}

pub struct Walked {
    pub nanoseconds: f64,
    pub whole_percent: f64,
    /// The mean number of user frames. 0 where that is not known.
    pub frames: f64,
}

fn owner_of_programs(profiler: &Option<&mut Running>) -> u32 {
    profiler.as_ref().map_or(process::id(), |profiler| profiler.0.id())
}

/// Profilers load tables in answer to ticks. The workload waits for that, so that a slow loader
/// meets the same stretch of it as a quick one.
pub fn warm_up(copies: &mut Copies, pace: Pace, profiler: &mut Option<&mut Running>) -> Result<()> {
    const TICKS: u64 = 60;
    let step = (Duration::from_secs(4) / pace.rate).max(Duration::from_millis(25));
    let mut steps_sampled = 0;
    for _ in 0..200 {
        copies.run_for(step)?;
        if let Some(profiler) = profiler {
            profiler.wait_until_idle()?;
        }
        let ticks = meter::ticks(owner_of_programs(profiler))?.count;
        steps_sampled += u32::from(ticks > 0);
        if steps_sampled >= 3 && (profiler.is_none() || ticks >= TICKS) {
            return Ok(());
        }
    }
    bail!("the profiler takes no samples")
}

/// Nanoseconds a tick in scope. Without a `profiler`, the programs are our own.
pub fn cost(copies: &mut Copies, pace: Pace, mut profiler: Option<&mut Running>) -> Result<f64> {
    warm_up(copies, pace, &mut profiler)?;
    let owner = owner_of_programs(&profiler);
    let before = meter::ticks(owner)?;
    let cpu_time = copies.run_for(pace.window)?;
    let after = meter::ticks(owner)?;
    // A tick on another task is cheap, and must not lower the mean.
    let in_scope = cpu_time.as_secs_f64() * f64::from(pace.rate);
    let ticks = in_scope.min((after.count - before.count) as f64);
    Ok((after.nanoseconds - before.nanoseconds) as f64 / ticks)
}

/// The real `sframe record`, with everything on.
pub fn sframe(mut copies: Copies, pace: Pace, folder: &Path, options: &[&str]) -> Result<Walked> {
    let pids = copies.pid_list();
    let scope = [&["-p", &pids], options].concat();
    let mut recording = Recording::start(folder, pace.rate, &scope, Stdio::null())?;
    let nanoseconds = cost(&mut copies, pace, Some(&mut recording.sframe))?;
    let stats = recording.stop()?;
    let taken = number(&stats, "samples")? + number(&stats, "lost")?;
    let by_source = stats["frames"].as_object().context("the statistics have no frames")?;
    let frames: f64 = by_source.values().filter_map(serde_json::Value::as_f64).sum();
    let whole_percent = 100.0 * number(&stats, "complete")? / taken;
    Ok(Walked { nanoseconds, whole_percent, frames: frames / taken })
}

/// `bpf_get_stack`'s nanoseconds a sample, and the mean number of user frames that it found.
pub fn frame_pointers(mut copies: Copies, pace: Pace) -> Result<(f64, f64)> {
    let mut baselines: Vec<_> = copies
        .pids_by_cpu()
        .map(|(cpu, pid)| attach_baseline(cpu as u32, pid, pace.rate))
        .collect::<Result<_>>()?;
    let nanoseconds = cost(&mut copies, pace, None)?;
    let mut records = RingBuf::try_from(baselines[0].map_mut("RECORDS").context("no ring")?)?;
    let (mut stacks, mut frames) = (0, 0);
    while let Some(record) = records.next() {
        let words = record.as_chunks().0.iter().map(|word| i64::from_ne_bytes(*word));
        (stacks, frames) = (stacks + 1, frames + words.filter(|address| *address > 0).count());
    }
    ensure!(frames > 0, "the baseline took no stack");
    Ok((nanoseconds, frames as f64 / f64::from(stacks)))
}

/// On a CPU's timer, as sframe is, so that both see every thread.
fn attach_baseline(cpu: u32, pid: u32, rate: u32) -> Result<Ebpf> {
    let mut bpf = EbpfLoader::new().override_global("PID", &pid, true).load(BASELINE)?;
    let program: &mut PerfEvent =
        bpf.program_mut("on_timer").context("no baseline program")?.try_into()?;
    program.load()?;
    let timer = PerfEventConfig::Software(SoftwareEvent::CpuClock);
    let period = SamplePolicy::Period(1_000_000_000 / u64::from(rate));
    program.attach(timer, PerfEventScope::AllProcessesOneCpu { cpu }, period, false)?;
    Ok(bpf)
}
