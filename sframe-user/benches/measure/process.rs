//! The processes that the benchmark starts.

use std::{
    fs,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, ensure};
use rustix::{
    process::{Pid, Signal, WaitId, WaitIdOptions},
    thread::CpuSet,
};

/// Runs a command to its end, and gives its output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A process of ours, which is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        command.spawn().map(Self).with_context(|| format!("cannot run {command:?}"))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(rustix::process::kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Of all its threads, past ones included, and of none of its children.
    pub fn cpu_time(&self) -> Result<Duration> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both calls write only to the locals that they are given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.0.id() as i32, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        ensure!(is_read, "process {} has ended too soon", self.0.id());
        Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Waits for its end, but leaves it to be reaped, which would take its clock away.
    pub fn final_cpu_time(&self) -> Result<Duration> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::process::waitid(WaitId::Pid(Pid::from_child(&self.0)), options)?;
        self.cpu_time()
    }

    /// Returns once all its threads have been seen asleep, several times in a row.
    pub fn wait_until_idle(&mut self) -> Result<()> {
        let (began, mut times_asleep) = (Instant::now(), 0);
        while times_asleep < 5 {
            ensure!(began.elapsed().as_secs() < 120, "the profiler never rests");
            thread::sleep(Duration::from_millis(7));
            ensure!(self.0.try_wait()?.is_none(), "the profiler has ended too soon");
            let is_busy = fs::read_dir(format!("/proc/{}/task", self.0.id()))?
                .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok())
                .any(|stat| stat.contains(") R ") || stat.contains(") D "));
            times_asleep = if is_busy { 0 } else { times_asleep + 1 };
        }
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A copy of a workload on each CPU that we may use, so that nearly every tick is in scope. They
/// are stopped except during `run_for`.
pub struct Copies(Vec<(usize, Running)>);

impl Copies {
    /// Enough to load libraries and reach `main`.
    const START_UP: Duration = Duration::from_millis(30);

    pub fn start(command: &mut Command) -> Result<Self> {
        let allowed = rustix::thread::sched_getaffinity(None)?;
        let mut copies = Self(Vec::new());
        for cpu in (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)) {
            let mut only = CpuSet::new();
            only.set(cpu);
            // It is inherited, so that the copy's first threads have it too.
            rustix::thread::sched_setaffinity(None, &only)?;
            let copy = Running::start(command);
            rustix::thread::sched_setaffinity(None, &allowed)?;
            copies.0.push((cpu, copy?));
        }
        copies.run_for(Self::START_UP)?;
        Ok(copies)
    }

    pub fn pids_by_cpu(&self) -> impl Iterator<Item = (usize, u32)> {
        self.0.iter().map(|(cpu, copy)| (*cpu, copy.0.id()))
    }

    /// As `-p` takes them.
    pub fn pid_list(&self) -> String {
        self.pids_by_cpu().map(|(_, pid)| pid.to_string()).collect::<Vec<_>>().join(",")
    }

    /// Lets them run for `each` of CPU time on average, and gives the time that they took in all.
    pub fn run_for(&mut self, each: Duration) -> Result<Duration> {
        let (before, count) = (self.cpu_time()?, self.0.len() as u32);
        self.signal(Signal::CONT)?;
        while let Some(left) = (before + each * count).checked_sub(self.cpu_time()?) {
            thread::sleep((left / count).max(Duration::from_millis(2)));
            for (_, copy) in &mut self.0 {
                ensure!(copy.0.try_wait()?.is_none(), "the workload has ended too soon");
            }
        }
        self.signal(Signal::STOP)?;
        Ok(self.cpu_time()? - before)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        self.0.iter().try_for_each(|(_, copy)| copy.signal(signal))
    }

    fn cpu_time(&self) -> Result<Duration> {
        self.0.iter().map(|(_, copy)| copy.cpu_time()).sum()
    }
}
