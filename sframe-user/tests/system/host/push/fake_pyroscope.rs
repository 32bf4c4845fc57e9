//! Pyroscope's Push API with its default limits. Where the real server would alter or drop data
//! without a word, this one refuses it, except for repeats.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use prost::Message;

use super::pprof;
use super::server::{Request, Response, Server};
use super::totals::Totals;

/// A larger request could never pass the rate limit.
const BURST_BYTES: usize = 2_000_000;
const MINUTE: i64 = 60_000_000_000;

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

#[derive(Clone, Message)]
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

impl Series {
    pub fn labels(&self) -> BTreeMap<&str, &str> {
        self.labels.iter().map(|it| (it.name.as_str(), it.value.as_str())).collect()
    }
}

pub fn answer(request: &Request) -> Response {
    if request.line != "POST /push.v1.PusherService/Push HTTP/1.1" {
        Response::new(404, "")
    } else if request.headers.get("content-type").is_none_or(|it| it != "application/proto") {
        Response::new(415, "")
    } else if !request.headers.contains_key("x-scope-orgid") {
        Response::new(401, "no org id")
    } else if request.body.len() > BURST_BYTES {
        Response::new(429, "push rate limit exceeded")
    } else if let Err(error) = check(&request.body) {
        Response::new(400, &format!("{error:#}"))
    } else {
        // It answers after its next flush.
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        thread::sleep(Duration::from_millis(500 - u64::from(now.subsec_millis() % 500)));
        Response::new(200, "")
    }
}

pub fn series(request: &Request) -> Vec<Series> {
    PushRequest::decode(&request.body[..]).unwrap().series
}

/// Of a series' profiles with one timestamp, only one is kept.
pub fn accepted(server: &Server) -> Totals {
    let (mut totals, mut seen) = (Totals::default(), BTreeSet::new());
    for series in server.answered(200).iter().flat_map(series) {
        for sample in &series.samples {
            let profile = pprof::Profile::decode(&sample.raw_profile[..]).unwrap();
            if seen.insert((format!("{:?}", series.labels()), profile.time_nanos)) {
                totals.add_pprof(&profile, &series.labels());
            }
        }
    }
    totals
}

fn check(body: &[u8]) -> Result<()> {
    let request = PushRequest::decode(body)?;
    ensure!(!request.series.is_empty(), "no series");
    for series in &request.series {
        let labels = series.labels();
        ensure!(labels.len() == series.labels.len(), "duplicate label");
        ensure!(labels.contains_key("__name__"), "no __name__");
        ensure!(labels.contains_key("service_name"), "no service_name");
        for (name, value) in &labels {
            // Old servers turn a dot into `_`, and Grafana's client relies on that.
            let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.".contains(&it));
            let starts_well = name.starts_with(|it: char| !it.is_ascii_digit());
            ensure!(is_plain && starts_well && name.len() <= 1024, "invalid label name {name}");
            ensure!(value.len() <= 2048, "label value too long");
        }
        for sample in &series.samples {
            uuid::Uuid::try_parse(&sample.id).ok().context("invalid id")?;
            check_profile(&pprof::Profile::decode(&sample.raw_profile[..])?, labels.len())?;
        }
    }
    Ok(())
}

fn check_profile(profile: &pprof::Profile, series_labels: usize) -> Result<()> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as i64;
    let window = now - 60 * MINUTE..now + 10 * MINUTE;
    ensure!(window.contains(&profile.time_nanos), "outside the ingestion window");
    ensure!(profile.sample.len() <= 16_000, "too many samples");
    let text = |at: i64| profile.string_table.get(at as usize).context("no such string");
    ensure!(text(0)?.is_empty(), "string 0 is not empty");
    ensure!(profile.period_type.is_some(), "no period type");
    for sample_type in &profile.sample_type {
        ensure!(!text(sample_type.name)?.contains('-'), "invalid sample type");
    }
    let functions: BTreeMap<_, _> = profile.function.iter().map(|it| (it.id, it.name)).collect();
    let locations: BTreeMap<_, _> = profile.location.iter().map(|it| (it.id, it)).collect();
    for location in locations.values() {
        let is_mapped = profile.mapping.iter().any(|it| it.id == location.mapping_id);
        ensure!(is_mapped || location.mapping_id == 0, "no such mapping");
        ensure!(!location.line.is_empty(), "a location without a function");
        for line in &location.line {
            text(*functions.get(&line.function_id).context("no such function")?)?;
        }
    }
    for sample in &profile.sample {
        ensure!(sample.value.len() == profile.sample_type.len(), "wrong number of values");
        ensure!(sample.value.iter().all(|&it| it > 0), "a value that is not positive");
        ensure!(sample.location_id.len() <= 1000, "stack too deep");
        ensure!(sample.location_id.iter().all(|it| locations.contains_key(it)), "no such location");
        ensure!(sample.label.iter().all(|it| it.str != 0), "a numeric label");
        ensure!(series_labels + sample.label.len() <= 30, "too many labels");
    }
    Ok(())
}
