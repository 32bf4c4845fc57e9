//! Reads folded stacks: `COMM;outermost;…;leaf VALUE`.

use std::{path::Path, sync::Arc};

use anyhow::{Context as _, Result, bail, ensure};
use foldhash::{HashMap, fast::RandomState};
use indexmap::{IndexMap, IndexSet};

use super::{Options, allowance::Allowance};
use crate::profile::{
    Function, Kind, Label, LabelValue, Line, Location, Mapping, Profile, Sample, ValueType, label,
};

/// The sample types that folded files give in microseconds.
const TIMES: [&str; 4] = ["cpu", "off_cpu", "wall", "delay"];
/// How much of a bad line an error shows.
const EXCERPT_CHARACTERS: usize = 40;
// What each takes in memory, roughly.
const SAMPLE_BYTES: usize = 160;
const FRAME_BYTES: usize = 256;

pub fn decode(text: &str, path: &Path, options: &Options) -> Result<Profile> {
    let (sample_type, scale) = meaning(options.sample_type.as_deref().unwrap_or("samples"));
    let mut profile = Profile::empty(vec![sample_type]);
    let mut allowance = Allowance::for_file(text.len());
    let mut stacks = IndexMap::<&str, i64, RandomState>::default();
    let (mut first_rounded, mut lines) = (None, 0);

    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.split_whitespace().next() == Some("#") {
            continue;
        }
        let Some((stack, value, is_exact)) = split_value(line, scale) else {
            // A thread's name may begin like this too, but then a value follows.
            if line.starts_with('#') {
                continue;
            }
            let end = line.char_indices().nth_back(EXCERPT_CHARACTERS).map_or(0, |(at, _)| at);
            bail!(
                "line {number} ends in {:?}, and not in a value from 0 to 2^63; \
                 a folded line looks like `app;main;work 12`",
                &line[end..]
            );
        };
        if !is_exact {
            first_rounded.get_or_insert(number);
        }
        lines += 1;
        let known = stacks.len();
        let sum = stacks.entry(stack).or_default();
        *sum = sum.checked_add(value).context("the values add up to more than 2^63")?;
        allowance.keep((stacks.len() - known) * SAMPLE_BYTES)?;
    }
    ensure!(
        lines < 2
            || stacks.keys().any(|it| split_value(it, 1).is_none_or(|(rest, ..)| rest.is_empty())),
        "every line has two values, so it is a comparison; give its two profiles, one as --base"
    );
    ensure!(lines == 0 || stacks.keys().any(|it| !it.is_empty()), "it has numbers, but no stacks");

    let mut frames = IndexSet::<&str, RandomState>::default();
    let mut labels_of = HashMap::<Option<&str>, Arc<[Label]>>::default();
    for (stack, value) in stacks {
        let depth = memchr::memchr_iter(b';', stack.as_bytes()).count();
        allowance.stack(depth)?;
        let known = frames.len() + labels_of.len();
        // py-spy writes the samples that have no frame of Python's as a count alone.
        let mut fields =
            stack.trim_end_matches(';').split(';').filter(|_| !stack.is_empty()).map(str::trim);
        let thread = if options.no_comm { None } else { fields.next() };
        profile.samples.push(Sample {
            locations: fields.rev().map(|frame| frames.insert_full(frame).0 as u32).collect(),
            values: vec![value],
            labels: Arc::clone(labels_of.entry(thread).or_insert_with(|| labels(thread))),
        });
        allowance.keep(4 * depth + (frames.len() + labels_of.len() - known) * FRAME_BYTES)?;
    }
    if let Some(number) = first_rounded {
        log::warn!("{path:?}: values are rounded to whole numbers, first on line {number}");
    }
    frames.into_iter().for_each(|frame| add_location(&mut profile, frame));
    Ok(profile)
}

/// The sample type called `name` or `name/unit`, and how many of its units a folded value stands for.
fn meaning(name: &str) -> (ValueType, i64) {
    let usual_unit = if TIMES.contains(&name) { "nanoseconds" } else { "count" };
    let (name, unit) = name.split_once('/').unwrap_or((name, usual_unit));
    (ValueType::new(name, unit), if unit == "nanoseconds" { 1000 } else { 1 })
}

/// The stack, the value times `scale`, and whether that needed no rounding.
fn split_value(line: &str, scale: i64) -> Option<(&str, i64, bool)> {
    let (stack, value) = line.rsplit_once(char::is_whitespace).unwrap_or(("", line));
    let (value, is_exact) = match value.parse::<i64>() {
        Ok(whole) => (whole.checked_mul(scale).filter(|it| *it >= 0)?, true),
        Err(_) => {
            let scaled = value.parse::<f64>().ok()? * scale as f64;
            let fits = (0.0..i64::MAX as f64).contains(&scaled);
            (fits.then_some(scaled.round() as i64)?, scaled.fract() == 0.0)
        }
    };
    Some((stack.trim_end(), value, is_exact))
}

fn labels(thread: Option<&str>) -> Arc<[Label]> {
    let label =
        |name: &str| Label { key: label::THREAD.to_owned(), value: LabelValue::Text(name.into()) };
    thread.map(label).into_iter().collect()
}

fn add_location(profile: &mut Profile, frame: &str) {
    let (kind, name, file) = Kind::parse(frame);
    let mapping = (kind != Kind::Native).then(|| {
        let known = profile.mappings.iter().position(|it| it.path == kind.mapping());
        known.unwrap_or_else(|| {
            profile.mappings.push(Mapping::of_everything(kind.mapping().to_owned()));
            profile.mappings.len() - 1
        }) as u32
    });
    let lines = vec![Line { function: profile.functions.len() as u32, line: 0 }];
    profile.locations.push(Location { mapping, address: 0, lines });
    profile
        .functions
        .push(Function { source_file: file.to_owned(), ..Function::named(name.to_owned()) });
}
