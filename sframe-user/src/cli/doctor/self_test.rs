//! Samples a thread of our own under a known chain of calls.

use std::{
    hint::black_box,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use crate::sampler::{
    kernel::{self, Scope, Settings},
    process::Code,
    stacks::{Sample, Sampler},
};

const HERTZ: u32 = 199;
/// Enough for an emulator on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(20);

type Link = fn(&AtomicBool) -> u32;
/// Innermost first.
const CHAIN: [Link; 3] = [spin, call_spin, call_caller];

#[inline(never)]
fn spin(is_over: &AtomicBool) -> u32 {
    while !is_over.load(Relaxed) {}
    black_box(0)
}

#[inline(never)]
fn call_spin(is_over: &AtomicBool) -> u32 {
    black_box(spin(is_over) + 1)
}

#[inline(never)]
fn call_caller(is_over: &AtomicBool) -> u32 {
    black_box(call_spin(is_over) + 2)
}

/// By addresses rather than names, so that a stripped binary passes too.
fn is_whole_chain(sample: &Sample) -> bool {
    let biases = sample.frames.iter().zip(CHAIN).map(|(frame, link)| {
        let Code::File(image) = &frame.module.code else { return None };
        Some((link as usize as u64).wrapping_sub(image.tables.function_start(frame.address)?))
    });
    let biases: Option<Vec<_>> = biases.collect();
    sample.stop.is_none() && biases.is_some_and(|all| all == [all[0]; CHAIN.len()])
}

pub fn run() -> Result<()> {
    let is_found = Arc::new(AtomicBool::new(false));
    let found = Arc::clone(&is_found);
    let look = move |sample: &Sample| {
        if !sample.finished_in_userspace && !sample.frames.is_empty() && is_whole_chain(sample) {
            found.store(true, Relaxed);
        }
    };
    let settings = Settings::new(Scope::Processes(vec![std::process::id()]), None, false);
    let period = Duration::from_secs(1) / HERTZ.min(kernel::max_frequency());
    let mut sampler = Sampler::start(&settings, period, look)?;

    let (is_over, began) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| black_box(CHAIN[2])(&is_over));
        while !is_found.load(Relaxed) && began.elapsed() < PATIENCE {
            thread::sleep(POLL_PERIOD);
        }
        is_over.store(true, Relaxed);
    });
    let stats = sampler.stop()?;
    if !is_found.load(Relaxed) {
        bail!(
            "of {} samples, {} were complete, and the kernel walked none to the known stack: \
             report this, with the output of `sframe -v doctor`",
            stats.samples,
            stats.complete
        );
    }
    Ok(())
}
