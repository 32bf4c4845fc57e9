//! What the number of CPUs costs.

use anyhow::{Result, anyhow};
use sframe_common::{config::SPARE_STATES, scratch::Scratch};

use super::{
    perf,
    triggers::{Needs, Switches},
};

#[derive(Clone, Copy)]
pub struct CpuCount {
    pub possible: u32,
    pub online: u32,
}

impl CpuCount {
    pub fn here() -> Result<Self> {
        let error = |(path, error)| anyhow!("cannot read {path}: {error}");
        Ok(Self {
            possible: aya::util::nr_cpus().map_err(error)? as u32,
            online: aya::util::online_cpus().map_err(error)?.len() as u32,
        })
    }

    /// How many walks can be under way.
    pub(super) fn states(self, needs: Needs) -> u32 {
        let claims_states = needs.probes > 0
            || needs.crashes
            || needs.snapshots
            || needs.switches != Switches::None;
        let spare_states = if needs.bursts || needs.snapshots { SPARE_STATES } else { 0 };
        self.possible + if claims_states { self.possible + spare_states } else { 0 }
    }

    /// Of those states, and of the rings of process events.
    pub fn bytes(self, needs: Needs) -> u64 {
        let rings = perf::ring_bytes(self.online as usize) as u64 * u64::from(self.online);
        u64::from(self.states(needs)) * size_of::<Scratch>() as u64 + rings
    }
}
