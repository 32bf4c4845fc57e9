//! Starting and stopping a profiler.

use std::{path::PathBuf, time::Duration};

use anyhow::anyhow;

use super::{Error, ErrorKind, Profile};
use crate::{
    profile::{Room, Slicer},
    sampler::{kernel, process, stacks},
};

/// For the stacks that wait to be taken.
const ROOM_BYTES: u64 = 128 << 20;

/// What to sample. Child processes are included, future ones too.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Scope {
    /// Every process in the caller's PID namespace.
    All,
    /// Running processes, by PID.
    Processes(Vec<u32>),
    /// A cgroup v2 folder, and those below it.
    Cgroup(PathBuf),
    /// The programs that the caller starts from now on, from their first instruction.
    Children,
}

/// Which frames a process with an interpreter shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frames {
    /// A script's functions take the place of the native frame that runs them.
    #[default]
    Mixed,
    /// The same, without the interpreter's own functions that they call.
    Script,
    /// No script is read.
    Native,
}

/// Samples stacks on the CPU until it is stopped or dropped.
///
/// Up to 128 MiB of stacks wait to be [taken](Self::take). After that, new ones keep only their leaf,
/// and are incomplete for the reason `memory_limit`.
pub struct Profiler {
    sampler: stacks::Sampler,
    slicer: Slicer,
}

impl Profiler {
    /// Starts to sample each CPU `hertz` times a second.
    ///
    /// # Errors
    ///
    /// If the caller lacks privileges, the kernel lacks a feature, the scope does not exist, or the
    /// rate is 0 or above the kernel's limit.
    pub fn start(scope: Scope, hertz: u32) -> Result<Self, Error> {
        Self::start_with(scope, hertz, Frames::default())
    }

    /// The same, with a choice of frames.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub fn start_with(scope: Scope, hertz: u32, frames: Frames) -> Result<Self, Error> {
        let limit = kernel::max_frequency();
        if !(1..=limit).contains(&hertz) {
            let cause = anyhow!("the rate must be from 1 to {limit} Hz");
            return Err(Error::new(cause, ErrorKind::InvalidInput));
        }
        let start = || {
            let scope = match scope {
                Scope::All => kernel::Scope::All,
                Scope::Processes(ids) => {
                    kernel::Scope::Processes(process::processes_of_threads(&ids)?)
                }
                Scope::Cgroup(path) => kernel::Scope::Cgroup(path),
                Scope::Children => kernel::Scope::Launched,
            };
            let period = Duration::from_secs(1) / hertz;
            let slicer = Slicer::new(period, true, &Room::of(ROOM_BYTES));
            let frames = match frames {
                Frames::Mixed => kernel::Frames::Mixed,
                Frames::Script => kernel::Frames::Script,
                Frames::Native => kernel::Frames::Native,
            };
            let settings = kernel::Settings { frames, ..kernel::Settings::new(scope, None, false) };
            Ok(Self { sampler: stacks::Sampler::start(&settings, period, slicer.sink())?, slicer })
        };
        start().map_err(|cause| Error::new(cause, ErrorKind::Other))
    }

    /// The samples since the start or the last call. Those of the last 200 ms may come next time.
    pub fn take(&mut self) -> Profile {
        self.slicer.cut();
        Profile(self.slicer.next_slice().expect("a cut ends a slice").profile)
    }

    /// Stops sampling, and gives every sample that has not been taken.
    ///
    /// # Errors
    ///
    /// If one of the profiler's threads has failed.
    pub fn stop(mut self) -> Result<Profile, Error> {
        self.sampler.stop().map_err(|cause| Error::new(cause, ErrorKind::Other))?;
        Ok(self.take())
    }
}
