//! What the agent is to collect, and where it goes.

use std::{sync::Arc, time::Duration};

use super::{Budget, Labeller};
use crate::{
    agent::store::Store,
    sampler::kernel::{Needs, Switches},
};

pub struct Plan {
    /// Between two samples.
    pub period: Duration,
    pub interval: Duration,
    pub budget: Budget,
    pub labeller: Labeller,
    pub store: Arc<Store>,
    /// Waits are sampled if they have one.
    pub off_cpu_store: Option<Arc<Store>>,
    /// The keys of the goroutines' labels to keep.
    pub go_labels: Vec<String>,
}

/// What the kernel is to do for the agent, but for the sizes of its buffers.
pub fn needs(period: Duration, samples_waits: bool, reads_go_labels: bool) -> Needs {
    Needs {
        period: Some(period),
        switches: if samples_waits { Switches::Blocking } else { Switches::None },
        wait_period: samples_waits.then_some(period),
        go_labels: reads_go_labels,
        ..Needs::default()
    }
}
