//! Decides which pages of rows the kernel gets: those that samples need, then their neighbours.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use sframe_common::{
    packed::PackedRule,
    page::{PAGE_BYTES, PageKey},
    stop::Stop,
};

use crate::{
    sampler::{kernel::PageStore, process::Image},
    sys::patience,
    tables::rows::{Page, Tables},
};

/// Each page that a sample needs earns its file this many more. A file's cost so follows its hot
/// code, and a file that is hot all over is soon whole.
const PAGES_AHEAD: usize = 3;
/// How far from the needed page they may be.
const REACH: u32 = 64;

/// Samples wait while a page is made, so after one that takes this long, none is made on spec.
const SLOW_PAGE: Duration = Duration::from_millis(20);

pub struct Pager {
    pub store: PageStore,
    wanted: VecDeque<(Weak<Image>, u32)>,
    pages_ahead: usize,
    pub disagreements: u64,
}

impl Pager {
    /// Where samples are rare, a page costs more than the samples that it spares from userspace.
    pub fn new(store: PageStore, are_samples_rare: bool) -> Self {
        let pages_ahead = if are_samples_rare { 0 } else { PAGES_AHEAD };
        Self { store, wanted: VecDeque::new(), pages_ahead, disagreements: 0 }
    }

    pub fn has_page(&self, image: &Image, address: u64) -> bool {
        self.store.contains(key_of(image, address))
    }

    /// The rule at one of the file's own addresses.
    pub fn rule(&mut self, image: &Arc<Image>, address: u64) -> PackedRule {
        let key = key_of(image, address);
        let was_missing_and_quick =
            !self.store.contains(key) && self.load(image, key, Tables::page_from_tables);
        if was_missing_and_quick && self.store.has_room_to_spare() {
            let near = (Arc::downgrade(image), key.page);
            self.wanted.extend(std::iter::repeat_n(near, self.pages_ahead));
        }
        let rule = self.store.rule(key, address as u16).or_else(|| {
            self.store.contains(key).then(|| self.load(image, key, Tables::page))?;
            self.store.rule(key, address as u16)
        });
        rule.unwrap_or(PackedRule::stop(Stop::UnreadableFile as u8))
    }

    /// False if the page could not be made, or was slow to make.
    fn load(&mut self, image: &Arc<Image>, key: PageKey, make: fn(&Tables, u32) -> Page) -> bool {
        let (started, theirs) = (Instant::now(), Arc::clone(image));
        let flatten = move || {
            let page = theirs.file().while_unchanged(|| Some(make(&theirs.tables, key.page)));
            theirs.file().release_pages();
            page
        };
        let Some(Some(page)) = patience::attempt(image.file().subject(), flatten) else {
            return false;
        };
        if !self.store.contains(key) {
            self.disagreements += u64::from(page.disagreements);
        }
        self.store.insert(key, &page);
        started.elapsed() < SLOW_PAGE
    }

    /// Loads at most one page that nothing has asked for yet. False if none is waiting.
    pub fn work_ahead(&mut self) -> bool {
        let Some((image, near)) = self.wanted.pop_front() else { return false };
        let Some(image) = image.upgrade().filter(|_| self.store.has_room_to_spare()) else {
            return true;
        };
        let segments = image.tables.binary().code_segments();
        let has_code = |page: &u32| {
            let start = u64::from(*page) * PAGE_BYTES;
            segments
                .iter()
                .any(|code| code.addresses.start < start + PAGE_BYTES && start < code.addresses.end)
        };
        let nearest = (1..=REACH)
            .flat_map(|distance| [near.checked_add(distance), near.checked_sub(distance)])
            .flatten()
            .filter(has_code)
            .map(|page| PageKey { table: image.table, page })
            .find(|key| !self.store.contains(*key));
        if let Some(key) = nearest {
            self.load(&image, key, Tables::page_from_tables);
        }
        true
    }
}

fn key_of(image: &Image, address: u64) -> PageKey {
    PageKey { table: image.table, page: (address / PAGE_BYTES) as u32 }
}
