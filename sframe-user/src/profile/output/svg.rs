//! Flame graphs.

use std::io::Write;

use anyhow::{Context as _, Result};
use inferno::flamegraph::{
    self, Options, TextTruncateDirection,
    color::{Color, PaletteMap},
};

use super::{drawn, folded::Stacks};
use crate::profile::{Kind, Profile, Sample, label, mark};

/// inferno refuses to draw nothing.
const NO_SAMPLES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60" viewBox="0 0 1200 60">
<rect width="100%" height="100%" fill="rgb(238,238,238)"/>
<text x="50%" y="36" text-anchor="middle" font-family="monospace" font-size="17">No samples</text>
</svg>
"#;

/// inferno draws no frame that has less than one such part of the whole.
const PARTS: u64 = 10_000;

pub fn write(profile: &Profile, out: &mut dyn Write) -> Result<()> {
    let is_idle = |sample: &Sample| sample.text_label(label::IDLE).is_some();
    let mut stacks = Stacks::of_some(profile, |sample| !is_idle(sample)).shortened();
    let total = stacks.lines.iter().map(|(_, value)| *value).fold(0, u64::saturating_add);
    if total == 0 {
        return Ok(out.write_all(NO_SAMPLES.as_bytes())?);
    }
    // inferno sorts lines as text, which puts `f2` between `f` and `f;g` and so draws `f` twice.
    stacks.sort(0, 0);
    drop_invisible(&mut stacks.lines, total / PARTS);
    let stacks = stacks.checked()?;
    let mut palette = palette(stacks.fields.iter().map(String::as_str));
    let text = |(line, value): &(Box<[u32]>, u64)| {
        format!("{} {value}", stacks.names(line).collect::<Vec<_>>().join(";"))
    };
    let lines: Vec<_> = stacks.lines.iter().map(text).collect();

    let mut options = Options::default();
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    let kind = &profile.sample_types[0];
    let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '_';
    let unit: String = match &*kind.unit {
        "nanoseconds" => "microseconds".to_owned(),
        "count" => kind.name.chars().filter(is_plain).collect(),
        unit => unit.chars().filter(is_plain).collect(),
    };
    options.count_name.clone_from(&unit);
    let has_scripts = stacks.fields.iter().any(|it| matches!(Kind::parse(it).0, Kind::Script(_)));
    let scripts = if has_scripts { ", and script frames green" } else { "" };
    // Folded text tells no duration.
    let seconds = profile.duration.as_secs_f64();
    let time = if seconds > 0.0 { format!(" in {seconds:.1} s") } else { String::new() };
    let idle = if profile.samples.iter().any(is_idle) { ", without idle threads" } else { "" };
    options.subtitle =
        Some(format!("{total} {unit}{time}{idle}. Kernel frames are blue{scripts}."));
    draw(options, &lines, out)
}

/// Callers must come before their callees.
pub(super) fn draw(mut options: Options, lines: &[String], out: &mut dyn Write) -> Result<()> {
    // As a "chart", inferno keeps our order, from the last line to the first.
    options.flame_chart = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut svg)?;
    let svg = String::from_utf8_lossy(&svg);
    let (script, rest) =
        svg.rsplit_once("]]></script>").context("inferno has written no script")?;
    Ok(write!(out, "{script}\n{}]]></script>{rest}", include_str!("mend.js"))?)
}

/// Cuts each of the sorted lines before its first frame that has less than `least` in all.
fn drop_invisible(lines: &mut Vec<(Box<[u32]>, u64)>, least: u64) {
    // Runs of lines that share their fields before a depth.
    let mut runs = vec![(0..lines.len(), 0)];
    while let Some((run, depth)) = runs.pop() {
        let mut start = run.start;
        for frame in lines[run].chunk_by_mut(|(a, _), (b, _)| a.get(depth) == b.get(depth)) {
            let run = start..start + frame.len();
            start = run.end;
            let weight = frame.iter().map(|(_, value)| *value).fold(0, u64::saturating_add);
            if depth > 0 && weight < least {
                frame.iter_mut().for_each(|(line, _)| *line = line[..depth].into());
            } else if frame[0].0.len() > depth {
                runs.push((run, depth + 1));
            }
        }
    }
    lines.dedup_by(|(line, value), (kept, sum)| (line == kept).then(|| *sum += *value).is_some());
}

/// The frames that stand out from inferno's reds and yellows.
fn palette<'a>(frames: impl Iterator<Item = &'a str>) -> PaletteMap {
    let mut palette = PaletteMap::default();
    for frame in frames {
        let shade = (xxhash_rust::xxh3::xxh3_64(frame.as_bytes()) % 50) as u8;
        let [r, g, b] = match Kind::parse(frame).0 {
            Kind::Kernel => [100 + shade, 160 + shade, 245],
            Kind::Script(language) => language.colour.map(|part| part.saturating_add(shade)),
            Kind::Native if frame.starts_with(mark::INCOMPLETE) || frame == drawn::LEFT_OUT => {
                [190; 3]
            }
            Kind::Native => continue,
        };
        palette.insert(frame, Color { r, g, b });
    }
    palette
}
