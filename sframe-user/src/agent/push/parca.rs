//! Parca's WriteRaw, as JSON.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use super::identity::{label_name, origin, series_name};
use crate::{
    profile::{
        Label, Merger, Profile, Sample, label,
        output::{self, Format},
    },
    sys::text::printable,
};

/// The server drops the labels of samples, so the process is among those of the series.
fn labels(sample: &Sample) -> impl Iterator<Item = (&str, &str)> {
    let process = sample.text_label(label::PROCESS).filter(|it| !it.is_empty());
    origin(sample).chain(process.map(|name| (label::PROCESS, name)))
}

pub fn is_same_series(a: &Sample, b: &Sample) -> bool {
    labels(a).eq(labels(b))
}

/// One series, and a comma.
pub fn encode(profile: &Profile, samples: &[Sample], offset: Duration) -> Result<Vec<u8>> {
    let no_labels: Arc<[Label]> = Arc::new([]);
    let bare = |sample: &Sample| Sample {
        locations: Arc::clone(&sample.locations),
        values: sample.values.clone(),
        labels: Arc::clone(&no_labels),
    };
    let mut merger = Merger::like(profile);
    merger.add_samples(profile, &samples.iter().map(bare).collect::<Vec<_>>())?;
    let excerpt = Profile { start: profile.start + offset, ..merger.finish() };

    let mut pairs = vec![("__name__".to_owned(), series_name(profile))];
    pairs.extend(labels(&samples[0]).map(|(key, value)| (label_name(key), value)));
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs.dedup_by(|a, b| a.0 == b.0);
    let pairs = pairs.iter().map(|(name, value)| json!({"name": name, "value": printable(value)}));
    let series = json!({
        "labels": {"labels": Vec::from_iter(pairs)},
        "samples": [{"rawProfile": BASE64_STANDARD.encode(output::encode(&excerpt, Format::Pprof)?)}],
    });
    Ok(format!("{series},").into_bytes())
}

/// The request with these series, which may be none.
pub fn envelope(series: &[u8]) -> Vec<u8> {
    [b"{\"series\":[", series.strip_suffix(b",").unwrap_or(series), b"],\"normalized\":true}"]
        .concat()
}
