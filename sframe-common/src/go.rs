//! The labels that a Go program puts on its goroutines with `runtime/pprof`.

use bytemuck::{Pod, Zeroable};

/// They are sent as a probe's fields: the lengths of each key and value, and then a
/// slot with both texts for each.
pub const MAX_LABELS: usize = 16;
pub const KEY_BYTES: usize = 64;
pub const SLOT_BYTES: usize = 256;

/// Where one program's runtime keeps them. All 0 for a program that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// In a goroutine's record.
    pub labels: u16,
    /// In a thread's record: the goroutine that it works for.
    pub goroutine: u16,
    /// Not 0 before Go 1.24, when they were a map rather than a list.
    pub is_map: u32,
}

/// The keys and values in a record's fields.
pub fn labels(fields: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let (lengths, slots) = fields.split_at_checked(16 * MAX_LABELS).unwrap_or_default();
    lengths.chunks_exact(16).zip(slots.chunks_exact(SLOT_BYTES)).map(|(lengths, slot)| {
        let (key, value) = slot.split_at(KEY_BYTES);
        let length = |at: usize, text: &[u8]| usize::from(lengths[at]).min(text.len());
        (&key[..length(0, key)], &value[..length(8, value)])
    })
}
