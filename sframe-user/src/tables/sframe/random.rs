//! Seeded tables of every kind that the format allows, for property tests.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{
    Abi, Base, PcType, Recovery, Rules, Version,
    writer::{Function, Row, Table},
};

/// Functions start here, so that they cross the end of a page of rows.
pub const CODE_START: u64 = 0x40_fc00;

/// `rounds` tables for each version, flag and ABI.
pub fn tables(abis: &[Abi], rounds: usize) -> impl Iterator<Item = Table> {
    use Version::{V1, V2, V3};
    let formats = [(V1, false), (V2, false), (V2, true), (V3, false), (V3, true)];
    let kinds = formats.into_iter().flat_map(|format| abis.iter().map(move |abi| (format, *abi)));
    let kinds = kinds.flat_map(move |kind| (0..rounds).map(move |round| (kind, round % 2 == 0)));
    let mut rng = Rng::with_seed(1);
    kinds.map(move |(((version, is_pc_relative), abi), is_sorted)| {
        let mut table = Table {
            // Before or after the code, for offsets of both signs.
            address: pick(&mut rng, &[0x1000, 0x90_0000]),
            version,
            abi,
            is_sorted,
            is_pc_relative,
            auxiliary_bytes: pick(&mut rng, &[0, 0, 3]),
            functions: Vec::new(),
        };
        let mut start = CODE_START;
        for number in 0..40 {
            let size = match number {
                30 => rng.u32(0x1_0001..0x1_8000),
                _ => {
                    let largest = pick(&mut rng, &[1, 32, 256, 1500]);
                    rng.u32(0..=largest)
                }
            };
            table.functions.push(function(&mut rng, &table, start, size));
            start += u64::from(size) + pick(&mut rng, &[0, 0, 1, 15]);
        }
        if !is_sorted {
            rng.shuffle(&mut table.functions);
        }
        table
    })
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn function(rng: &mut Rng, table: &Table, start: u64, size: u32) -> Function {
    let is_v3 = table.version == Version::V3;
    let (pc_type, span) = if rng.u8(..5) == 0 {
        let period = if table.version == Version::V1 { 16 } else { rng.u8(1..) };
        (PcType::Mask { period }, period.into())
    } else {
        (PcType::Increment, size)
    };
    let count = if span == 0 { 0 } else { pick(rng, &[0, 1, 4, 4, 12, 300]) };
    let mut starts: BTreeSet<_> = (0..count).map(|_| rng.u32(..span)).collect();
    if count != 0 && rng.u8(..4) != 0 {
        starts.insert(0);
    }
    let is_flex = is_v3 && rng.bool();
    Function {
        start,
        size,
        pc_type,
        is_flex,
        is_signal_frame: is_v3 && rng.u8(..8) == 0,
        uses_key_b: rng.bool(),
        rows: starts.into_iter().map(|start| row(rng, table, start, is_flex)).collect(),
    }
}

fn row(rng: &mut Rng, table: &Table, start: u32, is_flex: bool) -> Row {
    let word_width = pick(rng, &[1, 2, 4]);
    let (sp, fp) = table.abi.sp_and_fp();
    let mut recovery = |is_cfa: bool| {
        let limit = 1 << (word_width * 8 - 1);
        let any = rng.i64(-limit..limit);
        let word = pick(rng, &[any, any, any, 0, -8, -limit, limit - 1]);
        let offset = match table.abi {
            Abi::S390x if is_cfa => word * 8 + 160,
            // There, 0 is padding and odd words are registers.
            Abi::S390x if word & !1 == 0 => 8,
            Abi::S390x => word & !1,
            _ => word,
        };
        if is_flex && (is_cfa || rng.bool()) {
            let any = rng.u32(..(limit / 4) as u32);
            let base = Base::Register(pick(rng, &[sp, fp, any % 32, any]));
            Recovery { base, offset, is_loaded: rng.bool() }
        } else if is_cfa {
            Recovery { base: Base::Register(pick(rng, &[sp, fp])), offset, is_loaded: false }
        } else {
            Recovery::at_cfa(offset)
        }
    };
    let (cfa, ra, fp) = (recovery(true), recovery(false), recovery(false));
    let ra = Some(ra).filter(|_| rng.bool() && (is_flex || table.abi != Abi::Amd64));
    let can_save_fp = ra.is_some() || is_flex || matches!(table.abi, Abi::Amd64 | Abi::S390x);
    let fp = Some(fp).filter(|_| rng.bool() && can_save_fp);
    let is_outermost = table.version != Version::V1 && rng.u8(..16) == 0;
    let rules = if is_outermost { Rules::Outermost } else { Rules::Frame { cfa, ra, fp } };
    Row { start, rules, ra_is_mangled: rng.bool(), word_width }
}
