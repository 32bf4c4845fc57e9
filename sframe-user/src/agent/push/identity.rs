//! What tells series and repeats apart, in every protocol.

use uuid::Uuid;

use crate::profile::{Label, LabelValue, Profile, Sample, label};

const MAX_NAME_BYTES: usize = 1024;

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

pub fn series_name(profile: &Profile) -> &'static str {
    if profile.is_off_cpu() { "off_cpu" } else { "process_cpu" }
}

/// A name that every version of Pyroscope and Parca takes. Those that start with `__` are theirs.
pub fn label_name(key: &str) -> String {
    let mut name = key.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if name.is_empty() || name.starts_with("__") || name.starts_with(|it: char| it.is_numeric()) {
        name.insert_str(0, "label_");
    }
    name.truncate(MAX_NAME_BYTES);
    name
}
