//! The symbolized profile from which every format is written.

use std::{
    borrow::Cow,
    ops::Range,
    sync::Arc,
    time::{Duration, SystemTime},
};

use foldhash::{HashMap, HashSet};

use super::Kind;
use crate::sys::file::FileOffset;

/// The keys of the labels that recorded samples have.
pub mod label {
    pub const PID: &str = "pid";
    pub const TID: &str = "tid";
    pub const PROCESS: &str = "process";
    pub const THREAD: &str = "thread";
    pub const CGROUP: &str = "cgroup";
    pub const CONTAINER_ID: &str = "container_id";
    pub const CONTAINER: &str = "container";
    pub const IMAGE: &str = "image";
    pub const SIGN: &str = "sign";
    pub const PROBE: &str = "probe";
    pub const STATE: &str = "state";
    /// What a wait was for.
    pub const WAIT: &str = "wait";
    /// On the waits of threads that had nothing to do.
    pub const IDLE: &str = "idle";
    // Only the agent adds these.
    pub const HOST: &str = "host";
    pub const SERVICE: &str = "service";
    pub const UNIT: &str = "unit";
    pub const NAMESPACE: &str = "namespace";
    pub const POD: &str = "pod";
    pub const WORKLOAD: &str = "workload";
}

/// What text adds to frames.
pub mod mark {
    pub const INCOMPLETE: &str = "[incomplete";
    /// The outermost frame of samples whose values were below 0.
    pub const NEGATIVE: &str = "[negative]";

    /// The name of the outermost frame of a stack that is cut short.
    pub fn incomplete(reason: &str) -> String {
        format!("{INCOMPLETE}: {reason}]")
    }

    /// Undoes [`incomplete`].
    pub fn reason(name: &str) -> Option<&str> {
        name.strip_prefix(INCOMPLETE)?.strip_prefix(": ")?.strip_suffix(']')
    }
}

/// Tables refer to each other by index. All text in them is untrusted.
pub struct Profile {
    pub start: SystemTime,
    pub duration: Duration,
    /// How much of `period_type` lies between two samples.
    pub period: i64,
    pub period_type: ValueType,
    /// What the samples' values mean. Formats with room for only one show the first.
    pub sample_types: Vec<ValueType>,
    pub samples: Vec<Sample>,
    pub locations: Vec<Location>,
    pub functions: Vec<Function>,
    /// The main program comes first.
    pub mappings: Vec<Mapping>,
    /// In time order. Only a recording that was asked for it has one.
    pub timeline: Option<Vec<Moment>>,
}

/// One of the samples that a [`Sample`] adds up.
#[derive(Clone, Copy)]
pub struct Moment {
    /// From the profile's start.
    pub time: Duration,
    pub sample: u32,
    pub value: i64,
}

/// One function on a stack, inlined or not.
pub struct Frame<'a> {
    pub function: &'a Function,
    pub line: u32,
    /// False for `[incomplete: REASON]`.
    pub is_code: bool,
    pub kind: Kind,
}

impl Profile {
    /// Drops the first sample type if it only counts the samples of a second that is not CPU time, so
    /// that formats with room for one show what was measured.
    pub fn drop_count(&mut self) {
        if let [count, measured] = &self.sample_types[..]
            && count.counts_samples()
            && measured.name != "cpu"
        {
            self.sample_types.remove(0);
            self.samples.iter_mut().for_each(|sample| sample.values = sample.values.split_off(1));
        }
    }

    /// For formats that cannot show less than nothing: puts each negative sample, by its size, under
    /// a frame that says so.
    pub fn set_negatives_apart(&mut self) {
        if self.samples.iter().any(|sample| sample.values[0] < 0) {
            let marker = self.add_mark(mark::NEGATIVE.to_owned());
            for sample in self.samples.iter_mut().filter(|sample| sample.values[0] < 0) {
                sample.locations = sample.locations.iter().copied().chain([marker]).collect();
                sample.values.iter_mut().for_each(|value| *value = value.saturating_neg());
            }
        }
    }

    /// Adds a location that stands for no code.
    pub fn add_mark(&mut self, name: String) -> u32 {
        let lines = vec![Line { function: self.functions.len() as u32, line: 0 }];
        self.functions.push(Function::named(name));
        self.locations.push(Location { mapping: None, address: 0, lines });
        self.locations.len() as u32 - 1
    }

    /// Leaf first.
    pub fn frames(&self, sample: &Sample) -> impl DoubleEndedIterator<Item = Frame<'_>> {
        sample.locations.iter().flat_map(move |at| {
            let location = &self.locations[*at as usize];
            location.lines.iter().map(move |line| Frame {
                function: &self.functions[line.function as usize],
                line: line.line,
                is_code: location.mapping.is_some(),
                kind: self.kind_of(location),
            })
        })
    }

    pub fn mapping_of(&self, location: &Location) -> Option<&Mapping> {
        location.mapping.map(|at| &self.mappings[at as usize])
    }

    pub fn kind_of(&self, location: &Location) -> Kind {
        self.mapping_of(location).map_or(Kind::Native, |mapping| Kind::of_mapping(&mapping.path))
    }

    /// Its name, if the location is in the kernel.
    pub fn kernel_function(&self, location: u32) -> Option<&str> {
        let location = &self.locations[location as usize];
        let line = location.lines.first().filter(|_| self.kind_of(location) == Kind::Kernel)?;
        Some(&self.functions[line.function as usize].name)
    }

    /// Samples share their labels, and this has each such set once.
    pub fn label_sets(&self) -> impl Iterator<Item = &Arc<[Label]>> {
        let mut seen = HashSet::default();
        self.samples.iter().map(|it| &it.labels).filter(move |it| seen.insert(Arc::as_ptr(it)))
    }

    pub fn relabel(&mut self, change: impl Fn(&[Label]) -> Arc<[Label]>) {
        // An entry keeps the old labels, so that no others get their address.
        let mut known = HashMap::default();
        for Sample { labels, .. } in &mut self.samples {
            let entry = known
                .entry(Arc::as_ptr(labels))
                .or_insert_with(|| (change(labels), Arc::clone(labels)));
            *labels = Arc::clone(&entry.0);
        }
    }

    pub fn shows_time(&self) -> bool {
        self.sample_types[0].unit == "nanoseconds"
    }

    pub fn total_samples(&self) -> u64 {
        self.samples.iter().map(Sample::weight).fold(0, u64::saturating_add)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueType {
    pub name: String,
    pub unit: String,
}

impl ValueType {
    pub fn new(name: &str, unit: &str) -> Self {
        Self { name: name.to_owned(), unit: unit.to_owned() }
    }

    pub fn counts_samples(&self) -> bool {
        ["samples", "hits", "calls", "inuse_objects"].contains(&&*self.name)
    }

    pub fn cpu() -> Self {
        Self::new("cpu", "nanoseconds")
    }
}

/// All that was measured for one stack under one set of labels.
pub struct Sample {
    /// Leaf first. The last of an incomplete stack is its `[incomplete: REASON]`.
    pub locations: Arc<[u32]>,
    /// One for each of the profile's sample types.
    pub values: Vec<i64>,
    /// No key comes twice.
    pub labels: Arc<[Label]>,
}

impl Sample {
    /// The first value.
    pub fn weight(&self) -> u64 {
        self.values.first().map_or(0, |&value| value.try_into().unwrap_or(0))
    }

    pub fn number_label(&self, key: &str) -> Option<i64> {
        match self.labels.iter().find(|label| label.key == key)?.value {
            LabelValue::Number(number) => Some(number),
            LabelValue::Text(_) => None,
        }
    }

    pub fn text_label(&self, key: &str) -> Option<&str> {
        match &self.labels.iter().find(|label| label.key == key)?.value {
            LabelValue::Text(text) => Some(text),
            LabelValue::Number(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: String,
    pub value: LabelValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LabelValue {
    Text(String),
    Number(i64),
}

impl LabelValue {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct Location {
    /// `None` for a frame that stands for no code, such as `[incomplete: REASON]`.
    pub mapping: Option<u32>,
    pub address: u64,
    /// The innermost inlined function first, and the one that holds the code last.
    pub lines: Vec<Line>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Line {
    pub function: u32,
    /// 0 if unknown.
    pub line: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// The mangled name.
    pub system_name: String,
    pub source_file: String,
}

impl Function {
    pub fn named(name: String) -> Self {
        Self { system_name: name.clone(), name, source_file: String::new() }
    }

    pub fn title(&self, kind: Kind) -> String {
        kind.title(&self.name, &self.source_file)
    }
}

/// A run of code. A file has its own addresses, so that all its processes share its locations.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub path: String,
    /// In hexadecimal, or empty.
    pub build_id: String,
    pub addresses: Range<u64>,
    pub file_offset: FileOffset,
}

impl Mapping {
    /// For code whose layout is not known.
    pub fn of_everything(path: String) -> Self {
        Self { path, build_id: String::new(), addresses: 0..u64::MAX, file_offset: FileOffset(0) }
    }

    pub fn is_kernel(&self) -> bool {
        self.path.starts_with(Kind::KERNEL_MAPPING)
    }
}
