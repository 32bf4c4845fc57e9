//! Folded stacks: `COMM;outermost;…;leaf VALUE`.

use std::io::Write;

use anyhow::{Result, ensure};
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;

use super::drawn;
use crate::{
    profile::{Kind, Line, Location, Profile, Sample, label, mark},
    sys::text::printable,
};

/// A small profile can use one long name a billion times.
const MAX_WRITTEN_BYTES: usize = 16 << 30;
/// For text that has to be in memory.
const MAX_HELD_BYTES: usize = 1 << 30;

/// Each distinct line, as the numbers of its fields, and its value. Time is in microseconds.
pub struct Stacks {
    pub fields: IndexSet<String, RandomState>,
    pub lines: Vec<(Box<[u32]>, u64)>,
}

impl Stacks {
    pub fn of(profile: &Profile) -> Self {
        Self::of_some(profile, |_| true)
    }

    pub fn of_some(profile: &Profile, is_wanted: impl Fn(&Sample) -> bool) -> Self {
        let mut stacks = Self { fields: IndexSet::default(), lines: Vec::new() };
        let mut known = HashMap::default();
        let frames = profile.locations.iter().map(|it| stacks.frames(profile, it, &mut known));
        let frames: Vec<_> = frames.collect();
        let (mut threads, mut last_fields) = (HashMap::default(), HashMap::default());
        let mut lines = HashMap::<Box<[u32]>, u64>::default();
        for sample in profile.samples.iter().filter(|it| is_wanted(it)) {
            let thread = sample.text_label(label::THREAD).unwrap_or_default();
            let mut line =
                vec![*threads.entry(thread).or_insert_with(|| stacks.number(first_field(thread)))];
            line.extend(sample.locations.iter().rev().flat_map(|at| &frames[*at as usize]));
            if let Some(last) = line.last_mut() {
                let number = || stacks.number(last_field(&stacks.fields[*last as usize]));
                *last = *last_fields.entry(*last).or_insert_with(number);
            }
            let total = lines.entry(line.into()).or_default();
            *total = total.saturating_add(sample.weight());
        }
        let shown = |value: u64| {
            if profile.shows_time() { value.saturating_add(500) / 1000 } else { value }
        };
        stacks.lines = lines.into_iter().map(|(line, value)| (line, shown(value))).collect();
        stacks
    }

    fn number(&mut self, field: String) -> u32 {
        self.fields.insert_full(field).0 as u32
    }

    /// For a graph. Lines may then repeat.
    pub fn shortened(mut self) -> Self {
        let mark = self.number(drawn::LEFT_OUT.to_owned());
        for (line, _) in &mut self.lines {
            let mut fields = std::mem::take(line).into_vec();
            drawn::shorten(&mut fields, || mark);
            *line = fields.into();
        }
        self
    }

    /// Outermost first.
    fn frames(
        &mut self,
        profile: &Profile,
        location: &Location,
        known: &mut HashMap<(u32, Option<Kind>), u32>,
    ) -> Vec<u32> {
        let kind = location.mapping.map(|_| profile.kind_of(location));
        let frame = |line: &Line| {
            let function = &profile.functions[line.function as usize];
            *known.entry((line.function, kind)).or_insert_with(|| {
                self.number(match kind {
                    Some(kind) => field(&function.title(kind)) + kind.mark(),
                    None => separable(&function.name),
                })
            })
        };
        location.lines.iter().rev().map(frame).collect()
    }

    pub fn names(&self, line: &[u32]) -> impl Iterator<Item = &str> {
        line.iter().map(|field| &*self.fields[*field as usize])
    }

    /// Sorts the lines as text in which fields are followed by `separator`, and the last by `end`.
    pub fn sort(&mut self, separator: u8, end: u8) {
        let fields = &self.fields;
        self.lines.sort_unstable_by(|(a, _), (b, _)| {
            let Some(at) = a.iter().zip(b).position(|(a, b)| a != b) else {
                return a.len().cmp(&b.len());
            };
            let text = |line: &[u32]| {
                let after = if at + 1 == line.len() { end } else { separator };
                fields[line[at] as usize].bytes().chain([after])
            };
            text(a).cmp(text(b)).then(a[at].cmp(&b[at]))
        });
    }

    fn check_size(&self, max_bytes: usize) -> Result<()> {
        let lengths =
            self.lines.iter().flat_map(|(line, _)| self.names(line).map(|it| it.len() + 1));
        ensure!(
            lengths.sum::<usize>() <= max_bytes,
            "as text, its stacks would take more than {} GiB: write a .pb.gz, or filter them",
            max_bytes >> 30
        );
        Ok(())
    }

    /// Fails if the lines are too much to hold as text.
    pub fn checked(self) -> Result<Self> {
        self.check_size(MAX_HELD_BYTES).map(|()| self)
    }

    pub fn write(mut self, out: &mut dyn Write) -> Result<()> {
        self.check_size(MAX_WRITTEN_BYTES)?;
        self.sort(b';', b' ');
        for (line, value) in &self.lines {
            for (index, name) in self.names(line).enumerate() {
                out.write_all(&b";"[..index.min(1)])?;
                out.write_all(name.as_bytes())?;
            }
            writeln!(out, " {value}")?;
        }
        Ok(())
    }
}

/// Readers skip some lines as comments.
fn first_field(thread: &str) -> String {
    let name = field(thread);
    if name == "#" || name.starts_with("# ") { format!("_{name}") } else { name }
}

/// Readers take a line that ends in two numbers for a comparison of two profiles.
fn last_field(name: &str) -> String {
    let before_number = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    match before_number.strip_suffix(' ') {
        Some(start) => format!("{start}_{}", &name[before_number.len()..]),
        None => name.to_owned(),
    }
}

/// A name that cannot pass for one of the format's own marks either.
fn field(name: &str) -> String {
    let mut name = separable(name);
    if name.starts_with(mark::INCOMPLETE) {
        name.insert(0, '_');
    }
    if Kind::parse(&name).0 != Kind::Native {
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
