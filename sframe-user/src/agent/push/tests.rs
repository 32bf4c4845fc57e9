use std::{
    collections::BTreeMap,
    time::{Duration, UNIX_EPOCH},
};

use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use prost::Message;

use super::{
    Backend, Credentials,
    Protocol::{self, Otlp, Pyroscope},
    client::endpoint,
    parts::{MAX_BYTES, Part, Parts},
    protocol::Verdict,
    pyroscope::{PushRequest, Series},
    reply::Reply,
    retry,
};
use crate::{
    profile::{
        Function, Label, LabelValue, Line, Location, Mapping, Profile, Sample, ValueType,
        output::pprof::proto as pprof,
    },
    sys::{file::FileOffset, http},
};

/// Location `n` is in the function `f{n}`.
fn profile(functions: u32, samples: Vec<Sample>) -> Profile {
    let cpu = ValueType::new("cpu", "nanoseconds");
    let location = |function: u32| Location {
        mapping: Some(0),
        address: 0x10 + u64::from(function),
        lines: vec![Line { function, line: 7 }],
    };
    Profile {
        start: UNIX_EPOCH + Duration::from_nanos(0x0102_0304_0506_0708),
        duration: Duration::from_nanos(100),
        period: 50,
        timeline: None,
        period_type: cpu.clone(),
        sample_types: vec![ValueType::new("samples", "count"), cpu],
        samples,
        locations: (0..functions).map(location).collect(),
        functions: (0..functions).map(|n| Function::named(format!("f{n}"))).collect(),
        mappings: vec![Mapping {
            path: "/a".into(),
            build_id: "ab".into(),
            addresses: 0x10..0x70,
            file_offset: FileOffset(4),
        }],
    }
}

fn sample(stack: impl IntoIterator<Item = u32>, count: i64, labels: &[(&str, &str)]) -> Sample {
    let label = |&(key, value): &(&str, &str)| Label {
        key: key.into(),
        value: LabelValue::Text(value.into()),
    };
    Sample {
        locations: stack.into_iter().collect(),
        values: vec![count, count * 50],
        labels: labels.iter().map(label).collect(),
    }
}

fn split(parts: &Parts, mut sent: usize, max_bytes: usize) -> Vec<Part> {
    let next = || parts.after(sent, max_bytes).unwrap().inspect(|part| sent += part.samples);
    std::iter::from_fn(next).collect()
}

fn only_body(protocol: Protocol, profile: Profile) -> Vec<u8> {
    let mut parts = split(&Parts::new(protocol, profile), 0, MAX_BYTES);
    assert_eq!(parts.len(), 1);
    parts.remove(0).body
}

type Opened = (BTreeMap<String, String>, pprof::Profile);

fn open_series(body: &[u8]) -> Vec<Opened> {
    let open = |series: &Series| {
        let labels: BTreeMap<_, _> =
            series.labels.iter().map(|it| (it.name.clone(), it.value.clone())).collect();
        assert_eq!(labels.len(), series.labels.len());
        (labels, Message::decode(&series.samples[0].raw_profile[..]).unwrap())
    };
    PushRequest::decode(body).unwrap().series.iter().map(open).collect()
}

fn open_envelope(body: &[u8]) -> Opened {
    let [only] = open_series(body).try_into().unwrap_or_else(|_| panic!("not one series"));
    only
}

/// Version 1.10 renumbered fields under the same path, and a mismatch decodes without an error. So
/// the expected bytes are spelt out from the specification's numbers, without the crate.
#[test]
fn otlp_has_the_golden_bytes() {
    fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
        let mut bytes = vec![number << 3 | 2];
        prost::encode_length_delimiter(parts.concat().len(), &mut bytes).unwrap();
        [bytes, parts.concat()].concat()
    }
    let text = |value: &str| field(2, &[&field(1, &[value.as_bytes()])]);

    let labels = [("service", "api"), ("thread", "io")];
    let body = only_body(Otlp, profile(3, vec![sample([2, 0], 9, &labels)]));
    let request = ExportProfilesServiceRequest::decode(&body[..]).unwrap();
    let id = &request.resource_profiles[0].scope_profiles[0].profiles[0].profile_id;
    assert_eq!(id.len(), 16);

    let profile = field(
        2,
        &[
            b"\x0a\x04\x08\x01\x10\x02",                 // sample_type
            b"\x12\x08\x08\x01\x12\x01\x01\x22\x01\x09", // samples: stack, attributes, values
            b"\x19\x08\x07\x06\x05\x04\x03\x02\x01",     // time_unix_nano
            b"\x20\x64",                                 // duration_nano
            b"\x2a\x04\x08\x03\x10\x04",                 // period_type
            b"\x30\x32",                                 // period
            &field(7, &[id]),
        ],
    );
    let resource = field(1, &[&field(1, &[b"\x0a\x0cservice.name", &text("api")])]);
    let scope = field(2, &[b"\x0a\x08\x0a\x06sframe", &profile]);
    let strings = ",samples,count,cpu,nanoseconds,thread.name,profile.frame.type,f2,f0,\
                   process.executable.build_id.gnu,/a";
    let strings: Vec<_> = strings.split(',').flat_map(|it| field(5, &[it.as_bytes()])).collect();
    let dictionary = field(
        2,
        &[
            b"\x0a\x00\x0a\x0b\x08\x10\x10\x70\x18\x04\x20\x0a\x2a\x01\x03", // mappings
            b"\x12\x00\x12\x0d\x08\x01\x10\x12\x1a\x04\x08\x01\x10\x07\x22\x01\x02", // locations
            b"\x12\x0d\x08\x01\x10\x10\x1a\x04\x08\x02\x10\x07\x22\x01\x02",
            b"\x1a\x00\x1a\x04\x08\x07\x10\x07\x1a\x04\x08\x08\x10\x08", // functions
            &field(4, &[&field(1, &[&[0; 16]]), &field(2, &[&[0; 8]])]),
            &strings,
            b"\x32\x00", // attributes
            &field(6, &[b"\x08\x05", &text("io")]),
            &field(6, &[b"\x08\x06", &text("native")]),
            &field(6, &[b"\x08\x09", &text("ab")]),
            b"\x3a\x00\x3a\x04\x0a\x02\x01\x02", // stacks
        ],
    );
    assert_eq!(body, [field(1, &[&resource, &scope]), dictionary].concat());
}

#[test]
fn parts_keep_to_the_limits_and_resume_exactly_at_any_size() {
    let large = || {
        let mut random = fastrand::Rng::with_seed(7);
        let samples = (1..=24_000).map(|count| {
            let (service, depth) = if count % 4 == 0 { ("deep", 200) } else { ("wide", 3) };
            let stack: Vec<_> = (0..depth).map(|_| random.u32(..5000)).collect();
            sample(stack, count, &[("service", service)])
        });
        profile(5000, samples.collect())
    };
    let counts = |protocol, part: &Part| -> Vec<i64> {
        if protocol == Pyroscope {
            let profiles = open_series(&part.body).into_iter().map(|(_, profile)| profile.sample);
            let profiles = profiles.inspect(|samples| assert!(samples.len() <= 16_000));
            return profiles.flatten().map(|it| it.value[0]).collect();
        }
        let request = ExportProfilesServiceRequest::decode(&part.body[..]).unwrap();
        let profiles = request.resource_profiles.iter().map(|it| &it.scope_profiles[0].profiles[0]);
        profiles.flat_map(|it| &it.samples).map(|it| it.values[0]).collect()
    };
    for protocol in [Pyroscope, Otlp] {
        let whole = split(&Parts::new(protocol, large()), 0, MAX_BYTES);
        assert!(whole.iter().all(|it| it.body.len() <= MAX_BYTES));

        let after_restart = Parts::new(protocol, large());
        let again = after_restart.after(whole[0].samples, MAX_BYTES).unwrap().unwrap();
        assert!(again.body == whole[1].body);

        let rest = split(&after_restart, whole[0].samples, MAX_BYTES / 2);
        assert!(rest.iter().all(|it| it.body.len() <= MAX_BYTES / 2));
        let mut sent: Vec<_> =
            whole[..1].iter().chain(&rest).flat_map(|it| counts(protocol, it)).collect();
        sent.sort_unstable();
        assert!(sent.into_iter().eq(1..=24_000));
    }
}

#[test]
fn pyroscope_gets_each_series_with_threads_added_up() {
    let on = |pod, thread| sample([0], 1, &[("pod", pod), ("process", "app"), ("thread", thread)]);
    let parts = Parts::new(Pyroscope, profile(1, vec![on("a", "1"), on("b", "1"), on("a", "2")]));
    let series =
        open_series(&split(&parts, 0, MAX_BYTES)[0].body).into_iter().map(|(labels, profile)| {
            assert_eq!(labels["service_name"], "unknown_service");
            assert_eq!((profile.sample.len(), profile.sample[0].label.len()), (1, 1));
            (labels["pod"].clone(), profile.sample[0].value[0])
        });
    assert_eq!(series.collect::<Vec<_>>(), [("a".into(), 2), ("b".into(), 1)]);
}

#[test]
fn pyroscope_gets_labels_that_it_allows() {
    let (long, extra) = ("é".repeat(2000), Vec::from_iter((0..40).map(|n| format!("m{n}"))));
    let mut labels = vec![("service", "api"), ("service.name", "other"), ("unit", &long)];
    labels.extend([("app.kubernetes.io/name", "a\n"), ("__name__", "x"), ("1st", "x")]);
    labels.extend(extra.iter().map(|key| (key.as_str(), "x")));
    let (labels, _) =
        open_envelope(&only_body(Pyroscope, profile(1, vec![sample([0], 1, &labels)])));
    assert_eq!(labels.len(), 29);
    assert_eq!([&labels["__name__"], &labels["service_name"]], ["process_cpu", "api"]);
    assert_eq!(labels["app_kubernetes_io_name"], "a\u{fffd}");
    assert_eq!(labels["unit"], "é".repeat(1024));
    assert!(labels.contains_key("label___name__") && labels.contains_key("label_1st"));
}

#[test]
fn a_stack_too_deep_for_pyroscope_keeps_its_leaf_and_says_so() {
    let samples = vec![sample(0..1001, 1, &[]), sample(0..1000, 1, &[])];
    let (_, sent) = open_envelope(&only_body(Pyroscope, profile(1001, samples)));
    let name = |location: u64| {
        let function = sent.location[location as usize - 1].line[0].function_id;
        sent.string_table[sent.function[function as usize - 1].name as usize].as_str()
    };
    let ends = sent.sample.iter().map(|it| &it.location_id);
    let ends: Vec<_> = ends.map(|ids| (ids.len(), name(ids[0]), name(ids[999]))).collect();
    assert_eq!(ends, [(1000, "f0", "[incomplete: too_deep]"), (1000, "f0", "f999")]);
}

#[test]
fn each_protocol_retries_its_own_statuses() {
    let judge = |protocol: Protocol, status: u16, body: &str| {
        protocol.judge(&Reply {
            status: status.try_into().unwrap(),
            retry_after: None,
            body: body.into(),
            sent_bytes: 0,
            secrets: Default::default(),
        })
    };
    let statuses = [200, 302, 400, 401, 403, 404, 413, 415, 422, 429, 500, 501, 502, 503, 504, 505];
    let retried = |protocol| {
        Vec::from_iter(statuses.into_iter().filter(|&it| judge(protocol, it, "") == Verdict::Retry))
    };
    assert_eq!(retried(Otlp), [302, 401, 403, 404, 429, 502, 503, 504]);
    assert_eq!(retried(Pyroscope), [302, 401, 403, 404, 429, 500, 502, 503, 504, 505]);
    assert_eq!(judge(Pyroscope, 429, "Maximum active series limit exceeded"), Verdict::Refused);
}

#[test]
fn the_path_is_added_once() {
    let url = |text: &str| endpoint(Otlp, text).map(|url| url.to_string()).ok();
    for base in ["", "/", "/v1development/profiles", "/v1development/profiles/"] {
        assert_eq!(url(&format!("http://h:1{base}")).unwrap(), "http://h:1/v1development/profiles");
    }
    assert_eq!(url("https://[::1]/a?b").unwrap(), "https://[::1]/a/v1development/profiles?b");
    for bad in ["", "h:1", "grpc://h", "http://", "http://:1", "http://h:99999", "http://u@h"] {
        assert_eq!(url(bad), None, "{bad}");
    }
}

#[test]
fn waits_are_bounded() {
    let (now, seconds) = (UNIX_EPOCH + Duration::from_secs(10), Duration::from_secs);
    let retry_after = |text| retry::parse_retry_after(text, now);
    assert_eq!(retry_after("7"), Some(seconds(7)));
    assert_eq!(retry_after("Thu, 01 Jan 1970 00:00:30 GMT"), Some(seconds(20)));
    assert_eq!(retry_after("Thu, 01 Jan 1970 00:00:01 GMT"), Some(seconds(0)));
    assert_eq!(retry_after("18446744073709551615"), Some(seconds(3600)));
    assert_eq!(retry_after("soon"), None);
    assert!((seconds(2)..=seconds(4)).contains(&http::backoff(3)));
    assert!((seconds(30)..=seconds(60)).contains(&http::backoff(u32::MAX)));
    assert!(retry::jitter(Duration::MAX) <= seconds(30));
}

#[test]
fn a_thousand_series_share_few_requests_and_no_parts_share_a_timestamp() {
    let small = (0..1000).map(|n| sample(0..40, 1, &[("service", &format!("s{n}"))]));
    let large = (0..40_000).map(|n| sample([n % 200, n / 200], 1, &[("service", "large")]));
    let whole =
        Profile { duration: Duration::from_secs(15), ..profile(200, small.chain(large).collect()) };
    let parts = split(&Parts::new(Pyroscope, whole), 0, MAX_BYTES);
    // The server takes two requests a second.
    assert!(
        parts.len() <= 6 && parts.iter().all(|it| it.body.len() <= MAX_BYTES),
        "{}",
        parts.len()
    );
    let mut kept = BTreeMap::new();
    for (labels, profile) in parts.iter().flat_map(|it| open_series(&it.body)) {
        let count: i64 = profile.sample.iter().map(|it| it.value[0]).sum();
        kept.insert((labels["service_name"].clone(), profile.time_nanos / 1_000_000), count);
    }
    assert_eq!((kept.len(), kept.values().sum()), (1003, 41_000));
}

#[test]
fn credentials_leave_the_machine_unencrypted_only_if_allowed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "X-Key: secret").unwrap();
    let target = |url, allows_plaintext| {
        let headers_file = Some(file.path().to_owned());
        let credentials = Credentials { headers_file, allows_plaintext, ..Credentials::default() };
        Backend::new(Otlp, url, None, credentials).map(drop).map_err(|error| error.to_string())
    };
    assert!(target("http://a.example", false).unwrap_err().contains("--otlp-allow-plaintext"));
    for (url, is_allowed) in
        [("http://a.example", true), ("https://a.example", false), ("http://[::1]", false)]
    {
        assert_eq!(target(url, is_allowed), Ok(()));
    }
}

#[test]
fn otlp_tells_a_script_frames_type() {
    let mut profile = profile(3, vec![sample([2, 0], 9, &[])]);
    profile.mappings[0].path = "[python]".to_owned();
    let body = only_body(Otlp, profile);
    assert!(memchr::memmem::find(&body, b"\x0a\x07cpython").is_some());
}
