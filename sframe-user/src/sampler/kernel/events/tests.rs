use bytemuck::{Zeroable, bytes_of};
use sframe_common::{
    record::{CHUNK_BYTES, Chunk, Handover, Origin, SampleHeader, kind},
    time::Time,
};

use super::{Assembler, StackCopy};

const BOTTOM: u64 = 0x7000_0000;

fn address(index: usize) -> u64 {
    BOTTOM + (index * CHUNK_BYTES) as u64
}

/// Sends a sample whose chunks are filled with these bytes. There is room for those that `fit`.
fn send(assembler: &mut Assembler, fills: &[u8], fit: impl Fn(usize) -> bool) -> Box<StackCopy> {
    let origin = Origin { time: Time::ZERO, pid: 2, tid: 3 };
    for (index, fill) in fills.iter().enumerate() {
        let (kind, address) = (kind::CHUNK.into(), address(index));
        let chunk = Chunk { kind, origin, address, bytes: [*fill; CHUNK_BYTES] };
        assert!(assembler.add(bytes_of(&chunk), fit(index)).is_none());
    }
    let (kind, copied) = (kind::HANDOVER.into(), [[BOTTOM, address(fills.len())], [0, 0]]);
    let handover = Handover { kind, origin, copied, ..Zeroable::zeroed() };
    assert!(assembler.add(bytes_of(&handover), true).is_none());
    let header = SampleHeader { kind: kind::SAMPLE, origin, ..Zeroable::zeroed() };
    assembler.add(bytes_of(&header), true).unwrap().copy.unwrap()
}

fn assert_holds(copy: &StackCopy, fills: &[u8]) {
    let found = copy.chunks.iter().map(|(address, chunk)| (*address, *chunk.bytes));
    assert!(found.eq((0..).map(address).zip(fills.iter().map(|fill| [*fill; CHUNK_BYTES]))));
    assert_eq!(copy.handover.copied[0], [BOTTOM, address(fills.len())]);
}

#[test]
fn waiting_copies_share_what_has_not_changed() {
    let mut assembler = Assembler::default();
    let stack = |leaf| [&[leaf][..], &[255; 99]].concat();
    let first = send(&mut assembler, &stack(0), |_| true);
    let one_stack = assembler.chunk_bytes();
    let later: Vec<_> =
        (1..=100).map(|leaf| send(&mut assembler, &stack(leaf), |_| true)).collect();
    assert_eq!(assembler.chunk_bytes(), 2 * one_stack);

    assert_holds(&first, &stack(0));
    drop(first);
    (1..).zip(&later).for_each(|(leaf, copy)| assert_holds(copy, &stack(leaf)));
    drop(later);
    assert_eq!(assembler.chunk_bytes(), 0);
}

#[test]
fn a_copy_ends_at_the_first_chunk_that_found_no_room() {
    let copy = send(&mut Assembler::default(), &[1, 2, 3, 4], |index| index != 2);
    assert_holds(&copy, &[1, 2]);
}
