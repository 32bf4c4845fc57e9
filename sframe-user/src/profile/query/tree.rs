//! The call tree, from the roots down. Only the branches that are shown are ever made.

use std::{cmp::Reverse, collections::BinaryHeap};

use serde::Serialize;

use super::{Stacks, Weight};

#[derive(Serialize)]
pub struct Branch {
    pub depth: usize,
    pub name: String,
    #[serde(flatten)]
    pub weight: Weight,
}

/// How far down a sample's stack the tree has come.
#[derive(Clone, Copy)]
struct Cursor {
    sample: u32,
    /// Those that are still to come, and how many functions of the last have been taken.
    locations: u32,
    taken: u32,
    name: Option<u32>,
}

impl Cursor {
    fn advance(&mut self, stacks: &Stacks) {
        let sample = &stacks.profile.samples[self.sample as usize];
        self.name = None;
        while let Some(location) = sample.locations[..self.locations as usize].last() {
            let names = &stacks.by_location[*location as usize];
            self.name = names.iter().nth_back(self.taken as usize).copied();
            if self.name.is_some() {
                self.taken += 1;
                return;
            }
            (self.locations, self.taken) = (self.locations - 1, 0);
        }
    }
}

/// The heaviest `count` branches that weigh `least` or more, each followed by its callees.
pub fn tree(stacks: &Stacks, count: usize, least: u64) -> Vec<Branch> {
    let samples = &stacks.profile.samples;
    let start = |(sample, at): (&crate::profile::Sample, u32)| Cursor {
        sample: at,
        locations: sample.locations.len() as u32,
        taken: 0,
        name: None,
    };
    let mut cursors: Vec<_> = samples.iter().zip(0..).map(start).collect();
    let weigh =
        |run: &[Cursor]| run.iter().map(|it| samples[it.sample as usize].weight()).sum::<u64>();

    // The first stands for the whole profile. Each has the numbers of its callees, heaviest first.
    let mut nodes: Vec<(Branch, Vec<usize>)> = Vec::new();
    let mut waiting = BinaryHeap::from([(0, Reverse(""), 0, 0, cursors.len())]);
    while nodes.len() <= count
        && let Some((total, Reverse(name), parent, mut start, end)) = waiting.pop()
    {
        let (number, run, mut own) = (nodes.len(), &mut cursors[start..end], 0);
        run.iter_mut().for_each(|cursor| cursor.advance(stacks));
        run.sort_unstable_by_key(|cursor| cursor.name);
        for callee in run.chunk_by(|a, b| a.name == b.name) {
            match (callee[0].name, weigh(callee)) {
                (None, weight) => own = weight,
                (Some(name), weight) if weight >= least.max(1) => {
                    let name = Reverse(&*stacks.names[name as usize]);
                    waiting.push((weight, name, number, start, start + callee.len()));
                }
                _ => {}
            }
            start += callee.len();
        }
        let depth = nodes.get_mut(parent).map_or(0, |(caller, callees)| {
            callees.push(number);
            caller.depth + usize::from(parent != 0)
        });
        nodes.push((
            Branch { depth, name: name.to_owned(), weight: Weight { own, total } },
            Vec::new(),
        ));
    }

    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    let (mut branches, mut pending) = (Vec::new(), vec![0]);
    while let Some((branch, callees)) = pending.pop().and_then(|at| nodes[at].take()) {
        branches.push(branch);
        pending.extend(callees.iter().rev());
    }
    branches.split_off(1)
}
