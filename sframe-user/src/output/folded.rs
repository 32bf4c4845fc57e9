//! Folded stacks: `COMM;outermost;…;leaf VALUE`.

use foldhash::HashMap;

use super::printable;
use crate::profile::{Location, Profile, label, mark};

pub fn encode(profile: &Profile) -> Vec<u8> {
    let mut lines: Vec<_> =
        stacks(profile).into_iter().map(|(stack, value)| format!("{stack} {value}\n")).collect();
    lines.sort_unstable();
    lines.concat().into_bytes()
}

/// Each distinct line up to its value, and the value. Time is in microseconds.
pub fn stacks(profile: &Profile) -> HashMap<String, u64> {
    let frames: Vec<_> = profile.locations.iter().map(|at| frames(profile, at)).collect();
    let mut stacks = HashMap::<String, u64>::default();
    for sample in &profile.samples {
        let mut stack = field(sample.text_label(label::THREAD).unwrap_or_default());
        // Readers skip such lines as comments.
        if stack == "#" || stack.starts_with("# ") {
            stack.insert(0, '_');
        }
        stack.extend(sample.locations.iter().rev().map(|&location| &*frames[location as usize]));
        // Readers take a line that ends in two numbers for a comparison of two profiles.
        let before_number = stack.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        if before_number.ends_with(' ') {
            let space = before_number.len() - 1;
            stack.replace_range(space..=space, "_");
        }
        let total = stacks.entry(stack).or_default();
        *total = total.saturating_add(sample.weight());
    }
    if profile.shows_time() {
        stacks.values_mut().for_each(|value| *value = value.saturating_add(500) / 1000);
    }
    stacks
}

/// The frames of `location`, outermost first, each after a semicolon.
fn frames(profile: &Profile, location: &Location) -> String {
    let names = location.lines.iter().rev().map(|it| &profile.functions[it.function as usize].name);
    let mapping = profile.mapping_of(location);
    let frames = names.map(|name| match mapping {
        Some(mapping) if mapping.is_kernel() => format!(";{}{}", field(name), mark::KERNEL),
        Some(_) => format!(";{}", field(name)),
        None => format!(";{}", separable(name)),
    });
    frames.collect()
}

/// A name that cannot pass for one of the format's own marks either.
fn field(name: &str) -> String {
    let mut name = separable(name);
    if name.starts_with(mark::INCOMPLETE) {
        name.insert(0, '_');
    }
    if name.ends_with(mark::KERNEL) {
        name.push('_');
    }
    name
}

/// A name that stays one field of one line.
fn separable(name: &str) -> String {
    match printable(name).trim() {
        "" => "[unnamed]".to_owned(),
        name => name.replace(';', ":"),
    }
}
