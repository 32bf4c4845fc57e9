//! Lays a page's rows out in the words that the kernel searches. `sframe_common::page` has the
//! layout.

use indexmap::IndexSet;
use sframe_common::{
    arch::HOST,
    packed::PackedRule,
    page::{
        BUCKET_BYTES, BUCKETS, BYTES_A_BIT, GRANULE_BYTES, GRANULE_COUNT_WORD, GRANULES_WORD,
        INDEX_WORDS, LONG, PAGE_BYTES, PENDING, PageKey, RULES_START_WORD,
    },
    rule::Rule,
    short::ShortRule,
    stop::Stop,
};

use crate::tables::rows::Page;

type Rules = IndexSet<PackedRule, foldhash::fast::RandomState>;

/// Without `has_granules`, the page takes about half the room, and its frames several times as long.
pub fn encode(key: PageKey, page: &Page, has_granules: bool) -> Vec<u32> {
    let mut rules = Rules::default();
    let rows = page.rows.iter().map(|row| {
        let rule = PackedRule::pack(row.rule);
        let code = match ShortRule::of(&HOST, &rule) {
            Some(short) => short.0.into(),
            None if page.has_pending_rules && row.rule == Rule::NONE => PENDING,
            None => LONG + number(&mut rules, rule),
        };
        u32::from(row.offset) | code << 16
    });
    let rows: Vec<_> = rows.collect();

    let mut words = vec![key.table, key.page, 0, 0];
    if has_granules {
        words.extend(granules(&rows));
    }
    words[GRANULE_COUNT_WORD as usize] = words.len() as u32 - GRANULES_WORD;
    words.extend(index(&rows));
    words.extend(rows);
    words[RULES_START_WORD as usize] = words.len() as u32;
    words.extend(rules.into_iter().flat_map(bytemuck::cast::<_, [u32; PackedRule::WORDS]>));
    words
}

/// The last number is kept for a stop, which stands for any rule that comes too late for one.
fn number(rules: &mut Rules, rule: PackedRule) -> u32 {
    let has_room = rules.len() < (PENDING - LONG) as usize - 1 || rules.contains(&rule);
    let rule = if has_room { rule } else { PackedRule::stop(Stop::UnsupportedRule as u8) };
    rules.insert_full(rule).0 as u32
}

fn index(rows: &[u32]) -> [u32; INDEX_WORDS as usize] {
    let mut words = [0; INDEX_WORDS as usize];
    for bucket in 0..=BUCKETS {
        let after = rows.partition_point(|row| row & 0xffff <= bucket * BUCKET_BYTES);
        words[bucket as usize / 2] |= (after.saturating_sub(1) as u32) << (bucket % 2 * 16);
    }
    words
}

/// Each gets the rule that has a frame, and most bytes at which a call could end. That is a function's
/// body rather than its prologue, an epilogue or padding. They end with the last short rule.
fn granules(rows: &[u32]) -> Vec<u32> {
    const BITS: u32 = u16::BITS;
    const CALL_BYTES: u32 = 4;
    let ends = rows.iter().skip(1).map(|row| row & 0xffff).chain([PAGE_BYTES as u32]);
    // The granules that each short row reaches, with the bits that lie wholly inside it.
    let parts =
        rows.iter().zip(ends).filter(|(row, _)| *row >> 16 < LONG).flat_map(|(row, end)| {
            let (start, code) = (row & 0xffff, row >> 16);
            let has_frame = ShortRule(code as u16).has_frame(&HOST);
            let bits = start.div_ceil(BYTES_A_BIT)..end / BYTES_A_BIT;
            (start / GRANULE_BYTES..end.div_ceil(GRANULE_BYTES)).map(move |granule| {
                let below = |bit: u32| (1 << bit.saturating_sub(granule * BITS).min(BITS)) - 1;
                let first = granule * GRANULE_BYTES;
                let room =
                    end.min(first + GRANULE_BYTES).saturating_sub(first.max(start + CALL_BYTES));
                (granule as usize, code, (has_frame, room), below(bits.end) & !below(bits.start))
            })
        });
    let (mut words, mut best) = (Vec::new(), Default::default());
    for (granule, code, rank, _) in parts.clone() {
        if granule >= words.len() || rank > best {
            words.resize(granule + 1, 0);
            (words[granule], best) = (code << 16, rank);
        }
    }
    for (granule, code, _, mask) in parts {
        words[granule] |= if words[granule] >> 16 == code { mask } else { 0 };
    }
    words
}

#[cfg(test)]
mod tests {
    use sframe_common::page::{self, Words};

    use super::*;
    use crate::tables::rows::Row;

    const KEY: PageKey = PageKey { table: 1, page: 2 };

    struct Encoded(Vec<u32>);

    impl Words for Encoded {
        fn word(&self, index: u64) -> u64 {
            self.0.get(index as usize).map_or(u32::MAX, |word| *word).into()
        }
    }

    fn short(code: u16) -> Rule {
        ShortRule(code).expand(&HOST).unpack()
    }

    #[test]
    fn granules_and_rows_give_each_address_its_own_rule() {
        let mut random = fastrand::Rng::with_seed(1);
        let rules = [short(2 << 6), short(3 << 6), short(9 << 6), Rule::NONE];
        for round in 0..24 {
            let (mut rows, mut offset, end) = (Vec::new(), Some(0), random.u16(..));
            while let Some(start) = offset.filter(|start| *start <= end) {
                rows.push(Row { offset: start, rule: rules[random.usize(..rules.len())] });
                offset = start.checked_add(random.u16(1..4 << (round % 8)));
            }
            let page = Page { rows, has_pending_rules: round % 2 == 0, disagreements: 0 };
            let words = Encoded(encode(KEY, &page, round % 3 != 0));
            for offset in 0..=u16::MAX {
                let rule = page.rows[page.rows.partition_point(|it| it.offset <= offset) - 1].rule;
                let is_known = rule != Rule::NONE || !page.has_pending_rules;
                let rule = is_known.then(|| PackedRule::pack(rule));
                assert_eq!(page::find_rule(&words, 0, KEY, offset), rule);
                assert_eq!(page::in_rows(&words, 0, KEY, offset.into()), rule);
            }
        }
    }

    #[test]
    fn a_granule_answers_for_a_body_on_both_sides_of_an_epilogue() {
        let (body, other) = (9 << 6, 2 << 6);
        let rows = [(0, other), (4, body), (14, other), (18, body), (28, other), (32, body)];
        let rows = rows.map(|(offset, code)| Row { offset, rule: short(code) }).into();
        let page = Page { rows, has_pending_rules: false, disagreements: 0 };
        let words = Encoded(encode(KEY, &page, true));
        let answered = (0..32).filter(|at| page::in_granules(&words, 0, KEY, *at).is_some());
        assert!(answered.eq((4..14).chain(18..28)));
    }
}
