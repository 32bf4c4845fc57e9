//! One page of rows, as it lies in the array map.
//!
//! ```text
//! word 0, 1   the page's key, which shows that the words are still this page's
//! word 2      where the rules start, in words from word 0
//! word 3      the number of granules
//! granules    for 32 bytes of code: a ShortRule, over a bit for each 2 bytes at which it holds
//! index       257 × u16: the row that covers the first byte of each 256-byte bucket of code
//! rows        u16 offset into the page, under a ShortRule, LONG plus a rule's number, or PENDING
//! rules       a PackedRule each
//! ```
//!
//! Calls lie in the bodies of functions, so a granule has its body's rule, and answers for nearly every
//! return address with one load. The rows answer for every address.
//!
//! The array starts with hints: words that lead straight to most pages, and save a hash lookup.

use bytemuck::{Pod, Zeroable};

use crate::{arch::HOST, mappings::all_ones_if_at_most, packed::PackedRule, short::ShortRule};

/// A page holds the rules for this many bytes of code, whatever the CPU's page size.
pub const PAGE_BYTES: u64 = 1 << 16;
pub const BUCKET_BYTES: u32 = 256;
pub const BUCKETS: u32 = PAGE_BYTES as u32 / BUCKET_BYTES;

pub const RULES_START_WORD: u32 = 2;
pub const GRANULE_COUNT_WORD: u32 = 3;
pub const GRANULES_WORD: u32 = 4;
pub const INDEX_WORDS: u32 = (BUCKETS + 1).div_ceil(2);

pub const GRANULE_BYTES: u32 = 32;
/// The most that a page has before its index.
pub const HEAD_WORDS: usize = (GRANULES_WORD + PAGE_BYTES as u32 / GRANULE_BYTES) as usize;
pub const BYTES_A_BIT: u32 = GRANULE_BYTES / u16::BITS;

/// So many steps of a binary search do for nearly every bucket.
const USUAL_STEPS: u32 = 4;

pub const LONG: u32 = 1 << 15;
/// Marks code that has no table, until a sample there has its rules worked out.
pub const PENDING: u32 = u16::MAX as u32;
pub const HINT_WORDS: u32 = 4096;

/// An element of the array map. No page straddles two, so one lookup serves for all its words.
pub type Slab = [u32; SLAB_WORDS as usize];
pub const SLAB_WORDS: u32 = 1 << 18;
/// Pages start on a cache line.
pub const BLOCK_WORDS: u32 = 16;

/// The key of the hash map that leads to a page's word 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct PageKey {
    pub table: u32,
    /// The file's own virtual address, divided by [`PAGE_BYTES`].
    pub page: u32,
}

impl PageKey {
    /// The word that holds this page's start, or that of another page with the same hint, or 0.
    #[inline(always)]
    pub const fn hint(self) -> u32 {
        (self.table.wrapping_mul(0x9e37_79b9) >> 20).wrapping_add(self.page) % HINT_WORDS
    }
}

/// The words of the array map. Numbers are 64 bits wide, since BPF pays to widen them.
pub trait Words {
    fn word(&self, index: u64) -> u64;
}

#[inline(always)]
pub fn has_key(words: &impl Words, start: u64, key: PageKey) -> bool {
    words.word(start) == key.table.into() && words.word(start + 1) == key.page.into()
}

/// The rule at `offset` in the page that starts at word `start`, by the kernel's two ways in turn.
pub fn find_rule(words: &impl Words, start: u32, key: PageKey, offset: u16) -> Option<PackedRule> {
    let (start, offset) = (start.into(), offset.into());
    let quick = in_granules(words, start, key, offset);
    quick.map(|rule| rule.expand(&HOST)).or_else(|| in_rows(words, start, key, offset))
}

/// `None` also where only the rows can tell, or if the words are another page's.
#[inline(always)]
pub fn in_granules(words: &impl Words, start: u64, key: PageKey, offset: u64) -> Option<ShortRule> {
    let granule = offset / u64::from(GRANULE_BYTES);
    let word = words.word(start + u64::from(GRANULES_WORD) + granule);
    let bit = offset % u64::from(GRANULE_BYTES) / u64::from(BYTES_A_BIT);
    let holds = word >> bit & 1 != 0 && granule < words.word(start + u64::from(GRANULE_COUNT_WORD));
    // The key is checked last: eviction erases it before anything else.
    (holds && has_key(words, start, key)).then_some(ShortRule((word >> 16) as u16))
}

/// `None` where the rule is pending, or if the page has been evicted meanwhile.
#[inline(always)]
pub fn in_rows(words: &impl Words, start: u64, key: PageKey, offset: u64) -> Option<PackedRule> {
    let index =
        start + u64::from(GRANULES_WORD) + words.word(start + u64::from(GRANULE_COUNT_WORD));
    let first_row = |bucket: u64| words.word(index + bucket / 2) >> (bucket % 2 * 16) & 0xffff;
    let bucket = offset / u64::from(BUCKET_BYTES);
    let (first, last) = (first_row(bucket), first_row(bucket + 1));
    let mut row = index + u64::from(INDEX_WORDS) + first;
    let mut candidates = (last + 1).wrapping_sub(first);
    let mut halve = |candidates: &mut u64| {
        let half = *candidates / 2;
        let row_offset = words.word(row.wrapping_add(half)) & 0xffff;
        row = row.wrapping_add(half & all_ones_if_at_most(row_offset, offset));
        *candidates -= half;
    };
    // A step too many changes nothing, and costs less than a branch that is hard to predict.
    if candidates > 1 << USUAL_STEPS {
        (USUAL_STEPS..=BUCKET_BYTES.ilog2()).for_each(|_| halve(&mut candidates));
    }
    (0..USUAL_STEPS).for_each(|_| halve(&mut candidates));

    let code = words.word(row) >> 16;
    if code < LONG.into() {
        return has_key(words, start, key).then(|| ShortRule(code as u16).expand(&HOST));
    }
    if code == PENDING.into() {
        return None;
    }
    let rules = start + words.word(start + u64::from(RULES_START_WORD));
    let rule = rules + (code - u64::from(LONG)) * PackedRule::WORDS as u64;
    let word = |index: u64| words.word(rule + index) as u32;
    let rule = [word(0), word(1), word(2), word(3), word(4)];
    has_key(words, start, key).then(|| bytemuck::must_cast(rule))
}
