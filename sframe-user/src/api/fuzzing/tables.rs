//! Unwind tables.

use std::collections::BTreeSet;

use sframe_common::{
    packed::PackedRule,
    page::{PAGE_BYTES, PageKey, Words, find_rule},
    rule::Rule,
};

use super::input::binary;
use crate::{
    sampler::kernel,
    sys::file::FileOffset,
    tables::{
        pclntab::{self, Location},
        rows::{Page, Row, Tables},
        sframe::{self, Table},
    },
};

/// A header can claim any amount, and each costs the same as the one before.
const MAX_PAGES: usize = 4;

const MAX_FUNCTIONS: usize = 256;

/// A bare table, or an ELF file.
pub fn sframe(input: &[u8]) {
    if let Ok(table) = Table::parse(input, 0x1000) {
        assert!(table.header.table_bytes() <= input.len() as u64);
        read_sframe(&table);
    } else if let Some(binary) = binary(input) {
        sframe::tables(&binary).iter().flat_map(|(_, table)| table).for_each(read_sframe);
    }
}

fn read_sframe(table: &Table) {
    assert!(table.function(table.header.function_count).is_err());
    for index in (0..table.header.function_count).take(MAX_FUNCTIONS) {
        let Ok(function) = table.function(index) else { continue };
        assert_eq!(table.function_start(index), Ok(function.start));
        let mut count = 0;
        for row in function.rows().flatten() {
            assert_eq!(row.words().count(), row.word_count());
            let is_outermost = row.rules(&table.header) == Ok(sframe::Rules::Outermost);
            assert!(!is_outermost || row.word_count() == 0);
            count += 1;
        }
        assert!(count <= function.row_count && count <= table.header.row_area_bytes / 2);
    }
}

/// An ELF file.
pub fn flatten(input: &[u8]) {
    let Some(binary) = binary(input) else { return };
    assert!(binary.build_id().is_none_or(|id| !id.is_empty()));
    binary.load_bias(0x10000..0x12000, FileOffset(0x1000));
    let segments = binary.code_segments().into_iter().map(|segment| segment.addresses);
    let ends = segments.flat_map(|code| [code.start, code.end - 1]);
    let addresses: Vec<_> = ends.chain(binary.entry()).take(MAX_PAGES).collect();

    let tables = Tables::new(binary);
    let pages: BTreeSet<_> = addresses.iter().map(|it| (it / PAGE_BYTES) as u32).collect();
    for number in pages.into_iter().chain([u32::MAX]) {
        let rows = tables.page(number).rows;
        assert_eq!(rows[0].offset, 0);
        assert!(rows.is_sorted_by(|a, b| a.offset < b.offset && a.rule != b.rule));
        let rule_at = |at| rows[rows.partition_point(|row| row.offset <= at) - 1].rule;
        let early = tables.page_from_tables(number).rows;
        assert!(early.iter().all(|it| it.rule == Rule::NONE || it.rule == rule_at(it.offset)));
        let page = EncodedPage::new(&rows);
        let lasts = rows[1..].iter().map(|next| next.offset - 1).chain([u16::MAX]);
        for (row, last) in rows.iter().zip(lasts) {
            assert_eq!([row.offset, last].map(|it| page.find(it).unpack()), [row.rule; 2]);
        }
    }
    for address in addresses.into_iter().chain([0, u64::MAX - 1, u64::MAX]) {
        assert!(tables.function_start(address).is_none_or(|start| start <= address));
    }
    assert!(tables.survey().is_none_or(|it| it.uncovered.iter().all(|gap| !gap.is_empty())));
}

/// A page as the kernel has it.
pub(crate) struct EncodedPage(Vec<u32>);

impl EncodedPage {
    const KEY: PageKey = PageKey { table: 1, page: 2 };

    pub fn new(rows: &[Row]) -> Self {
        let page = Page { rows: rows.into(), has_pending_rules: false, disagreements: 0 };
        Self(kernel::encode(Self::KEY, &page, true))
    }

    pub fn find(&self, offset: u16) -> PackedRule {
        find_rule(self, 0, Self::KEY, offset).expect("every offset has a rule")
    }
}

impl Words for EncodedPage {
    fn word(&self, index: u64) -> u64 {
        // A granule is read before it is known to be there.
        self.0.get(index as usize).map_or(0, |word| (*word).into())
    }
}

/// An ELF file.
pub fn pclntab(input: &[u8]) {
    let Some(binary) = binary(input) else { return };
    let Some(table) = Location::find(&binary).and_then(|it| it.table(&binary)) else { return };
    let functions = (0..=table.function_count()).take(MAX_FUNCTIONS);
    functions.filter_map(|index| table.function(index)).for_each(|it| read_go(&table, &it));
}

fn read_go(table: &pclntab::Table, function: &pclntab::Function) {
    let mut next = function.addresses.start;
    for (run, _) in function.frame_sizes() {
        assert!(run.start == next && run.start < run.end && run.end <= function.addresses.end);
        next = run.end;
    }
    for address in [function.addresses.start, function.addresses.start.midpoint(next), next] {
        assert!(table.function_at(address).is_none_or(|it| it.addresses.contains(&address)));
        assert!(function.positions(address).is_none_or(|positions| !positions.is_empty()));
    }
}
