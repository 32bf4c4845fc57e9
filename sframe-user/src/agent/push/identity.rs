//! What tells series and repeats apart, in either protocol.

use uuid::Uuid;

use crate::profile::{Label, LabelValue, Sample, label};

/// The labels that say where a sample's process runs.
pub fn origin(sample: &Sample) -> impl Iterator<Item = (&str, &str)> {
    sample.labels.iter().filter_map(|Label { key, value }| match value {
        LabelValue::Text(text) if key != label::PROCESS && key != label::THREAD => {
            (!text.is_empty()).then_some((key.as_str(), text.as_str()))
        }
        _ => None,
    })
}

/// An id that is the same whenever the same content is sent, so that a store can tell a repeat.
pub fn content_id(content: &[u8]) -> Uuid {
    const NAMESPACE: Uuid = Uuid::from_u128(0x5c1d_8e0a_73b4_4f62_9a57_e6d2_01c8_3bf9);
    // SHA-1 is slow enough to show in the agent's CPU time.
    Uuid::new_v5(&NAMESPACE, &xxhash_rust::xxh3::xxh3_128(content).to_le_bytes())
}
