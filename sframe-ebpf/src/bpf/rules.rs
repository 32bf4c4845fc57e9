//! Finds the rule for an address: cache, then mapping, then page, then row.

use sframe_common::{
    arch::HOST,
    mappings::{FIRST_TABLE, Mapping, Process},
    opaque,
    packed::PackedRule,
    page::{self, Found, PAGE_BYTES, PageKey, SLAB_WORDS, Slab, Words},
    scratch::{Cache, LONG_ENTRIES, LongEntry, SHORT_ENTRIES, ShortEntry},
    short::ShortRule,
};

use super::maps::{PAGES, ROWS, as_loaded};

/// Neighbouring code gets neighbouring slots, so that a cold sample touches few pages.
#[inline(always)]
fn slot(version: u64, address: u64) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    ((address >> 3).wrapping_add((address >> 13 ^ version).wrapping_mul(GOLDEN_RATIO) >> 48))
        as usize
}

#[inline(always)]
pub fn cached(cache: &Cache, version: u64, address: u64) -> Option<ShortRule> {
    let entry = &cache.short[slot(version, address) % SHORT_ENTRIES];
    (entry.address == address && entry.version == version as u32).then_some(entry.rule)
}

/// For an address that is not `cached`. Leaves the rule in `cache.found`, or is false where userspace
/// has yet to supply the mapping or the page.
#[inline(always)]
pub fn find(cache: &mut Cache, process: &Process, version: u64, address: u64) -> bool {
    let entry = &cache.long[slot(version, address) % LONG_ENTRIES];
    if entry.address == address && entry.version == version as u32 {
        cache.found = entry.rule;
        return true;
    }
    refill(cache, process, version, address)
}

#[inline(never)]
fn refill(cache: &mut Cache, process: &Process, version: u64, address: u64) -> bool {
    if cache.mapping_version != version || !cache.mapping.contains(address) {
        cache.mapping_version = 0;
        let Some(mapping) = process.find(address) else { return false };
        cache.mapping = as_loaded(mapping);
        // The map reuses a replaced element at once, perhaps for another process.
        if as_loaded(&process.version) != version {
            return false;
        }
        cache.mapping_version = version;
    }
    let Some(found) = look_up(&cache.mapping, address) else { return false };
    let (slot, version) = (slot(version, address), version as u32);
    match found {
        Found::Short(rule) => {
            cache.short[slot % SHORT_ENTRIES] = ShortEntry { address, version, rule };
            cache.found = rule.expand(&HOST);
        }
        Found::Long(rule) => {
            cache.long[slot % LONG_ENTRIES] = LongEntry { address, version, rule };
            cache.found = rule;
        }
    }
    true
}

#[inline(always)]
fn look_up(mapping: &Mapping, address: u64) -> Option<Found> {
    if mapping.table < FIRST_TABLE {
        return Some(Found::Long(PackedRule::throughout(mapping.table)));
    }
    let address = address.wrapping_sub(mapping.bias);
    let key = PageKey { table: mapping.table, page: (address / PAGE_BYTES) as u32 };
    let mut start = Rows::around(0)?.word(key.hint().into());
    let mut rows = Rows::around(start)?;
    if start == 0 || !page::has_key(&rows, start, key) {
        // SAFETY: the value is copied at once, and `find` checks that it is this key's.
        start = (*unsafe { PAGES.get(key) }?).into();
        rows = Rows::around(start)?;
    }
    page::find(&rows, start, key, address % PAGE_BYTES)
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
