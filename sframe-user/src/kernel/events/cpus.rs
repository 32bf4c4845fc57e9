//! Keeps a side-band ring and a timer on every online CPU.

use std::{
    collections::BTreeMap,
    fs::File,
    os::fd::{AsFd as _, OwnedFd},
};

use anyhow::{Context as _, Result, anyhow, bail};
use rustix::event::epoll;

use crate::kernel::{
    Counter,
    perf::{self, SidebandRing},
};

#[derive(Default)]
pub struct Cpus {
    online: BTreeMap<u32, Cpu>,
    sampling: Option<(OwnedFd, Counter)>,
}

struct Cpu {
    sideband: SidebandRing,
    timer: Option<File>,
}

impl Cpus {
    pub fn rings(&mut self) -> impl Iterator<Item = &mut SidebandRing> {
        self.online.values_mut().map(|cpu| &mut cpu.sideband)
    }

    /// Sets up the CPUs that are new or have been offline. True if there were any.
    pub fn refresh(&mut self, poller: &OwnedFd) -> Result<bool> {
        self.online.retain(|_, cpu| cpu.sideband.is_alive());
        let before = self.online.len();
        for number in aya::util::online_cpus()
            .map_err(|(path, error)| anyhow!("cannot read {path}: {error}"))?
        {
            if self.online.contains_key(&number) {
                continue;
            }
            let sideband = match SidebandRing::open(number) {
                // It has just gone offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
                opened => opened.map_err(|error| explain(number, &error))?,
            };
            epoll::add(poller, &sideband, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
            self.online.insert(number, Cpu { sideband, timer: None });
        }
        self.start_missing_timers()?;
        Ok(self.online.len() > before)
    }

    pub fn start_timers(&mut self, program: OwnedFd, counter: Counter) -> Result<()> {
        self.sampling = Some((program, counter));
        self.start_missing_timers()
    }

    fn start_missing_timers(&mut self) -> Result<()> {
        let Some((program, counter)) = &self.sampling else { return Ok(()) };
        for (number, cpu) in self.online.iter_mut().filter(|(_, cpu)| cpu.timer.is_none()) {
            let timer = perf::start_timer(*number, *counter, program.as_fd());
            let is_missing = |error: &std::io::Error| {
                matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP))
            };
            let event = counter.event.name;
            if counter.event.is_hardware() && timer.as_ref().is_err_and(is_missing) {
                bail!(
                    "this machine has no hardware counter for {event}, as most virtual machines do not: \
                     leave out -e to sample CPU time"
                );
            }
            cpu.timer =
                Some(timer.with_context(|| format!("cannot sample {event} on CPU {number}"))?);
        }
        Ok(())
    }

    pub fn stop_timers(&mut self) {
        self.sampling = None;
        self.online.values_mut().for_each(|cpu| cpu.timer = None);
    }
}

fn explain(cpu: u32, error: &std::io::Error) -> anyhow::Error {
    let advice = match error.raw_os_error() {
        // Debian's kernels add that level.
        Some(libc::EACCES) => "; with kernel.perf_event_paranoid above 2, grant CAP_SYS_ADMIN",
        Some(libc::EPERM) => "; grant CAP_IPC_LOCK or raise `ulimit -l`, or check for seccomp",
        _ => "",
    };
    anyhow!("cannot open perf events on CPU {cpu}: {error}{advice}")
}
