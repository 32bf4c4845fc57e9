use sframe_common::script::Entry;

use super::placement::{
    Role::{self, Interpreter, Other, Runtime},
    by_address, by_count, in_pairs,
};

const FRAME: Entry = Entry::frame(1, 0, 0);
/// Python calls C, which calls Python. Leaf first.
const ROLES: [Role; 6] = [Runtime, Interpreter, Other, Runtime, Interpreter, Other];
const POINTERS: [u64; 6] = [100, 200, 300, 400, 500, 600];

#[test]
fn a_run_goes_to_the_frame_that_holds_its_anchor() {
    let entries = [FRAME, FRAME, Entry::anchor(250), FRAME, Entry::anchor(500)];
    let placement = by_address(&entries, &ROLES, &POINTERS);
    assert_eq!((placement.runs, placement.has_gap), (vec![(0..2, 1), (2..3, 4)], false));
}

#[test]
fn only_a_call_near_the_leaf_may_lack_a_run() {
    let placement = by_address(&[FRAME, Entry::anchor(550)], &ROLES, &POINTERS);
    assert_eq!((placement.runs, placement.has_gap), (vec![(0..1, 4)], false));

    let roles = [Other, Runtime, Interpreter, Interpreter, Other];
    assert!(by_address(&[FRAME, Entry::anchor(450)], &roles, &POINTERS).has_gap);
    // What a starting call has not yet overwritten can pass for a whole chain.
    assert!(by_address(&[FRAME, Entry::anchor(250)], &ROLES, &POINTERS).has_gap);
}

#[test]
fn an_anchor_in_other_code_or_out_of_order_places_nothing() {
    for address in [50, 350, 700] {
        assert_eq!(by_address(&[FRAME, Entry::anchor(address)], &ROLES, &POINTERS).runs, []);
    }
    let entries = [FRAME, Entry::anchor(550), FRAME, Entry::anchor(250)];
    assert_eq!(by_address(&entries, &ROLES, &POINTERS).runs, [(0..1, 4)]);
}

#[test]
fn pairs_are_counted_from_the_root() {
    assert_eq!(in_pairs(2, &ROLES, true).runs, [(0..1, 1), (1..2, 4)]);
    assert_eq!(in_pairs(1, &ROLES, true).runs, [(0..1, 4)]);
    assert!(in_pairs(3, &ROLES, true).has_gap);
}

#[test]
fn counted_runs_may_be_one_more_or_one_fewer_than_the_calls() {
    const END: Entry = Entry::anchor(0);
    let runs = |entries: &[Entry]| by_count(entries, &ROLES, true).runs;
    assert_eq!(runs(&[FRAME, FRAME, END, FRAME, END]), [(0..2, 1), (2..3, 4)]);
    assert_eq!(runs(&[FRAME, END, FRAME]), [(0..2, 4)]);
    assert_eq!(runs(&[FRAME, END, FRAME, END, FRAME, END]), [(0..2, 1), (2..3, 4)]);
    assert!(by_count(&[FRAME], &ROLES, true).has_gap);
}
