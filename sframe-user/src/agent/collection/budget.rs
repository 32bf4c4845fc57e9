//! Shares out `--memory-limit`, and sheds detail when the shares do not hold.

use std::time::{Duration, Instant};

use crate::{
    names::Detail,
    profile::{Recorder, Room},
    sampler::kernel::{Buffers, MAX_TABLE_BYTES, MIN_TABLE_BYTES},
    sys::memory,
};

pub const MIN_LIMIT: u64 = 48 << 20;
/// For code, thread stacks, the state of processes, and that of a few CPUs.
const BASE_BYTES: u64 = 16 << 20;
/// How long memory must have been ample before detail comes back.
const RECOVERY_TIME: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Budget {
    pub limit: u64,
    /// What is left of that after the cost of many CPUs.
    shared: u64,
    pub table_bytes: u32,
}

impl Budget {
    pub fn new(limit: u64, table_bytes: Option<u32>, cpu_bytes: u64) -> anyhow::Result<Self> {
        let for_cpus = cpu_bytes.saturating_sub(BASE_BYTES / 4);
        let shared = limit.saturating_sub(for_cpus);
        anyhow::ensure!(
            shared >= MIN_LIMIT / 2,
            "this machine's CPUs alone take {} MiB: raise --memory-limit to {}M or more",
            cpu_bytes >> 20,
            (for_cpus + MIN_LIMIT).div_ceil(1 << 20)
        );
        let share = (shared / 32).clamp(MIN_TABLE_BYTES.into(), MAX_TABLE_BYTES.into());
        let table_bytes = table_bytes.unwrap_or(share as u32);
        anyhow::ensure!(
            u64::from(table_bytes) <= (limit / 4).min(shared / 2),
            "--table-memory can be at most a quarter of --memory-limit"
        );
        Ok(Self { limit, shared, table_bytes })
    }

    pub(super) fn buffers(self) -> Buffers {
        Buffers {
            are_samples_rare: true,
            max_ring_bytes: self.shared / 24,
            queue_bytes: (self.shared / 8) as usize,
            script_bytes: (self.shared / 24) as usize,
        }
    }

    /// What is read from files gets what the other shares leave.
    pub(super) fn limit_reservations(self) {
        let Buffers { max_ring_bytes, queue_bytes, script_bytes, .. } = self.buffers();
        let maps = u64::from(self.table_bytes) + max_ring_bytes;
        // Stacks are held twice while an interval is added up and written.
        let profiles = 2 * self.room().bytes + self.store_bytes();
        let others = BASE_BYTES + maps + (queue_bytes + script_bytes) as u64 + profiles;
        memory::allow(self.shared.saturating_sub(others));
    }

    /// For the stacks of the open interval, and of those that wait for their names.
    pub(super) fn room(self) -> Room {
        Room::of(self.shared / 10)
    }

    /// An interval or a capture of this size ends early, so that there is room for the next.
    pub(super) fn profile_bytes(self) -> u64 {
        self.room().bytes / 3
    }

    /// For a sum of the store's files.
    pub fn sum_bytes(self) -> usize {
        (self.shared / 16).min(32 << 20) as usize
    }

    /// For profiles that wait in memory.
    pub fn store_bytes(self) -> u64 {
        self.shared / 32
    }
}

/// The most that has been given up for want of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shed {
    Nothing,
    /// What some large files would have told.
    LargeFiles,
    /// All source lines and inlined functions.
    Lines,
    /// All function names too.
    Names,
}

/// Reservations rest on estimates, and miss what grows with the machine. This checks the real sum.
pub(super) struct Governor {
    /// What the heap may take.
    room: u64,
    shed: Shed,
    last_tight: Instant,
    has_warned: bool,
}

impl Governor {
    pub fn new(budget: Budget, map_bytes: u64) -> Self {
        // Before Linux 6.4, the map of processes is reported as full, at 50 MiB.
        let at_most = u64::from(budget.table_bytes) + budget.shared / 8;
        let room = budget.shared - map_bytes.min(at_most);
        Self { room, shed: Shed::Nothing, last_tight: Instant::now(), has_warned: false }
    }

    pub fn shed(&self) -> Shed {
        self.shed.max(if memory::refusals() > 0 { Shed::LargeFiles } else { Shed::Nothing })
    }

    /// Sheds or restores a level of detail, and tells whether samples should leave memory now.
    pub fn is_short(&mut self, recorder: &mut Recorder) -> bool {
        if memory::refusals() > 0 && !std::mem::replace(&mut self.has_warned, true) {
            log::warn!("shedding detail from the largest files: raise --memory-limit to keep it");
        }
        let exceeds = |eighths: u64| memory::resident().anonymous > self.room / 8 * eighths;
        if !exceeds(4) {
            if self.shed != Shed::Nothing && self.last_tight.elapsed() > RECOVERY_TIME {
                log::warn!("memory is ample again: names and lines are back");
                self.change(Shed::Nothing, recorder);
            }
            return false;
        }
        self.last_tight = Instant::now();
        let is_short = exceeds(7) && {
            memory::release_free_memory();
            exceeds(7)
        };
        if is_short && self.shed != Shed::Names {
            let (shed, what) = match self.shed {
                Shed::Lines => (Shed::Names, "function names"),
                _ => (Shed::Lines, "source lines and inlined functions"),
            };
            log::warn!("close to --memory-limit: leaving out {what}");
            self.change(shed, recorder);
        }
        is_short
    }

    fn change(&mut self, shed: Shed, recorder: &mut Recorder) {
        self.shed = shed;
        recorder.set_detail(match shed {
            Shed::Nothing | Shed::LargeFiles => Detail::Lines,
            Shed::Lines => Detail::Functions,
            Shed::Names => Detail::Addresses,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampler::kernel::{CpuCount, Needs};

    #[test]
    fn the_cost_of_many_cpus_comes_out_of_the_limit() {
        let bytes = |cpus| CpuCount { possible: cpus, online: cpus }.bytes(Needs::default());
        let budget = |limit: u64, cpus| Budget::new(limit << 20, None, bytes(cpus));
        assert_eq!(budget(256, 4).unwrap().shared, 256 << 20);
        assert!(budget(256, 256).unwrap().shared + bytes(256) <= (256 << 20) + BASE_BYTES);
        let refusal = budget(48, 256).err().unwrap().to_string();
        let needed = refusal.split_once("--memory-limit to ").unwrap().1.split('M').next();
        assert!(budget(needed.unwrap().parse().unwrap(), 256).is_ok(), "{refusal}");
    }
}
