//! What every format of unwind table provides, and the search that they share.

use std::ops::Range;

use super::spans::Spans;
use crate::tables::elf::Binary;

/// One format's knowledge of a file. Both methods give the functions that overlap `window`,
/// ascending and disjoint.
pub(super) trait RuleSource {
    /// Their addresses alone, which is cheap.
    fn bounds(&self, binary: &Binary, window: &Range<u64>) -> Vec<Range<u64>>;

    fn functions(&self, binary: &Binary, window: &Range<u64>) -> Vec<Function>;
}

pub(super) struct Function {
    pub addresses: Range<u64>,
    /// For the whole function, but rules that repeat from stub to stub only inside the window.
    pub spans: Spans,
}

/// The table bytes, or rows, that one window may cost a source. Real functions are far below it;
/// a hostile table can point each of its entries at the same megabytes.
pub(super) const WORK_LIMIT: usize = 8 << 20;

/// Entries that are empty, damaged or duplicates can lie between an address and its function.
const LOOK_BACK: usize = 8;

/// Searches an index of `count` entries, sorted by `start_of`, for the functions that overlap
/// `window`. A function ends where the next begins. Of those with one start, the first in the order
/// of `rank` is kept.
pub(super) fn overlapping<T>(
    window: &Range<u64>,
    count: usize,
    start_of: impl Fn(usize) -> u64,
    mut read: impl FnMut(usize) -> Option<(u64, T)>,
    rank: impl Fn(&T) -> u8,
) -> Vec<(Range<u64>, T)> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if start_of(middle) <= window.start { low = middle + 1 } else { high = middle }
    }
    let mut found: Vec<(Range<u64>, T)> = Vec::new();
    for index in low.saturating_sub(LOOK_BACK)..count {
        let start = start_of(index);
        if start >= window.end {
            break;
        }
        // Linkers resolve the entries of discarded functions to address 0.
        let Some((size, item)) = read(index).filter(|(size, _)| *size != 0 && start != 0) else {
            continue;
        };
        let function = (start..start.saturating_add(size), item);
        match found.last_mut() {
            Some(last) if last.0.start == start && rank(&function.1) < rank(&last.1) => {
                *last = function;
            }
            Some(last) if last.0.start >= start => {}
            Some(last) => {
                last.0.end = last.0.end.min(start);
                found.push(function);
            }
            None => found.push(function),
        }
    }
    found.retain(|(addresses, _)| addresses.end > window.start);
    found
}
