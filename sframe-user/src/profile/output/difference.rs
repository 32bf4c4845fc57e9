//! The difference between two profiles, in each format.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use anyhow::{Context as _, Result};
use inferno::flamegraph::Options;

use super::{Format, folded::Stacks, html, svg};
use crate::{
    profile::{Label, LabelValue, Merger, Profile},
    sys::text::printable,
};

pub fn write(base: &Profile, profile: &Profile, format: Format, out: &mut dyn Write) -> Result<()> {
    match format {
        Format::Pprof | Format::Timeline => super::write(&subtract(base, profile)?, format, out),
        Format::Folded => {
            Ok(lines(base, profile, Stacks::of)?.iter().try_for_each(|it| writeln!(out, "{it}"))?)
        }
        Format::Html => html::write(profile, Some((base, false)), out),
        Format::Svg => flame_graph(base, profile, out),
    }
}

/// `STACK BASE VALUE`, with callers before their callees.
fn lines(base: &Profile, profile: &Profile, fold: fn(&Profile) -> Stacks) -> Result<Vec<String>> {
    let [old, new] = [fold(base).checked()?, fold(profile).checked()?];
    // Two builds of a program often have two names, and would then have no stack in common.
    let one_name = (base.threads().len() == 1 && profile.threads().len() == 1)
        .then(|| new.names(&new.lines.first()?.0).next())
        .flatten();
    let mut stacks = BTreeMap::<Vec<&str>, [u64; 2]>::new();
    for (side, values) in [&old, &new].into_iter().enumerate() {
        for (line, value) in &values.lines {
            let mut frames: Vec<_> = values.names(line).collect();
            frames[0] = one_name.unwrap_or(frames[0]);
            stacks.entry(frames).or_default()[side] += value;
        }
    }
    Ok(stacks
        .iter()
        .map(|(frames, [old, new])| format!("{} {old} {new}", frames.join(";")))
        .collect())
}

fn flame_graph(base: &Profile, profile: &Profile, out: &mut dyn Write) -> Result<()> {
    if Stacks::of(profile).lines.iter().all(|(_, value)| *value == 0) {
        return super::write(profile, Format::Svg, out);
    }
    let kind = &profile.sample_types[0];
    let mut options = Options::default();
    options.title = "Differential Flame Graph".to_owned();
    options.subtitle = Some("Red has grown since the base, and blue has shrunk.".to_owned());
    options.count_name = match &*kind.unit {
        "nanoseconds" => "µs".to_owned(),
        "count" => printable(&kind.name),
        unit => printable(unit),
    };
    let lines = lines(base, profile, |side| Stacks::of(side).shortened())?;
    svg::draw(options, &lines, out).context("cannot draw the flame graph")
}

/// As `pprof -diff_base` saves it: the base's samples are negative, and labelled.
fn subtract(base: &Profile, profile: &Profile) -> Result<Profile> {
    let mut base = Merger::compact(base)?;
    let mark = Label { key: "pprof::base".to_owned(), value: LabelValue::Text("true".to_owned()) };
    for sample in &mut base.samples {
        sample.values.iter_mut().for_each(|value| *value = value.saturating_neg());
        let others = sample.labels.iter().filter(|label| label.key != mark.key);
        sample.labels = others.chain([&mark]).cloned().collect::<Arc<[_]>>();
    }
    let mut difference = Merger::like(profile);
    difference.add(profile)?;
    difference.add(&base)?;
    Ok(difference.finish())
}
