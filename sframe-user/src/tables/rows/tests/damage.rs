//! Damaged files give fewer rules, and never a panic or a hang.

use sframe_common::{arch::X86_64, page::PAGE_BYTES, rule::Source};

use super::Flat;
use crate::{
    api::fuzzing,
    tables::{
        elf::corpus,
        rows::{Tables, sframe::SFrame, source::RuleSource as _},
        sframe::{Abi, PcType, random},
    },
};

#[test]
fn seeded_mutations_are_survived() {
    let mut counter = 0u64;
    let mut random = |below: usize| {
        counter += 1;
        xxhash_rust::xxh3::xxh3_64(&counter.to_le_bytes()) as usize % below
    };
    for name in corpus::names() {
        let sound = corpus::open(&name);
        let length = sound.bytes().len();
        // The ELF and program headers, the section headers, and the tables.
        let mut targets = vec![0..length.min(800), length.saturating_sub(2000)..length];
        for section in
            [".sframe", ".eh_frame", ".eh_frame_hdr", ".rela.sframe", ".text", ".plt", ".dynamic"]
        {
            targets.extend(corpus::file_ranges(&sound, section));
        }
        for _ in 0..12 {
            let mut bytes = sound.bytes().to_vec();
            for _ in 0..=random(8) {
                let target = &targets[random(targets.len())];
                let at = target.start + random(target.len());
                let value = [0, 0x7f, 0x80, 0xff, random(256) as u8][random(5)];
                bytes[at..length.min(at + [1, 1, 4, 8][random(4)])].fill(value);
            }
            if random(10) == 0 {
                bytes.truncate(random(length));
            }
            fuzzing::sframe(&bytes);
            fuzzing::flatten(&bytes);
        }
    }
}

#[test]
fn a_damaged_entry_costs_only_its_own_function() {
    let binary = corpus::without(&corpus::open("x86_64-2.43-pie"), &super::EH_FRAME);
    let (extent, table) = crate::tables::sframe::tables(&binary)[0];
    let function = table.unwrap().function(5).unwrap();
    let lost = function.start..function.start + u64::from(function.size);
    let rows_offset = extent.file_offset.0 as usize + 28 + 5 * 20 + 8;
    let damaged = Flat::new(corpus::edited(&binary, |it| it[rows_offset..][..4].fill(0xff)));
    let sound = Flat::new(binary);
    for pc in 0..PAGE_BYTES {
        if lost.contains(&pc) {
            let sources = [&sound, &damaged].map(|flat| flat.rule(pc).source);
            assert_eq!(sources, [Source::SFrame, Source::None]);
        } else {
            assert_eq!(damaged.rule(pc), sound.rule(pc));
        }
    }
}

#[test]
fn stubs_can_reach_the_end_of_the_address_space() {
    let mut table = random::tables(&[Abi::Amd64], 1).last().unwrap();
    table.functions.retain(|function| function.rows.len() == 1 && !function.is_signal_frame);
    table.functions.truncate(1);
    let stubs = &mut table.functions[0];
    (stubs.start, stubs.size, stubs.pc_type) = (u64::MAX - 20, 64, PcType::Mask { period: 16 });
    stubs.rows[0].start = 0;
    let binary = corpus::from_bytes(&table.elf()).unwrap();
    let found = SFrame::find(&binary, X86_64).functions(&binary, &(0..u64::MAX));
    assert_eq!(found[0].spans.iter().next().unwrap().0, u64::MAX - 20..u64::MAX);
}

#[test]
fn a_file_that_is_truncated_in_use_has_no_rules_left() {
    let tables = Tables::new(corpus::edited(&corpus::open("x86_64-2.46.1-hand"), |_| {}));
    assert_eq!(tables.page(0x41).rows[0].rule.source, Source::SFrame);
    corpus::truncate(tables.binary());
    assert!(tables.page(0x41).rows.iter().all(|row| row.rule.source == Source::None));
}
