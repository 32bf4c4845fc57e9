//! Where one JVM keeps what the walk needs.

use bytemuck::{Pod, Zeroable};

use crate::opaque;

/// Holds the start of any structure that is read.
pub type Header = [u64; 64];

/// A signed number or a pointer in a [`Header`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Field {
    half_offset: u8,
    log2_bytes: u8,
}

impl Field {
    pub fn new(offset: u64, bytes: u64) -> Option<Self> {
        let is_aligned = matches!(bytes, 1 | 2 | 4 | 8) && offset.is_multiple_of(bytes.max(2));
        let half_offset = u8::try_from(offset / 2).ok().filter(|_| is_aligned)?;
        Some(Self { half_offset, log2_bytes: bytes.ilog2() as u8 })
    }

    #[inline(always)]
    pub fn end(self) -> u16 {
        2 * u16::from(self.half_offset) + (1 << (self.log2_bytes % 4))
    }

    #[inline(always)]
    pub fn of(self, header: &Header) -> u64 {
        let word = header[opaque(u64::from(self.half_offset / 4)) as usize % header.len()];
        let unused = 64 - (8 << (self.log2_bytes % 4));
        (((word >> (self.half_offset % 4 * 16) << unused) as i64) >> unused) as u64
    }

    /// For a place that some versions keep as a pointer, and others as an offset from `base`.
    #[inline(always)]
    pub fn place(self, header: &Header, base: u64) -> u64 {
        let is_offset = opaque(u64::from(self.log2_bytes % 4 + 1) / 4).wrapping_sub(1);
        self.of(header).wrapping_add(base & is_offset)
    }
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// The variable that points at the list of code heaps, or at the only one.
    pub heaps: u64,
    /// The variable that points at the Java heap.
    pub java_heap: u64,

    pub list_length: Field,
    /// The last of the list's fields, as `heap_shift` is of a heap's.
    pub list_data: Field,
    pub heap_start: Field,
    pub heap_end: Field,
    pub heap_map: Field,
    pub heap_shift: Field,

    // These are from the start of a heap's block, which has a header of its own before the blob's.
    pub block_used: Field,
    pub blob_name: Field,
    pub blob_size: Field,
    pub blob_code: Field,
    pub frame_words: Field,
    pub frame_complete: Field,
    pub verified_entry: Field,
    pub stubs: Field,
    pub compile_id: Field,
    pub deoptimised: [Field; 2],
    pub original_pc: Field,
    pub block_bytes: u16,
    /// Up to the last of those fields.
    pub header_bytes: u16,

    // These are offsets in bytes.
    pub collections: u16,
    pub method_constant: u8,
    pub constant_pool: u8,
    pub constant_name: u8,
    pub constant_code_size: u8,
    pub constant_bytes: u8,
    pub pool_class: u8,
    pub pool_bytes: u8,
    pub class_name: u8,
    pub symbol_hash: u8,
    pub symbol_length: u8,
    pub symbol_body: u8,

    pub has_one_heap: u8,
    /// How far below FP an interpreted frame keeps its place in the bytecode.
    pub bytecode_slot: u8,
    /// Holds the caller's SP when an interpreted method is entered.
    pub sender_register: u8,
    pub unused: [u8; 24],
}
