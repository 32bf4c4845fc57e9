//! Pyroscope's Push API: a pprof profile in an envelope of labels.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use prost::Message;
use sframe_common::stop::Stop;

use super::identity::{content_id, label_name, origin, series_name};
use crate::{
    profile::{Merger, Profile, Sample, label, mark, output::pprof},
    sys::text::printable,
};

const MAX_FRAMES: usize = 1000;
/// The server allows 30, and makes one more of the samples' `process`.
const MAX_LABELS: usize = 29;
const MAX_VALUE_BYTES: usize = 2048;
/// The last to go when there are too many labels.
const MAIN_LABELS: [&str; 6] =
    [label::HOST, label::NAMESPACE, label::POD, label::CONTAINER, label::WORKLOAD, label::UNIT];

#[derive(Message)]
pub struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
}

#[derive(Message)]
pub struct Series {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<RawSample>,
}

#[derive(Message)]
pub struct LabelPair {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub struct RawSample {
    #[prost(bytes, tag = "1")]
    pub raw_profile: Vec<u8>,
    #[prost(string, tag = "2")]
    pub id: String,
}

pub fn is_same_series(a: &Sample, b: &Sample) -> bool {
    origin(a).eq(origin(b))
}

/// Unlike the rate limit, which has the same status, this one does not pass with waiting.
pub fn is_series_limit(body: &[u8]) -> bool {
    memchr::memmem::find(body, b"series limit").is_some()
}

/// The samples are of one series. Of its profiles with one timestamp the server keeps only one,
/// which makes a repeat harmless, and takes an `offset` for each part.
pub fn encode(profile: &Profile, samples: &[Sample], offset: Duration) -> Result<Vec<u8>> {
    let mut raw_profile = Vec::new();
    pprof::write(
        &Profile { start: profile.start + offset, ..excerpt(profile, samples)? },
        &mut raw_profile,
    )?;
    let mut series = Series {
        labels: series_labels(series_name(profile), &samples[0]),
        samples: vec![RawSample { raw_profile, id: String::new() }],
    };
    series.samples[0].id = content_id(&series.encode_to_vec()).to_string();
    Ok(PushRequest { series: vec![series] }.encode_to_vec())
}

/// A profile of these samples alone. The server makes a series of each value of a sample's label,
/// and allows a tenant only 5,000, so threads are added up.
fn excerpt(profile: &Profile, samples: &[Sample]) -> Result<Profile> {
    let by_process = |sample: &Sample| Sample {
        locations: Arc::clone(&sample.locations),
        values: sample.values.clone(),
        labels: sample.labels.iter().filter(|it| it.key == label::PROCESS).cloned().collect(),
    };
    let mut merger = Merger::like(profile);
    merger.add_samples(profile, &samples.iter().map(by_process).collect::<Vec<_>>())?;
    let mut excerpt = merger.finish();
    cut_deep_stacks(&mut excerpt);
    Ok(excerpt)
}

/// The server would cut off the leaves, and so put the time in functions that did not spend it.
fn cut_deep_stacks(profile: &mut Profile) {
    if profile.samples.iter().any(|it| it.locations.len() > MAX_FRAMES) {
        let marker = profile.add_mark(mark::incomplete(Stop::TooDeep.name()));
        for sample in profile.samples.iter_mut().filter(|it| it.locations.len() > MAX_FRAMES) {
            let kept = &sample.locations[..MAX_FRAMES - 1];
            sample.locations = kept.iter().copied().chain([marker]).collect();
        }
    }
}

fn series_labels(name: &str, sample: &Sample) -> Vec<LabelPair> {
    let (service, mut others): (Vec<_>, Vec<_>) =
        origin(sample).partition(|(key, _)| *key == label::SERVICE);
    others.sort_by_key(|&(key, _)| (!MAIN_LABELS.contains(&key), key));
    let service = service.first().map_or("unknown_service", |&(_, name)| name);
    let required = [("__name__".to_owned(), name), ("service_name".to_owned(), service)];
    let others = others.into_iter().map(|(key, value)| (label_name(key), value));

    let mut labels = Vec::<LabelPair>::new();
    for (name, value) in required.into_iter().chain(others) {
        let is_taken = name == label::PROCESS || labels.iter().any(|it| it.name == name);
        if !is_taken && labels.len() < MAX_LABELS {
            let mut value = printable(value);
            value.truncate(value.floor_char_boundary(MAX_VALUE_BYTES));
            labels.push(LabelPair { name, value });
        }
    }
    labels.sort_by(|a, b| a.name.cmp(&b.name));
    labels
}
