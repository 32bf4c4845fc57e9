//! Keeps a side-band ring and a timer on every online CPU.

use std::{
    collections::BTreeMap,
    fs::File,
    os::fd::{AsFd as _, OwnedFd},
    sync::LazyLock,
};

use anyhow::{Context as _, Result, anyhow, bail};
use rustix::event::epoll;

use crate::{
    sampler::kernel::{
        Counter,
        perf::{self, SidebandRing},
    },
    sys::error::of_kind,
};

#[derive(Default)]
pub struct Cpus(BTreeMap<u32, SidebandRing>);

impl Cpus {
    pub fn rings(&mut self) -> impl Iterator<Item = &mut SidebandRing> {
        self.0.values_mut()
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.0.keys().copied().collect()
    }

    /// Sets up the CPUs that are new or have been offline, and adds them to `new`.
    pub fn refresh(&mut self, poller: &OwnedFd, new: &mut Vec<u32>) -> Result<()> {
        self.0.retain(|_, sideband| sideband.is_alive());
        static POSSIBLE: LazyLock<Option<usize>> = LazyLock::new(|| aya::util::nr_cpus().ok());
        if *POSSIBLE == Some(self.0.len()) {
            return Ok(());
        }
        let online = aya::util::online_cpus()
            .map_err(|(path, error)| anyhow!("cannot read {path}: {error}"))?;
        for &number in &online {
            if self.0.contains_key(&number) {
                continue;
            }
            let sideband = match SidebandRing::open(number, online.len()) {
                // It has just gone offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
                opened => opened.map_err(|error| explain(number, &error))?,
            };
            epoll::add(poller, &sideband, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
            self.0.insert(number, sideband);
            new.push(number);
        }
        Ok(())
    }
}

/// Starting and closing them is slow, so they are apart from what drains the rings.
#[derive(Default)]
pub struct Timers {
    pub sampling: Option<(OwnedFd, Counter)>,
    by_cpu: BTreeMap<u32, File>,
}

impl Timers {
    /// Takes each CPU off the list once it has a new timer.
    pub fn start(&mut self, cpus: &mut Vec<u32>) -> Result<()> {
        let Some((program, counter)) = &self.sampling else {
            cpus.clear();
            return Ok(());
        };
        while let Some(&number) = cpus.last() {
            let event = counter.event.name;
            let timer = perf::start_timer(number, *counter, program.as_fd());
            match timer.as_ref().map_err(std::io::Error::raw_os_error) {
                Err(Some(libc::ENOENT | libc::EOPNOTSUPP)) if counter.event.is_hardware() => bail!(
                    "this machine has no hardware counter for {event}, as most virtual machines do not: \
                     leave out -e to sample CPU time"
                ),
                // It has just gone offline.
                Err(Some(libc::ENODEV)) if !counter.event.is_hardware() => {}
                _ => {
                    let timer =
                        timer.with_context(|| format!("cannot sample {event} on CPU {number}"))?;
                    self.by_cpu.insert(number, timer);
                }
            }
            cpus.pop();
        }
        Ok(())
    }
}

fn explain(cpu: u32, error: &std::io::Error) -> anyhow::Error {
    let advice = match error.raw_os_error() {
        // Debian's kernels add that level.
        Some(libc::EACCES) => "; with kernel.perf_event_paranoid above 2, grant CAP_SYS_ADMIN",
        Some(libc::EPERM) => "; grant CAP_IPC_LOCK or raise `ulimit -l`, or check for seccomp",
        _ => "",
    };
    of_kind(error.kind(), anyhow!("cannot open perf events on CPU {cpu}: {error}{advice}"))
}
