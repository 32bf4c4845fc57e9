use fastrand::Rng;
use sframe_common::{
    packed::PackedRule,
    page::{self, HINT_WORDS, PageKey, SLAB_WORDS},
    rule::{Action, Cfa, Place, Rule, Source, Step},
};

use super::{MIN_TABLE_BYTES, Page, PageStore, Plain};
use crate::{
    sampler::kernel::{Kernel, Needs, Scope, Settings},
    tables::rows::Row,
};

/// On real maps, which no sample reads.
fn store() -> PageStore {
    let settings = Settings::new(Scope::Processes(Vec::new()), Some(MIN_TABLE_BYTES), false);
    Kernel::load(&settings, Needs::default()).unwrap().pages
}

/// It differs from page to page, and from one row to the next.
fn rule(key: PageKey, offset: u16) -> Rule {
    let size = 16 + 8 * (key.table * 1000 + key.page * 2 + u32::from(offset % 2));
    let (ra, fp, bx) = (Place::AtCfa(-8), Place::Unchanged, Place::Unknown);
    let step = Step { cfa: Cfa::Register(7, size as i32), ra, fp, bx };
    Rule { action: Action::Step(step), source: Source::EhFrame }
}

fn insert(store: &mut PageStore, key: PageKey, rows: u16) {
    let rows = (0..rows).map(|offset| Row { offset, rule: rule(key, offset) }).collect();
    store.insert(key, &Page { rows, has_pending_rules: false, disagreements: 0 });
}

#[test]
fn a_walker_that_still_has_an_evicted_pages_place_finds_nothing_there() {
    let (mut store, key) = (store(), |page| PageKey { table: 1, page });
    insert(&mut store, key(0), 60_000);
    let start = store.starts[&key(0)];
    (1..12).for_each(|page| insert(&mut store, key(page), 60_000));
    assert!(!store.contains(key(0)) && store.usage().evicted_pages > 0);
    assert_eq!(page::find_rule(&store, start, key(0), 0), None);
}

#[test]
fn the_room_of_dead_files_is_used_before_anything_is_evicted() {
    let (mut store, live) = (store(), PageKey { table: 1, page: 0 });
    insert(&mut store, live, 100);
    for table in 2..100 {
        insert(&mut store, PageKey { table, page: 0 }, 60_000);
        store.forget(&[table]);
    }
    assert!(store.contains(live));
    assert_eq!((store.usage().rows, store.usage().evicted_pages), (100, 0));
}

#[test]
fn every_page_stays_right_through_repeats_evictions_and_deaths() {
    let (mut store, mut random) = (store(), Rng::with_seed(1));
    for _ in 0..1500 {
        let key = PageKey { table: random.u32(1..6), page: random.u32(..60) };
        if random.usize(..50) == 0 {
            store.forget(&[key.table]);
            assert!(store.starts.keys().all(|it| it.table != key.table));
        } else {
            let most = if random.bool() { 30_000 } else { 50 };
            insert(&mut store, key, random.u16(1..most));
            assert!(store.contains(key));
        }
        let mut free_from = HINT_WORDS;
        for (&start, page) in &store.by_start {
            assert!(start >= free_from && start % SLAB_WORDS + page.words <= SLAB_WORDS);
            free_from = start + page.words;
            let offset = random.u16(..page.rows as u16);
            assert_eq!(
                store.rule(page.key, offset),
                Some(PackedRule::pack(rule(page.key, offset)))
            );
            assert_eq!(store.index.get(&Plain(page.key), 0).ok(), Some(start));
        }
        assert_eq!(
            store.usage().rows,
            store.by_start.values().map(|it| u64::from(it.rows)).sum::<u64>()
        );
    }
    assert_eq!(store.index.keys().count(), store.starts.len());
    assert!(store.usage().evicted_pages > 100);
}
