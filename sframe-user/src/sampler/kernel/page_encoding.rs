//! Lays a page's rows out in the words that the kernel searches. `sframe_common::page` has the
//! layout.

use indexmap::IndexSet;
use sframe_common::{
    arch::HOST,
    packed::PackedRule,
    page::{BUCKET_BYTES, BUCKETS, INDEX_WORD, LONG, PageKey, ROWS_WORD},
    short::ShortRule,
    stop::Stop,
};

use crate::tables::rows::Row;

type Rules = IndexSet<PackedRule, foldhash::fast::RandomState>;

/// `rows` ascend from offset 0.
pub fn encode(key: PageKey, rows: &[Row]) -> Vec<u32> {
    let mut words = vec![key.table, key.page, ROWS_WORD + rows.len() as u32];
    words.resize(ROWS_WORD as usize, 0);
    for bucket in 0..=BUCKETS {
        let covering = rows
            .partition_point(|row| u32::from(row.offset) <= bucket * BUCKET_BYTES)
            .saturating_sub(1);
        words[(INDEX_WORD + bucket / 2) as usize] |= (covering as u32) << (bucket % 2 * 16);
    }
    let mut rules = Rules::default();
    words.extend(rows.iter().map(|row| {
        let rule = PackedRule::pack(row.rule);
        let code = ShortRule::of(&HOST, &rule)
            .map_or_else(|| LONG + number(&mut rules, rule), |short| short.0.into());
        u32::from(row.offset) | code << 16
    }));
    words.extend(rules.into_iter().flat_map(bytemuck::cast::<_, [u32; PackedRule::WORDS]>));
    words
}

/// The last number is kept for a stop, which stands for any rule that comes too late for one.
fn number(rules: &mut Rules, rule: PackedRule) -> u32 {
    let has_room = rules.len() < LONG as usize - 1 || rules.contains(&rule);
    let rule = if has_room { rule } else { PackedRule::stop(Stop::UnsupportedRule as u8) };
    rules.insert_full(rule).0 as u32
}
