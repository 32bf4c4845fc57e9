//! pprof files.
//!
//! Ids run from 1 in table order, which pprof does not need but Parca does.

pub mod proto;
pub mod wire;

use std::{
    io::{self, Write},
    time::{Duration, UNIX_EPOCH},
};

use flate2::{Compression, write::GzEncoder};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use crate::{
    profile::{Label, LabelValue, Line, Location, Profile, Sample, ValueType},
    sys::text::printable,
};

const SAMPLES_AT_ONCE: usize = 64;

pub fn write_compressed(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut file = GzEncoder::new(out, Compression::default());
    write(profile, &mut file)?;
    file.try_finish()
}

/// Messages that follow each other are one, so the samples need never all be in this form at once.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut strings = Strings(IndexSet::from_iter([""]));
    for samples in profile.samples.chunks(SAMPLES_AT_ONCE) {
        let sample = samples.iter().map(|it| sample(it, &mut strings)).collect();
        out.write_all(&proto::Profile { sample, ..Default::default() }.encode_to_vec())?;
    }
    out.write_all(&tables(profile, strings).encode_to_vec())
}

fn tables<'a>(profile: &'a Profile, mut strings: Strings<'a>) -> proto::Profile {
    // Readers show the last type unless they are told, and we show the first unless it is a count.
    let shown = Some(&profile.sample_types[0])
        .filter(|it| profile.sample_types.len() > 1 && !it.counts_samples());
    let functions = (1..).zip(&profile.functions).map(|(id, function)| proto::Function {
        id,
        name: strings.index(&function.name),
        system_name: strings.index(&function.system_name),
        filename: strings.index(&function.source_file),
    });
    proto::Profile {
        function: functions.collect(),
        location: (1..).zip(&profile.locations).map(|(id, it)| location(id, it)).collect(),
        mapping: mappings(profile, &mut strings),
        sample: Vec::new(),
        default_sample_type: shown.map_or(0, |it| strings.index(&it.name)),
        sample_type: profile.sample_types.iter().map(|it| value_type(it, &mut strings)).collect(),
        period_type: Some(value_type(&profile.period_type, &mut strings)),
        period: profile.period,
        time_nanos: nanoseconds(profile.start.duration_since(UNIX_EPOCH).unwrap_or_default()),
        duration_nanos: nanoseconds(profile.duration),
        string_table: strings.0.into_iter().map(printable).collect(),
    }
}

struct Strings<'a>(IndexSet<&'a str, RandomState>);

impl<'a> Strings<'a> {
    fn index(&mut self, text: &'a str) -> i64 {
        self.0.insert_full(text).0 as i64
    }
}

fn id(index: u32) -> u64 {
    u64::from(index) + 1
}

fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

fn value_type<'a>(value: &'a ValueType, strings: &mut Strings<'a>) -> proto::ValueType {
    proto::ValueType { name: strings.index(&value.name), unit: strings.index(&value.unit) }
}

fn sample<'a>(sample: &'a Sample, strings: &mut Strings<'a>) -> proto::Sample {
    let label = |Label { key, value }: &'a Label| {
        let (str, num) = match value {
            LabelValue::Text(text) => (strings.index(text), 0),
            LabelValue::Number(number) => (0, *number),
        };
        // The format cannot tell "" or 0 from no value, and strict readers refuse that.
        (str != 0 || num != 0).then(|| proto::Label { key: strings.index(key), str, num })
    };
    proto::Sample {
        location_id: sample.locations.iter().copied().map(id).collect(),
        value: sample.values.clone(),
        label: sample.labels.iter().filter_map(label).collect(),
    }
}

fn location(own_id: u64, location: &Location) -> proto::Location {
    let line = |it: &Line| proto::Line { function_id: id(it.function), line: it.line.into() };
    proto::Location {
        id: own_id,
        mapping_id: location.mapping.map_or(0, id),
        address: location.address,
        line: location.lines.iter().map(line).collect(),
    }
}

fn mappings<'a>(profile: &'a Profile, strings: &mut Strings<'a>) -> Vec<proto::Mapping> {
    let mut has_lines = vec![false; profile.mappings.len()];
    for location in &profile.locations {
        if let Some(mapping) = location.mapping {
            has_lines[mapping as usize] |= location.lines.iter().any(|line| line.line != 0);
        }
    }
    let mappings = (1..).zip(&profile.mappings).zip(has_lines);
    let mappings = mappings.map(|((id, mapping), has_lines)| proto::Mapping {
        id,
        memory_start: mapping.addresses.start,
        memory_limit: mapping.addresses.end,
        file_offset: mapping.file_offset.0,
        filename: strings.index(&mapping.path),
        build_id: strings.index(&mapping.build_id),
        // Every location has a name, so readers need not hunt for the binary.
        has_functions: true,
        has_filenames: has_lines,
        has_line_numbers: has_lines,
        has_inline_frames: has_lines,
    });
    mappings.collect()
}
