//! A call tree that stays within a size, by forgetting its lightest nodes.

use foldhash::{HashMap, fast::RandomState};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::{
    profile::{
        Profile, label,
        output::{drawn, html},
        query::function_name,
    },
    sys::text::printable,
};

/// What a node, or a name besides its text, takes in its table, roughly.
const ENTRY_BYTES: usize = 56;
const MAX_NAME_BYTES: usize = 1000;
const MAX_SENT_NODES: usize = 20_000;
const MAX_SENT_NAME_BYTES: usize = 512 << 10;
/// The parent of the processes.
const ROOT: i32 = -1;

/// A frame's class on the page.
type Kind = &'static str;

#[derive(Clone, Copy, Default)]
struct Weight {
    total: u64,
    own: u64,
}

#[derive(Default)]
pub struct Tree {
    /// By parent and name. A parent comes before its children, and is at least as heavy.
    nodes: IndexMap<(i32, u32), Weight, RandomState>,
    names: IndexSet<(String, Kind), RandomState>,
    name_bytes: usize,
    is_pruned: bool,
}

#[derive(Serialize)]
pub struct Flame {
    names: Vec<(String, Kind)>,
    /// Parent, name, and nanoseconds in all and in the function itself.
    nodes: Vec<(i32, u32, u64, u64)>,
    is_pruned: bool,
}

impl Tree {
    pub fn add(&mut self, profile: &Profile, max_bytes: usize) {
        // Our name for each of its functions, in each kind of code.
        let mut known = HashMap::default();
        let mut stack = Vec::new();
        for sample in &profile.samples {
            let process = sample.text_label(label::PROCESS).unwrap_or("[unknown]");
            stack.push(self.name(process, "process"));
            for &at in sample.locations.iter().rev() {
                let location = &profile.locations[at as usize];
                let (code, kind) = (profile.kind_of(location), html::colour(profile, at));
                for function in location.lines.iter().rev().map(|line| line.function) {
                    let title = || function_name(&profile.functions[function as usize], code);
                    let name =
                        known.entry((function, code)).or_insert_with(|| self.name(&title(), kind));
                    stack.push(*name);
                }
            }
            drawn::shorten(&mut stack, || self.name(drawn::LEFT_OUT, "note"));
            self.add_stack(stack.drain(..), sample.weight());
            while self.bytes() > max_bytes {
                self.keep_heaviest(self.nodes.len() / 2);
                known.clear();
            }
        }
    }

    pub fn finish(mut self) -> Flame {
        self.keep_heaviest(MAX_SENT_NODES);
        while self.name_bytes > MAX_SENT_NAME_BYTES {
            self.keep_heaviest(self.nodes.len() * 3 / 4);
        }
        let nodes = self.nodes.into_iter();
        Flame {
            names: self.names.into_iter().map(|(name, kind)| (printable(&name), kind)).collect(),
            nodes: nodes.map(|((parent, name), it)| (parent, name, it.total, it.own)).collect(),
            is_pruned: self.is_pruned,
        }
    }

    fn bytes(&self) -> usize {
        (self.nodes.len() + self.names.len()) * ENTRY_BYTES + self.name_bytes
    }

    fn name(&mut self, text: &str, kind: Kind) -> u32 {
        let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
        let (index, is_new) = self.names.insert_full((text.to_owned(), kind));
        self.name_bytes += if is_new { text.len() } else { 0 };
        index as u32
    }

    fn add_stack(&mut self, names: impl Iterator<Item = u32>, weight: u64) {
        let mut at = ROOT;
        for name in names {
            let entry = self.nodes.entry((at, name));
            at = entry.index() as i32;
            let node = entry.or_default();
            node.total = node.total.saturating_add(weight);
        }
        let leaf = &mut self.nodes[at as usize];
        leaf.own = leaf.own.saturating_add(weight);
    }

    /// The time of the others stays in their callers' totals.
    fn keep_heaviest(&mut self, count: usize) {
        if self.nodes.len() <= count {
            return;
        }
        // Among equals the earlier wins, so no node outlasts its parent.
        let rank = |at: usize, weight: &Weight| (u64::MAX - weight.total, at);
        let mut ranks: Vec<_> =
            self.nodes.values().enumerate().map(|(at, it)| rank(at, it)).collect();
        let first_dropped = *ranks.select_nth_unstable(count).1;
        drop(ranks);

        let old = std::mem::replace(self, Self { is_pruned: true, ..Self::default() });
        let mut moved_to = vec![ROOT; old.nodes.len()];
        for (at, (&(parent, name), weight)) in old.nodes.iter().enumerate() {
            if rank(at, weight) < first_dropped {
                let parent = if parent == ROOT { ROOT } else { moved_to[parent as usize] };
                let (text, kind) = &old.names[name as usize];
                let name = self.name(text, kind);
                moved_to[at] = self.nodes.insert_full((parent, name), *weight).0 as i32;
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::profile::{Function, Line, Location, Sample, ValueType};

    /// From stacks, root first, and their weights.
    pub fn profile(stacks: &[(&[&str], i64)]) -> Profile {
        let mut profile = Profile::empty(vec![ValueType::new("cpu", "nanoseconds")]);
        for &(names, weight) in stacks {
            let locations = names.iter().rev().map(|&name| {
                let function = profile.functions.len() as u32;
                profile.functions.push(Function::named(name.to_owned()));
                let lines = vec![Line { function, line: 0 }];
                profile.locations.push(Location { mapping: None, address: 0, lines });
                function
            });
            let locations = locations.collect();
            profile.samples.push(Sample { locations, values: vec![weight], labels: [].into() });
        }
        profile
    }

    #[test]
    fn a_full_tree_keeps_its_heavy_stacks_and_its_totals_exact() {
        let mut tree = Tree::default();
        for round in 0..5000 {
            let rare = format!("rare_{round}");
            tree.add(&profile(&[(&["main", &rare, "leaf"], 1), (&["main", "hot"], 3)]), 10_000);
            assert!(tree.bytes() <= 10_000);
        }
        let flame = tree.finish();
        let find = |name: &str| {
            let at = flame.nodes.iter().position(|node| flame.names[node.1 as usize].0 == name);
            let (parent, _, total, own) = flame.nodes[at.unwrap()];
            (at.unwrap() as i32, (parent, total, own))
        };
        assert!(flame.is_pruned);
        assert_eq!(find("main").1, (find("[unknown]").0, 20_000, 0));
        assert_eq!(find("hot").1, (find("main").0, 15_000, 15_000));
    }
}
