//! Finds the rule for an address: its mapping, its page, and there a granule or else a row.

use sframe_common::{
    mappings::{FIRST_TABLE, Mapping, Process},
    opaque,
    packed::PackedRule,
    page::{self, HEAD_WORDS, PAGE_BYTES, PageKey, SLAB_WORDS, Slab, Words},
    scratch::{CACHE_ENTRIES, CacheEntry, Scratch},
    script::mix,
    short::ShortRule,
};

use super::{
    maps::{PAGES, ROWS, as_loaded},
    standalone::standalone,
};

/// Makes `found.mapping` the address's. False where userspace has yet to supply it.
#[inline(always)]
pub fn enter_mapping(scratch: &mut Scratch, process: &Process, address: u64) -> bool {
    let (found, version) = (&mut scratch.found, scratch.header.version);
    if found.version != version || !found.mapping.contains(address) {
        found.version = 0;
        let Some(mapping) = process.find(address) else { return false };
        found.mapping = as_loaded(mapping);
        // The map reuses a replaced element at once, perhaps for another process.
        if as_loaded(&process.version) != version {
            return false;
        }
        found.version = version;
    }
    true
}

#[inline(always)]
fn place(mapping: &Mapping, address: u64) -> (PageKey, u64) {
    let address = address.wrapping_sub(mapping.bias);
    (PageKey { table: mapping.table, page: (address / PAGE_BYTES) as u32 }, address % PAGE_BYTES)
}

/// The rule of nearly every return address in `mapping`, with no search and no call.
#[inline(always)]
pub fn find_quickly(mapping: &Mapping, address: u64) -> Option<ShortRule> {
    let (key, offset) = place(mapping, address);
    let start = Some(Rows::around(0)?.word(key.hint().into())).filter(|start| *start != 0)?;
    let in_slab = opaque(start % u64::from(SLAB_WORDS)) as usize;
    // One check of bounds serves all loads. The last pages of a slab fail it, and go by their rows.
    let head = Rows::around(start)?.0.get(in_slab..)?.first_chunk()?;
    page::in_granules(&Head(head), 0, key, offset)
}

/// For any address in `found.mapping`. Leaves the rule in `found.rule`, or is false where userspace
/// has yet to supply it.
#[inline(always)]
pub fn find(scratch: &mut Scratch, address: u64) -> bool {
    let entry = &scratch.cache[slot(scratch, address)];
    if entry.address == address && entry.version == scratch.found.version as u32 {
        scratch.found.rule = entry.rule;
        return true;
    }
    standalone!(refill(scratch, address))
}

#[inline(always)]
fn slot(scratch: &Scratch, address: u64) -> usize {
    opaque(mix(scratch.found.version, address)) as usize % CACHE_ENTRIES
}

#[inline(always)]
fn refill(scratch: &mut Scratch, address: u64) -> bool {
    let Some(rule) = search(&scratch.found.mapping, address) else { return false };
    let version = scratch.found.version as u32;
    scratch.cache[slot(scratch, address)] = CacheEntry { address, version, rule };
    scratch.found.rule = rule;
    true
}

#[inline(always)]
fn search(mapping: &Mapping, address: u64) -> Option<PackedRule> {
    if mapping.table < FIRST_TABLE {
        return Some(PackedRule::throughout(mapping.table));
    }
    let (key, offset) = place(mapping, address);
    let mut start = Rows::around(0)?.word(key.hint().into());
    let mut rows = Rows::around(start)?;
    if start == 0 || !page::has_key(&rows, start, key) {
        // SAFETY: the value is copied at once, and `in_rows` checks that it is this key's.
        start = (*unsafe { PAGES.get(key) }?).into();
        rows = Rows::around(start)?;
    }
    page::in_rows(&rows, start, key, offset)
}

struct Rows(&'static Slab);

impl Rows {
    #[inline(always)]
    fn around(word: u64) -> Option<Self> {
        ROWS.get((word / u64::from(SLAB_WORDS)) as u32).map(Self)
    }
}

impl Words for Rows {
    #[inline(always)]
    fn word(&self, index: u64) -> u64 {
        as_loaded(&self.0[(opaque(index) % u64::from(SLAB_WORDS)) as usize]).into()
    }
}

struct Head(&'static [u32; HEAD_WORDS]);

impl Words for Head {
    #[inline(always)]
    fn word(&self, index: u64) -> u64 {
        self.0.get(index as usize).map_or(0, |word| as_loaded(word).into())
    }
}
