//! Keeps pages of rows in the BPF maps.
//!
//! The array is a circular log: a new page goes into the next gap after the head, or where there is
//! none, over the pages that come next. Each page has its own rules, so nothing is shared or counted.
//! A hot page that gets evicted returns at the price of one sample finished in userspace.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicU32, Ordering, fence},
};

use anyhow::Result;
use aya::maps::{HashMap as BpfHashMap, Map, MapData};
use foldhash::HashMap;
use sframe_common::{
    packed::PackedRule,
    page::{self, BLOCK_WORDS, HINT_WORDS, PageKey, SLAB_WORDS, Words},
};

use super::maps::{MappedArray, Plain};
use crate::tables::rows::Page;

/// Two slabs. Each has room for the largest possible page: 65,536 rows, and 32,768 long rules.
pub const MIN_TABLE_BYTES: u32 = 2 << 20;
pub const MAX_TABLE_BYTES: u32 = 1 << 30;

/// What the hash map spends on a page: an element and a bucket.
const INDEX_ENTRY_BYTES: u64 = 72;

/// A page of real code takes about 18 KiB, or 10 without its granules.
pub(super) fn max_pages(table_bytes: u32) -> u32 {
    table_bytes / 2048
}

pub struct PageStore {
    index: BpfHashMap<MapData, Plain<PageKey>, u32>,
    array: MappedArray,
    starts: HashMap<PageKey, u32>,
    by_start: BTreeMap<u32, Placed>,
    head: u32,
    usage: Usage,
}

struct Placed {
    key: PageKey,
    words: u32,
    rows: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub rows: u64,
    pub bytes: u64,
    pub evicted_pages: u64,
}

impl PageStore {
    pub(super) fn new(index: Map, array: Map) -> Result<Self> {
        Ok(Self {
            index: index.try_into()?,
            array: MappedArray::new(array)?,
            starts: HashMap::default(),
            by_start: BTreeMap::new(),
            head: HINT_WORDS,
            usage: Usage::default(),
        })
    }

    fn words(&self) -> &[AtomicU32] {
        let memory = &self.array.memory;
        // SAFETY: the mapping is page-aligned and lives as long as `self`. The kernel only reads it.
        unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), memory.len() / 4) }
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Whether there is room for pages that no sample has asked for.
    pub fn has_room_to_spare(&self) -> bool {
        self.usage.bytes < self.array.memory.len() as u64 / 2
    }

    pub fn contains(&self, key: PageKey) -> bool {
        self.starts.contains_key(&key)
    }

    /// The same search that the kernel does, on the same words. `None` also if the rule is pending.
    pub fn rule(&self, key: PageKey, offset: u16) -> Option<PackedRule> {
        page::find_rule(self, *self.starts.get(&key)?, key, offset)
    }

    pub fn insert(&mut self, key: PageKey, page: &Page) {
        self.starts.get(&key).copied().inspect(|old| self.remove(*old));
        // Once room is short, more pages are worth more than quicker ones.
        let has_granules = self.usage.bytes < self.array.memory.len() as u64 / 4 * 3;
        let (encoded, rows) = (super::page_encoding::encode(key, page, has_granules), &page.rows);
        let words = (encoded.len() as u32).next_multiple_of(BLOCK_WORDS);
        let start = self.make_room(words);
        for (slot, word) in self.words()[start as usize..].iter().zip(encoded) {
            slot.store(word, Ordering::Relaxed);
        }
        self.words()[key.hint() as usize].store(start, Ordering::Release);
        if let Err(error) = self.index.insert(Plain(key), start, 0) {
            log::debug!("a page of rows stays in userspace: {error}");
        }
        self.starts.insert(key, start);
        self.by_start.insert(start, Placed { key, words, rows: rows.len() as u32 });
        self.head = start + words;
        self.usage.rows += rows.len() as u64;
        self.usage.bytes += u64::from(words) * 4 + INDEX_ENTRY_BYTES;
    }

    /// Frees the pages of files that are gone.
    pub fn forget(&mut self, tables: &[u32]) {
        if !tables.is_empty() {
            let dead = self.starts.iter().filter(|(key, _)| tables.contains(&key.table));
            Vec::from_iter(dead.map(|(_, start)| *start))
                .into_iter()
                .for_each(|it| self.remove(it));
        }
    }

    fn make_room(&mut self, words: u32) -> u32 {
        let capacity = self.words().len() as u32;
        // With little room left, the gaps are small and the search is long.
        let is_roomy = self.usage.bytes < u64::from(capacity) * 4 / 8 * 7;
        let laps = [self.head..capacity, HINT_WORDS..capacity];
        let gap = laps.into_iter().filter(|_| is_roomy).find_map(|lap| self.gap(lap, words));
        let start = gap.or(in_one_slab(self.head..capacity, words)).unwrap_or(HINT_WORDS);
        // A jump to the next slab can land inside no page, since none straddles two.
        loop {
            let next = self.by_start.range(start..).chain(&self.by_start).next().map(|(at, _)| *at);
            let is_full = self.by_start.len() >= max_pages(capacity * 4) as usize;
            match next.filter(|next| is_full || (start..start + words).contains(next)) {
                Some(next) => self.remove(next),
                None => return start,
            }
            self.usage.evicted_pages += 1;
        }
    }

    fn gap(&self, within: Range<u32>, words: u32) -> Option<u32> {
        let taken = self.by_start.range(within.clone()).map(|(at, page)| (*at, at + page.words));
        let mut free_from = within.start;
        taken.chain([(within.end, within.end)]).find_map(|(start, end)| {
            in_one_slab(std::mem::replace(&mut free_from, end)..start, words)
        })
    }

    fn remove(&mut self, start: u32) {
        let Some(page) = self.by_start.remove(&start) else { return };
        let _absent = self.index.remove(&Plain(page.key));
        let hint = &self.words()[page.key.hint() as usize];
        let _of_another = hint.compare_exchange(start, 0, Ordering::Relaxed, Ordering::Relaxed);
        // A walker that is already inside the page checks this word last, and drops what it read.
        self.words()[start as usize].store(0, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.starts.remove(&page.key);
        self.usage.rows -= u64::from(page.rows);
        self.usage.bytes -= u64::from(page.words) * 4 + INDEX_ENTRY_BYTES;
    }
}

/// The first place in `free` for a page that straddles no two slabs.
fn in_one_slab(free: Range<u32>, words: u32) -> Option<u32> {
    let slab_end = (free.start / SLAB_WORDS + 1) * SLAB_WORDS;
    Some(if free.start + words > slab_end { slab_end } else { free.start })
        .filter(|start| start + words <= free.end)
}

impl Words for PageStore {
    fn word(&self, index: u64) -> u64 {
        self.words().get(index as usize).map_or(0, |word| word.load(Ordering::Relaxed).into())
    }
}

#[cfg(test)]
mod tests;
