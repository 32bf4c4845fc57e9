//! Flame graphs.

use std::io;

use foldhash::HashSet;
use inferno::flamegraph::{
    self, Options, TextTruncateDirection,
    color::{Color, PaletteMap},
};

use super::folded;
use crate::profile::{Profile, mark};

/// inferno refuses to draw nothing.
const NO_SAMPLES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60" viewBox="0 0 1200 60">
<rect width="100%" height="100%" fill="rgb(238,238,238)"/>
<text x="50%" y="36" text-anchor="middle" font-family="monospace" font-size="17">No samples</text>
</svg>
"#;

/// Where inferno's own script starts, ahead of any name.
const ON_LOAD: &str = "function init(evt) {";

pub fn encode(profile: &Profile) -> io::Result<Vec<u8>> {
    let mut stacks: Vec<_> = folded::stacks(profile).into_iter().collect();
    let total = stacks.iter().map(|(_, value)| *value).fold(0, u64::saturating_add);
    if total == 0 {
        return Ok(NO_SAMPLES.into());
    }
    // inferno sorts lines as text, which puts `f2` between `f` and `f;g` and so draws `f` twice.
    // As a "chart" it keeps our order instead, from the last line to the first.
    stacks.sort_by_cached_key(|(stack, _)| std::cmp::Reverse(stack.replace(';', "\0")));
    let mut palette = palette(stacks.iter().flat_map(|(stack, _)| stack.split(';')).collect());
    let lines: Vec<_> =
        stacks.into_iter().map(|(stack, value)| format!("{stack} {value}")).collect();

    let mut options = Options::default();
    options.flame_chart = true;
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    options.text_truncate_direction = TextTruncateDirection::Right;
    let kind = &profile.sample_types[0];
    let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '_';
    let unit: String = match &*kind.unit {
        "nanoseconds" => "microseconds".to_owned(),
        "count" => kind.name.chars().filter(is_plain).collect(),
        unit => unit.chars().filter(is_plain).collect(),
    };
    options.count_name.clone_from(&unit);
    options.subtitle = Some(format!(
        "{total} {unit} in {:.1} s. Kernel frames are blue.",
        profile.duration.as_secs_f64()
    ));
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    // Whole stacks make a tall graph, whose first screen would show only the tips of its spikes.
    let svg = String::from_utf8_lossy(&svg);
    Ok(svg.replacen(ON_LOAD, &format!("{ON_LOAD} window.scrollTo(0, 1e7);"), 1).into())
}

/// The frames that stand out from inferno's reds and yellows.
fn palette(frames: HashSet<&str>) -> PaletteMap {
    let mut palette = PaletteMap::default();
    for frame in frames {
        if frame.ends_with(mark::KERNEL) {
            let shade = (xxhash_rust::xxh3::xxh3_64(frame.as_bytes()) % 50) as u8;
            palette.insert(frame, Color { r: 100 + shade, g: 160 + shade, b: 245 });
        } else if frame.starts_with(mark::INCOMPLETE) {
            palette.insert(frame, Color { r: 190, g: 190, b: 190 });
        }
    }
    palette
}
