//! Decodes a function's lines.

use sframe_common::script::ruby::objects::{
    BLOCK_POSITIONS, INDEX_BLOCK_BYTES, LINE_BYTES, RANKED_POSITIONS, RANKS_A_WORD,
};

/// A block of the index has its bits after two words of ranks.
const BLOCK_BITS: usize = 16;

/// See [`Function::lines`](crate::runtimes::Function::lines). `index` marks where each entry of `table`
/// starts to hold, among so many positions. A frame's position is just past its instruction.
pub fn decode(table: &[u8], index: &[u8], positions: u32) -> Box<[(i32, u32)]> {
    let (ranks, blocks) =
        index.split_at(index.len().min((8 * RANKED_POSITIONS / RANKS_A_WORD) as usize));
    let ranks = ranks.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let ranks: Vec<_> =
        ranks.flat_map(|word| (0..RANKS_A_WORD).map(move |at| word >> (7 * at) & 0x7f)).collect();
    let early = (1..ranks.len()).filter(|at| ranks[*at] > ranks[at - 1]).map(|at| at as u64);
    let later =
        blocks.chunks_exact(INDEX_BLOCK_BYTES as usize).zip(0..).flat_map(|(block, number)| {
            let is_set = |bit: &u64| block[BLOCK_BITS + *bit as usize / 8] >> (bit % 8) & 1 == 1;
            (0..BLOCK_POSITIONS)
                .filter(is_set)
                .map(move |bit| RANKED_POSITIONS + BLOCK_POSITIONS * number + bit)
        });
    let starts = [0].into_iter().chain(early.chain(later).map(|start| start as i32 + 1));
    let lines = table.as_chunks::<{ LINE_BYTES as usize }>().0.iter();
    let lines = lines.map(|&[a, b, c, d, ..]| i32::from_le_bytes([a, b, c, d]).max(0) as u32);
    let mut all: Vec<_> = starts.zip(lines).collect();
    all.dedup_by_key(|(_, line)| *line);
    // Compiled code leaves another function's position in a new frame.
    all.push((i32::try_from(positions).unwrap_or(i32::MAX).saturating_add(1), 0));
    all.into()
}
