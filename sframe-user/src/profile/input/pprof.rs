//! Reads pprof files, and turns their ids into indices.
//!
//! A message is decoded only when its turn comes, and equal samples are added up at once. So memory
//! follows what is distinct in a file.

use std::{
    borrow::Cow,
    iter,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context as _, Result, ensure};
use foldhash::{HashMap, fast::RandomState};
use indexmap::{IndexMap, map::Entry};
use prost::Message;

use super::allowance::Allowance;
use crate::{
    profile::{
        Function, Label, LabelValue, Line, Location, Mapping, Profile, Sample, ValueType,
        output::pprof::{
            proto,
            wire::{next_field, tag},
        },
    },
    sys::file::FileOffset,
};

/// Of one sample, location or the like.
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_SAMPLE_TYPES: usize = 64;
/// What an entry of a table takes besides its text or frames, roughly.
const ENTRY_BYTES: usize = 160;
const NOT_A_PROFILE: &str = "it is neither folded stacks in UTF-8 nor a whole pprof profile";

/// Also gives the sample type that the file names as its default.
pub fn decode(bytes: &[u8]) -> Result<(Profile, Option<usize>)> {
    let mut reader =
        Reader { bytes, strings: Vec::new(), allowance: Allowance::for_file(bytes.len()) };
    let (mut head, mut rest) = (proto::Profile::default(), bytes);
    while !rest.is_empty() {
        let whole = rest;
        let (tag, content) = next_field(&mut rest).context(NOT_A_PROFILE)?;
        match tag {
            tag::STRING => {
                reader.allowance.keep(ENTRY_BYTES / 2)?;
                reader.strings.push(content);
            }
            tag::SAMPLE | tag::MAPPING | tag::LOCATION | tag::FUNCTION => {}
            _ => head.merge(&whole[..whole.len() - rest.len()]).context(NOT_A_PROFILE)?,
        }
        let types = head.sample_type.len();
        ensure!(
            tag != tag::SAMPLE_TYPE || types <= MAX_SAMPLE_TYPES,
            "it has more than {MAX_SAMPLE_TYPES} sample types"
        );
    }
    ensure!(!head.sample_type.is_empty(), "it has 0 sample types, and not 1 to {MAX_SAMPLE_TYPES}");

    let types = head.sample_type.iter().map(|it| reader.value_type(it)).collect::<Result<_>>()?;
    let nanoseconds = |value: i64| Duration::from_nanos(value.try_into().unwrap_or(0));
    let mut profile = Profile {
        start: UNIX_EPOCH + nanoseconds(head.time_nanos),
        duration: nanoseconds(head.duration_nanos),
        period: head.period,
        ..Profile::empty(types)
    };
    if let Some(period_type) = &head.period_type {
        profile.period_type = reader.value_type(period_type)?;
    }
    let locations = reader.read_tables(&mut profile)?;
    profile.samples = reader.samples(&profile, &locations)?;
    let default = reader.string(head.default_sample_type).unwrap_or_default();
    let default =
        profile.sample_types.iter().position(|it| !default.is_empty() && it.name == default);
    Ok((profile, default))
}

fn contents(mut bytes: &[u8], tag: usize) -> impl Iterator<Item = Result<&[u8]>> {
    let fields = iter::from_fn(move || next_field(&mut bytes));
    fields.filter(move |(it, _)| *it == tag).map(|(_, content)| {
        ensure!(content.len() <= MAX_MESSAGE_BYTES, "one of its entries is larger than 4 MiB");
        Ok(content)
    })
}

fn messages<T: Message + Default>(bytes: &[u8], tag: usize) -> impl Iterator<Item = Result<T>> {
    contents(bytes, tag).map(|content| T::decode(content?).context(NOT_A_PROFILE))
}

struct Ids {
    kind: &'static str,
    /// Writers count from 1. The ids up to this one have done so, and need no table.
    counted: u64,
    indices: HashMap<u64, u32>,
}

impl Ids {
    fn new(kind: &'static str) -> Self {
        Self { kind, counted: 0, indices: HashMap::default() }
    }

    fn add(&mut self, id: u64) -> Result<()> {
        if self.indices.is_empty() && id == self.counted + 1 {
            self.counted = id;
            return Ok(());
        }
        let index = self.counted as u32 + self.indices.len() as u32;
        let is_new = !(1..=self.counted).contains(&id) && self.indices.insert(id, index).is_none();
        ensure!(is_new, "two {}s have the id {id}", self.kind);
        Ok(())
    }

    fn index(&self, id: u64) -> Result<u32> {
        if (1..=self.counted).contains(&id) {
            return Ok(id as u32 - 1);
        }
        let index = self.indices.get(&id).copied();
        index.with_context(|| format!("it refers to {} {id}, which it does not have", self.kind))
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    strings: Vec<&'a [u8]>,
    allowance: Allowance,
}

impl<'a> Reader<'a> {
    fn string(&self, index: i64) -> Result<Cow<'a, str>> {
        let text = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        let text =
            text.with_context(|| format!("it refers to string {index}, which it does not have"))?;
        Ok(String::from_utf8_lossy(text))
    }

    fn text(&mut self, index: i64) -> Result<String> {
        let text = self.string(index)?;
        self.copy(&text)
    }

    fn copy(&mut self, text: &str) -> Result<String> {
        self.allowance.text(text.len())?;
        self.allowance.keep(text.len() + ENTRY_BYTES / 2)?;
        Ok(text.to_owned())
    }

    fn value_type(&mut self, value: &proto::ValueType) -> Result<ValueType> {
        Ok(ValueType { name: self.text(value.name)?, unit: self.text(value.unit)? })
    }

    /// Returns the ids of the locations.
    fn read_tables(&mut self, profile: &mut Profile) -> Result<Ids> {
        let [mut mappings, mut functions, mut locations] =
            ["mapping", "function", "location"].map(Ids::new);
        for mapping in messages::<proto::Mapping>(self.bytes, tag::MAPPING) {
            let mapping = mapping?;
            mappings.add(mapping.id)?;
            profile.mappings.push(Mapping {
                path: self.text(mapping.filename)?,
                build_id: self.text(mapping.build_id)?,
                addresses: mapping.memory_start..mapping.memory_limit,
                file_offset: FileOffset(mapping.file_offset),
            });
        }
        for function in messages::<proto::Function>(self.bytes, tag::FUNCTION) {
            let function = function?;
            functions.add(function.id)?;
            let name = if function.name == 0 { function.system_name } else { function.name };
            profile.functions.push(Function {
                name: self.text(name)?,
                system_name: self.text(function.system_name)?,
                source_file: self.text(function.filename)?,
            });
        }
        for location in messages::<proto::Location>(self.bytes, tag::LOCATION) {
            let proto::Location { id, mapping_id, address, line } = location?;
            locations.add(id)?;
            self.allowance.keep(ENTRY_BYTES + line.len() * 4 * size_of::<Line>())?;
            let mapping = (mapping_id != 0).then(|| mappings.index(mapping_id)).transpose()?;
            let line = line.iter().map(|line| {
                let function = functions.index(line.function_id)?;
                Ok(Line { function, line: line.line.try_into().unwrap_or(0) })
            });
            let location = Location { mapping, address, lines: line.collect::<Result<_>>()? };
            let location = self.finish_location(location, profile)?;
            profile.locations.push(location);
        }
        Ok(locations)
    }

    /// A location without a function gets one that is named by file and offset.
    fn finish_location(
        &mut self,
        mut location: Location,
        profile: &mut Profile,
    ) -> Result<Location> {
        let (address, mapping) = (location.address, profile.mapping_of(&location));
        if location.lines.is_empty() {
            let name = match mapping {
                Some(it) if !it.path.is_empty() && it.addresses.contains(&address) => {
                    let offset = (address - it.addresses.start).wrapping_add(it.file_offset.0);
                    self.allowance.text(it.path.len())?;
                    let file = self.copy(it.path.rsplit('/').next().unwrap_or_default())?;
                    format!("{file}+{offset:#x}")
                }
                _ => format!("{address:#x}"),
            };
            location.lines.push(Line { function: profile.functions.len() as u32, line: 0 });
            profile.functions.push(Function::named(name));
        } else if (address as i64) < 0
            && mapping.is_some_and(|it| it.is_kernel() && it.addresses.start == 0)
        {
            // Stores of format 1 can hold the kernel's own addresses, which must not be passed on.
            location.address = 0;
        }
        Ok(location)
    }

    fn samples(&mut self, profile: &Profile, locations: &Ids) -> Result<Vec<Sample>> {
        let types = profile.sample_types.len();
        let mut label_sets = IndexMap::<Vec<_>, Arc<[Label]>, RandomState>::default();
        let mut sums = IndexMap::<(Arc<[u32]>, usize), Vec<i64>, RandomState>::default();
        let (mut sample, mut stack) = (proto::Sample::default(), Vec::new());
        for content in contents(self.bytes, tag::SAMPLE) {
            sample.clear();
            sample.merge(content?).context(NOT_A_PROFILE)?;
            let proto::Sample { location_id, value, label } = &sample;
            ensure!(
                value.len() == types,
                "a sample has {} values for {types} sample types",
                value.len()
            );
            let labels =
                label_sets.entry(label.iter().map(|it| (it.key, it.str, it.num)).collect());
            let labels_index = labels.index();
            let labels = match labels {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.labels(label)?),
            };
            stack.clear();
            for id in location_id {
                stack.push(locations.index(*id)?);
            }
            match sums.entry((stack[..].into(), labels_index)) {
                Entry::Occupied(known) => {
                    for (sum, value) in known.into_mut().iter_mut().zip(value) {
                        *sum = sum
                            .checked_add(*value)
                            .context("the values add up to more than 2^63")?;
                    }
                }
                Entry::Vacant(new) => {
                    let stack = &new.key().0;
                    let frames = stack.iter().map(|at| profile.locations[*at as usize].lines.len());
                    self.allowance.stack(frames.sum())?;
                    self.allowance
                        .keep(ENTRY_BYTES + size_of_val(&**stack) + size_of_val(&**value))?;
                    self.allowance.text(labels.iter().map(text_bytes).sum())?;
                    new.insert(value.clone());
                }
            }
        }
        let sample = |((locations, labels), values): ((_, usize), _)| Sample {
            locations,
            values,
            labels: Arc::clone(&label_sets[labels]),
        };
        Ok(sums.into_iter().map(sample).collect())
    }

    /// Sorted, so that their order tells no samples apart. Of a key's values, the first is kept.
    fn labels(&mut self, labels: &[proto::Label]) -> Result<Arc<[Label]>> {
        let labels = labels.iter().map(|label| {
            let value = match label.str {
                0 => LabelValue::Number(label.num),
                text => LabelValue::Text(self.text(text)?),
            };
            Ok(Label { key: self.text(label.key)?, value })
        });
        let mut labels = labels.collect::<Result<Vec<_>>>()?;
        labels.sort_by(|a, b| a.key.cmp(&b.key));
        labels.dedup_by(|a, b| a.key == b.key);
        Ok(labels.into())
    }
}

fn text_bytes(label: &Label) -> usize {
    match &label.value {
        LabelValue::Text(text) => label.key.len() + text.len(),
        LabelValue::Number(_) => label.key.len(),
    }
}
