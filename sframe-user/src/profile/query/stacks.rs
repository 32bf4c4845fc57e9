//! A profile's stacks as numbered names. Functions of one name are one, and so are a function and
//! the copies that a compiler has made of it.

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;

use crate::profile::{Function, Kind, Line, Profile, Sample};

/// Each can have a number after it.
const CLONES: [&str; 8] =
    ["constprop", "isra", "part", "cold", "llvm", "lto_priv", "localalias", "specialized"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    Functions,
    Lines,
}

pub struct Stacks<'a> {
    pub profile: &'a Profile,
    /// With their kinds' marks.
    pub names: IndexSet<String, RandomState>,
    /// Innermost first.
    pub by_location: Vec<Box<[u32]>>,
}

impl<'a> Stacks<'a> {
    pub fn of(profile: &'a Profile, grain: Grain) -> Self {
        let (mut names, mut known) = (IndexSet::default(), HashMap::default());
        let by_location = profile.locations.iter().map(|location| {
            let kind = profile.kind_of(location);
            let number = |&Line { function, line }: &Line| {
                let line = if grain == Grain::Lines { line } else { 0 };
                *known.entry((function, line, kind)).or_insert_with(|| {
                    let function = &profile.functions[function as usize];
                    let mut name = function_name(function, kind) + kind.mark();
                    if line != 0 {
                        name += &format!(" {}:{line}", function.source_file);
                    }
                    names.insert_full(name).0 as u32
                })
            };
            location.lines.iter().map(number).collect()
        });
        let by_location = by_location.collect();
        Self { profile, names, by_location }
    }

    /// Leaf first.
    pub fn frames(&self, sample: &Sample) -> impl DoubleEndedIterator<Item = u32> {
        sample.locations.iter().flat_map(|&at| &self.by_location[at as usize]).copied()
    }
}

/// Without the kind's mark.
pub fn function_name(function: &Function, kind: Kind) -> String {
    // In these languages a dot comes before any function's name.
    if matches!(kind, Kind::Script(_)) || function.source_file.ends_with(".go") {
        return function.title(kind);
    }
    original(&function.name).to_owned()
}

fn original(mut name: &str) -> &str {
    loop {
        let clone = name.strip_suffix(']').and_then(|it| Some(it.rsplit_once(" [clone .")?.0));
        let unnumbered = name.rsplit_once('.').filter(|(_, end)| end.parse::<u64>().is_ok());
        let suffixed = unnumbered.map_or(name, |(start, _)| start).rsplit_once('.');
        let suffixed = suffixed.filter(|(start, word)| {
            !start.is_empty() && CLONES.contains(word) && (unnumbered.is_some() || *word != "part")
        });
        match clone.or(suffixed.map(|(start, _)| start)) {
            Some(shorter) => name = shorter,
            None => return name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::original;

    #[test]
    fn clones_count_as_their_function() {
        for name in
            ["f.cold", "f.cold.1", "f.part.0.isra.12", "f.llvm.17390461", "f.constprop.0.cold"]
        {
            assert_eq!(original(name), "f");
        }
        assert_eq!(original("a::f(int) [clone .isra.0] [clone .cold]"), "a::f(int)");
        for name in ["main.func1.2", "main.part", "libc.so.6+0x10", ".cold", "f.colder"] {
            assert_eq!(original(name), name);
        }
    }
}
