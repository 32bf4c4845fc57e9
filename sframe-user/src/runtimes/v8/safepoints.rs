//! The table that follows optimised code, with a row for each call.

use super::heap::Heap;

const MAX_TABLE_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Safepoint {
    /// The offset of the call's return address.
    pub returns_to: u64,
    /// What that is replaced with when the code is deoptimised during the call.
    pub trampoline: u64,
    /// The index of its entry in the deoptimisation data.
    pub exit: u64,
}

/// Those that have an exit, ascending. `table` is the address just past the instructions.
pub fn read(heap: &mut Heap, table: u64, is_maglev: bool) -> Option<Vec<Safepoint>> {
    let counts = table.wrapping_add(heap.offsets.safepoint_count);
    let (count, format) =
        (heap.memory.number(counts, 4)?, heap.memory.number(counts.wrapping_add(4), 4)?);
    if format & 1 == 0 {
        return Some(Vec::new());
    }
    let [registers, place, exit] = [1, 4, 7].map(|bit| (format >> bit & 7) as usize);
    // Maglev's has a word more in its head, and a byte more in each row.
    let (rows, extra) =
        (counts.wrapping_add(if is_maglev { 12 } else { 8 }), usize::from(is_maglev));
    let row_bytes = Some(2 * place + exit + extra + registers).filter(|it| *it > 0)?;
    let rows = heap.memory.bytes(rows, count * row_bytes as u64, MAX_TABLE_BYTES)?;
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |high, low| high << 8 | u64::from(*low));
    let row = |row: &[u8]| {
        Some(Safepoint {
            returns_to: number(&row[..place]),
            exit: number(&row[place..][..exit]).checked_sub(1)?,
            trampoline: number(&row[place + exit..][..place]).checked_sub(1)?,
        })
    };
    Some(rows.chunks_exact(row_bytes).filter_map(row).collect())
}
