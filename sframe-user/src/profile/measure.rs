//! What a profile's values mean.

use std::time::Duration;

use super::{ValueType, label};
use crate::sampler::stacks::Trigger;

#[derive(Default)]
pub enum Measure {
    #[default]
    Cpu,
    OffCpu,
    Wall,
    Event(&'static str),
    /// `probes` has a name for each probe's number.
    Hits {
        probes: Vec<String>,
        has_values: bool,
        every: u32,
    },
    /// The time that calls took.
    Latency {
        probes: Vec<String>,
    },
    /// The bytes that are still held.
    Held {
        probes: Vec<String>,
    },
}

impl Measure {
    /// The count, and then what the samples' own values add up to, if they have any.
    pub(super) fn sample_types(&self) -> Vec<ValueType> {
        let samples = ValueType::new("samples", "count");
        match self {
            Self::Hits { has_values: false, .. } => vec![ValueType::new("hits", "count")],
            Self::Hits { .. } => {
                vec![ValueType::new("hits", "count"), ValueType::new("value", "count")]
            }
            Self::Latency { .. } => {
                vec![ValueType::new("calls", "count"), ValueType::new("latency", "nanoseconds")]
            }
            Self::Held { .. } => vec![
                ValueType::new("inuse_objects", "count"),
                ValueType::new("inuse_space", "bytes"),
            ],
            Self::Cpu => vec![samples, ValueType::cpu()],
            Self::OffCpu => vec![samples, ValueType::new("off_cpu", "nanoseconds")],
            Self::Wall => vec![samples, ValueType::new("wall", "nanoseconds")],
            Self::Event(name) => vec![samples, ValueType::new(&name.replace('-', "_"), "count")],
        }
    }

    /// What lies between two samples.
    pub(super) fn period(&self, timer: Duration) -> (i64, ValueType) {
        let mut types = self.sample_types();
        match self {
            Self::Cpu | Self::Wall => {
                (timer.as_nanos().try_into().unwrap_or(i64::MAX), types.remove(1))
            }
            Self::OffCpu | Self::Event(_) | Self::Latency { .. } | Self::Held { .. } => {
                (1, types.remove(1))
            }
            Self::Hits { every, .. } => ((*every).into(), types.remove(0)),
        }
    }

    /// A label's key and value, where samples have several kinds of trigger.
    pub(super) fn label(&self, trigger: Trigger) -> Option<(&'static str, &str)> {
        match (self, trigger) {
            (Self::Wall, Trigger::Counter) => Some((label::STATE, "running")),
            (Self::Wall | Self::Cpu, Trigger::Blocked) => Some((label::STATE, "blocked")),
            (Self::Wall, _) => Some((label::STATE, "runnable")),
            (
                Self::Hits { probes, .. } | Self::Latency { probes } | Self::Held { probes },
                Trigger::Probe(number),
            ) => Some((label::PROBE, probes.get(number as usize)?)),
            _ => None,
        }
    }
}
