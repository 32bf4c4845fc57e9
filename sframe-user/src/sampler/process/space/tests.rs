use std::ops::Range;

use fastrand::Rng;
use sframe_common::{address::CodeAddress, mappings::MAX_MAPPINGS};

use super::{Files, Mapped, Region, Space};
use crate::{sampler::kernel::events::FileName, sys::file::FileOffset};

pub const SLOT_BYTES: u64 = 1 << 20;
const ANONYMOUS: u64 = 0;
const SLOTS: u64 = 24;

/// Of a file that does not exist. Its number is its inode, and comes out as its bias.
pub fn mapped(slots: Range<u64>, file: u64) -> Mapped {
    let addresses = slots.start * SLOT_BYTES..slots.end * SLOT_BYTES;
    let file_offset = FileOffset(addresses.start - file);
    let file = FileName { device: 0, inode: file, generation: 0, path: "/nonexistent/file".into() };
    Mapped { addresses, file_offset, file, tid: 0, time: None }
}

fn empty() -> Space {
    Space::new(Box::default(), 0, true)
}

/// The file in a slot, and the version since which it holds.
fn at(space: &Space, slot: u64) -> Option<(u64, u64)> {
    let mapping = space.find(CodeAddress(slot * SLOT_BYTES))?;
    Some((mapping.region.mapped.file.inode, mapping.since_version))
}

#[test]
fn a_mapping_splits_the_one_below_it_and_leaves_a_forked_child_alone() {
    let mut space = empty();
    assert!(!space.map(Region::new(mapped(1..4, 7)), 1, false));
    let child = space.fork(0, sframe_common::time::Time::ZERO);
    assert!(space.map(Region::new(mapped(2..3, 8)), 5, false));
    let slots = |space| [0, 1, 2, 3, 4].map(|slot| at(space, slot));
    assert_eq!(slots(&space), [None, Some((7, 0)), Some((8, 5)), Some((7, 0)), None]);
    assert_eq!(slots(&child), [None, Some((7, 0)), Some((7, 0)), Some((7, 0)), None]);
}

#[test]
fn a_repeated_mapping_displaces_nothing_and_generated_code_merges() {
    let (mut space, mut files) = (empty(), Files::new());
    for (slots, file) in
        [(1..3, 7), (1..3, 7), (4..6, ANONYMOUS), (5..7, ANONYMOUS), (7..8, ANONYMOUS)]
    {
        assert!(!space.map(Region::opened(mapped(slots, file), &mut files, 0, 0), 1, false));
    }
    assert_eq!(space.mapping_count(), 2);
}

#[test]
fn the_kernel_gets_the_mappings_that_were_needed_last() {
    let (mut space, mut files, count) = (empty(), Files::new(), 2 * MAX_MAPPINGS as u64);
    for slot in 1..=count {
        space.map(Region::opened(mapped(slot..slot + 1, slot), &mut files, 0, 0), 1, false);
        space.find(CodeAddress(slot * SLOT_BYTES)).unwrap().note_needed(slot % 2);
    }
    assert!(space.for_kernel().0.iter().map(|it| it.start / SLOT_BYTES).eq((1..=count).step_by(2)));
}

#[test]
fn it_agrees_with_a_table_of_slots_and_disowns_every_version_that_differed() {
    for seed in 0..300 {
        let (mut random, mut space) = (Rng::with_seed(seed), empty());
        // What the kernel may have been given, by version.
        let mut versions = vec![[None; SLOTS as usize]];
        for version in 1..60 {
            let (mut slots, start) = (versions[version as usize - 1], random.u64(1..SLOTS));
            if random.usize(..8) == 0 {
                let file = slots[start as usize];
                space.forget(version, |it| Some(it.region.mapped.file.inode) == file);
                slots.iter_mut().filter(|it| **it == file).for_each(|it| *it = None);
            } else {
                let end = random.u64(start + 1..=SLOTS.min(start + 5));
                let file = if random.bool() { ANONYMOUS } else { version };
                space.map(Region::new(mapped(start..end, file)), version, random.usize(..8) == 0);
                slots[start as usize..end as usize].fill(Some(file));
            }
            versions.push(slots);
            assert!(space.mappings.is_sorted_by(|a, b| a.addresses.end <= b.addresses.start));
            for (slot, truth) in slots.into_iter().enumerate() {
                let found = at(&space, slot as u64);
                assert_eq!(found.map(|(file, _)| file), truth, "seed {seed}");
                let mut trusted = found.iter().flat_map(|(_, since)| &versions[*since as usize..]);
                assert!(
                    trusted.all(|old| old[slot].is_none() || old[slot] == truth),
                    "seed {seed}"
                );
            }
        }
    }
}
