//! OTLP profiles, in the layout of opentelemetry-proto 1.10.

use std::time::{Duration, UNIX_EPOCH};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use opentelemetry_proto::tonic::{
    collector::profiles::v1development::{
        ExportProfilesServiceRequest, ExportProfilesServiceResponse,
    },
    common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value::Value},
    profiles::v1development as proto,
    resource::v1::Resource,
};
use prost::Message;

use super::identity::{content_id, origin};
use crate::{
    profile::{Function, Kind, Mapping, Profile, Sample, ValueType, label},
    sys::text::printable,
};

/// Each run of samples with the same labels, apart from the thread's, is one resource.
pub fn encode(profile: &Profile, samples: &[Sample]) -> Vec<u8> {
    let mut dictionary = Dictionary::new(profile);
    let resources = samples.chunk_by(|a, b| process(a) == process(b) && origin(a).eq(origin(b)));
    let resource_profiles = resources.map(|samples| proto::ResourceProfiles {
        resource: Some(resource(&samples[0])),
        scope_profiles: vec![proto::ScopeProfiles {
            scope: Some(InstrumentationScope { name: "sframe".into(), ..Default::default() }),
            profiles: vec![dictionary.profile(samples)],
            ..Default::default()
        }],
        ..Default::default()
    });
    let mut request = ExportProfilesServiceRequest {
        resource_profiles: resource_profiles.collect(),
        dictionary: Some(dictionary.finish()),
    };
    let whole = content_id(&request.encode_to_vec());
    for (index, resource) in (0u32..).zip(&mut request.resource_profiles) {
        let id = content_id(&[whole.as_bytes(), &index.to_le_bytes()[..]].concat());
        resource.scope_profiles[0].profiles[0].profile_id = id.as_bytes().to_vec();
    }
    request.encode_to_vec()
}

/// The server's reason, if the body of a success says that it rejected something.
pub fn rejection(body: &[u8]) -> Option<String> {
    let partial = ExportProfilesServiceResponse::decode(body).ok()?.partial_success?;
    (partial.rejected_profiles > 0).then_some(partial.error_message)
}

/// The text in the body of an error, which is a `google.rpc.Status`.
pub fn status_message(body: &[u8]) -> Option<String> {
    #[derive(Message)]
    struct RpcStatus {
        #[prost(string, tag = "2")]
        message: String,
    }
    RpcStatus::decode(body).ok().map(|status| status.message).filter(|text| !text.is_empty())
}

fn process(sample: &Sample) -> Option<&str> {
    sample.text_label(label::PROCESS)
}

fn resource(sample: &Sample) -> Resource {
    let is_in_pod = sample.text_label(label::POD).is_some();
    let conventional = |key| match key {
        label::SERVICE => "service.name",
        label::HOST => "host.name",
        label::PROCESS => "process.executable.name",
        label::CGROUP => "process.linux.cgroup",
        label::CONTAINER_ID => "container.id",
        label::CONTAINER if is_in_pod => "k8s.container.name",
        label::CONTAINER => "container.name",
        label::IMAGE => "container.image.name",
        label::NAMESPACE => "k8s.namespace.name",
        label::POD => "k8s.pod.name",
        other => other,
    };
    let labels = origin(sample).chain(process(sample).map(|name| (label::PROCESS, name)));
    let mut labels: Vec<_> = labels.map(|(key, value)| (conventional(key), key, value)).collect();
    // A label that the user spelt as the convention does wins over ours.
    labels.sort_by_key(|&(name, key, _)| (name, name != key));
    labels.dedup_by_key(|&mut (name, ..)| name);
    let attribute = |(name, _, value)| KeyValue {
        key: printable(name),
        value: Some(text(value)),
        ..Default::default()
    };
    Resource { attributes: labels.into_iter().map(attribute).collect(), ..Default::default() }
}

fn text(value: &str) -> AnyValue {
    AnyValue { value: Some(Value::StringValue(printable(value))) }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Entry 0 is the empty value, and so is not held.
struct Table<T>(IndexSet<T, RandomState>);

impl<T: Eq + std::hash::Hash> Table<T> {
    fn new() -> Self {
        Self(IndexSet::default())
    }

    fn index(&mut self, entry: T) -> i32 {
        self.0.insert_full(entry).0 as i32 + 1
    }

    fn finish<U: Default>(self, convert: impl FnMut(T) -> U) -> Vec<U> {
        [U::default()].into_iter().chain(self.0.into_iter().map(convert)).collect()
    }
}

/// What a request's samples refer to, and nothing else. Entries are the profile's own indices.
struct Dictionary<'a> {
    profile: &'a Profile,
    stacks: Table<&'a [u32]>,
    strings: Table<&'a str>,
    /// The key's index, and the value.
    attributes: Table<(i32, &'a str)>,
}

impl<'a> Dictionary<'a> {
    fn new(profile: &'a Profile) -> Self {
        Self { profile, stacks: Table::new(), strings: Table::new(), attributes: Table::new() }
    }

    fn profile(&mut self, samples: &'a [Sample]) -> proto::Profile {
        let profile = self.profile;
        proto::Profile {
            sample_type: Some(self.value_type(&profile.sample_types[self.column()])),
            period_type: (!profile.is_off_cpu()).then(|| self.value_type(&profile.period_type)),
            period: if profile.is_off_cpu() { 0 } else { profile.period },
            samples: samples.iter().map(|sample| self.sample(sample)).collect(),
            time_unix_nano: profile.start.duration_since(UNIX_EPOCH).map_or(0, nanoseconds),
            duration_nano: nanoseconds(profile.duration),
            ..Default::default()
        }
    }

    /// A count of samples has its time in the period. A count of waits tells nothing.
    fn column(&self) -> usize {
        usize::from(self.profile.is_off_cpu())
    }

    fn sample(&mut self, sample: &'a Sample) -> proto::Sample {
        let thread = sample.text_label(label::THREAD).unwrap_or_default();
        let stack = &sample.locations[..];
        proto::Sample {
            stack_index: if stack.is_empty() { 0 } else { self.stacks.index(stack) },
            attribute_indices: Vec::from_iter(self.attribute("thread.name", thread)),
            values: vec![sample.values[self.column()]],
            ..Default::default()
        }
    }

    fn string(&mut self, text: &'a str) -> i32 {
        if text.is_empty() { 0 } else { self.strings.index(text) }
    }

    fn attribute(&mut self, key: &'static str, value: &'a str) -> Option<i32> {
        (!value.is_empty()).then(|| self.attributes.index((self.strings.index(key), value)))
    }

    fn value_type(&mut self, value: &'a ValueType) -> proto::ValueType {
        proto::ValueType {
            type_strindex: self.string(&value.name),
            unit_strindex: self.string(&value.unit),
        }
    }

    fn function(&mut self, function: &'a Function) -> proto::Function {
        proto::Function {
            name_strindex: self.string(&function.name),
            system_name_strindex: self.string(&function.system_name),
            filename_strindex: self.string(&function.source_file),
            start_line: 0,
        }
    }

    fn mapping(&mut self, mapping: &'a Mapping) -> proto::Mapping {
        let build_id = self.attribute("process.executable.build_id.gnu", &mapping.build_id);
        proto::Mapping {
            memory_start: mapping.addresses.start,
            memory_limit: mapping.addresses.end,
            file_offset: mapping.file_offset.0,
            filename_strindex: self.string(&mapping.path),
            attribute_indices: Vec::from_iter(build_id),
        }
    }

    fn finish(mut self) -> proto::ProfilesDictionary {
        let profile = self.profile;
        let (mut locations, mut functions, mut mappings) =
            (Table::new(), Table::new(), Table::new());
        let stacks = std::mem::replace(&mut self.stacks, Table::new());
        let stack_table = stacks.finish(|stack| proto::Stack {
            location_indices: stack.iter().map(|&at| locations.index(at)).collect(),
        });
        let location_table = locations.finish(|at| {
            let location = &profile.locations[at as usize];
            let kind = match profile.kind_of(location) {
                Kind::Native => "native",
                Kind::Kernel => "kernel",
                Kind::Script(language) => language.frame_type,
            };
            let lines = location.lines.iter().map(|line| proto::Line {
                function_index: functions.index(line.function),
                line: line.line.into(),
                column: 0,
            });
            proto::Location {
                mapping_index: location.mapping.map_or(0, |at| mappings.index(at)),
                address: location.address,
                lines: lines.collect(),
                attribute_indices: Vec::from_iter(self.attribute("profile.frame.type", kind)),
            }
        });
        proto::ProfilesDictionary {
            stack_table,
            location_table,
            function_table: functions.finish(|at| self.function(&profile.functions[at as usize])),
            mapping_table: mappings.finish(|at| self.mapping(&profile.mappings[at as usize])),
            link_table: vec![proto::Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            attribute_table: self.attributes.finish(|(key_strindex, value)| {
                proto::KeyValueAndUnit { key_strindex, value: Some(text(value)), unit_strindex: 0 }
            }),
            string_table: self.strings.finish(printable),
        }
    }
}
