//! The kernel's lookup in flattened pages means the same as a direct lookup in the written table.
//!
//! Flattening respells rules, so both sides are compared by what they give on a made-up thread.

use sframe_common::{
    arch::{AARCH64, Arch, X86_64},
    page::PAGE_BYTES,
    rule::{Action, Cfa, Rule, Source},
    stop::Stop,
};

use super::machine::{callers_sp, memory, recover, register};
use crate::{
    api::fuzzing::EncodedPage,
    tables::{
        elf::corpus,
        rows::Tables,
        sframe::{Abi, Base, PcType, Recovery, Rules, Version, random, writer},
    },
};

#[derive(Debug, PartialEq, Eq)]
enum Outcome {
    Caller { sp: u64, pc: u64, fp: Option<u64> },
    Root,
    Signal,
    Stop(Stop),
}

fn direct(arch: &Arch, table: &writer::Table, function: &writer::Function, pc: u64) -> Outcome {
    if function.is_signal_frame && function.size <= 32 {
        return Outcome::Signal;
    }
    let is_plain = table.version == Version::V3 && !function.is_flex && !function.is_signal_frame;
    if function.rows.is_empty() && is_plain {
        return Outcome::Root;
    }
    let offset = match function.pc_type {
        PcType::Increment => pc - function.start,
        PcType::Mask { period } => (pc - function.start) % u64::from(period),
    };
    let earlier = function.rows.partition_point(|row| u64::from(row.start) <= offset);
    let (cfa, ra, fp) = match function.rows[..earlier].last().map(|row| row.rules) {
        None => return Outcome::Stop(Stop::NoUnwindInfo),
        Some(Rules::Outermost) => return Outcome::Root,
        Some(Rules::Frame { cfa, ra, fp }) => (cfa, ra, fp),
    };
    let value = |recovery: Recovery, cfa: u64| {
        let base = match recovery.base {
            Base::Cfa => cfa,
            Base::Register(it) => (it < arch.general_registers.into()).then(|| register(it))?,
        };
        let sum = base.wrapping_add_signed(recovery.offset);
        Some(if recovery.is_loaded { memory(sum) } else { sum })
    };
    let caller = || {
        let sp = value(cfa, 0)?;
        let pc = match ra {
            Some(ra) => value(ra, sp)?,
            None if table.abi == Abi::Amd64 => memory(sp.wrapping_sub(8)),
            None => register(30u8),
        };
        let fp = fp.map_or(Some(register(arch.fp)), |fp| value(fp, sp));
        Some(Outcome::Caller { sp, pc, fp })
    };
    caller().unwrap_or(Outcome::Stop(Stop::UnsupportedRule))
}

fn flattened(arch: &Arch, rule: Rule) -> Outcome {
    let step = match rule.action {
        Action::Step(step) => step,
        Action::Root => return Outcome::Root,
        Action::Signal => return Outcome::Signal,
        Action::Stop(reason) => return Outcome::Stop(reason),
        other => panic!("SFrame cannot say {other:?}"),
    };
    assert_eq!(rule.source, Source::SFrame);
    let is_sframes = matches!(step.cfa, Cfa::Register(..) | Cfa::Loaded { addend: 0, .. });
    assert!(is_sframes, "SFrame cannot say {:?}", step.cfa);
    let sp = callers_sp(arch, step.cfa);
    let value = |place, own| recover(place, own, sp);
    Outcome::Caller { sp, pc: value(step.ra, arch.ra).unwrap(), fp: value(step.fp, arch.fp) }
}

#[test]
fn a_flattened_lookup_equals_a_direct_one_at_every_pc() {
    let abis = [Abi::Amd64, Abi::Aarch64LittleEndian, Abi::Aarch64BigEndian];
    for (number, written) in random::tables(&abis, 2).enumerate() {
        let arch = if written.abi == Abi::Amd64 { X86_64 } else { AARCH64 };
        let tables = Tables::new(corpus::from_bytes(&written.elf()).unwrap());
        let end_of = |function: &writer::Function| function.start + u64::from(function.size);
        let mut functions: Vec<_> = written.functions.iter().filter(|it| it.size != 0).collect();
        functions.sort_by_key(|function| function.start);

        let end = end_of(functions.last().unwrap());
        for page in random::CODE_START / PAGE_BYTES..=end / PAGE_BYTES {
            let encoded = EncodedPage::new(&super::checked_page(&tables, page as u32).rows);
            for pc in page * PAGE_BYTES..(page + 1) * PAGE_BYTES {
                let expected = match functions[..functions.partition_point(|it| it.start <= pc)] {
                    [.., function] if pc < end_of(function) => {
                        direct(&arch, &written, function, pc)
                    }
                    _ => Outcome::Stop(Stop::NoUnwindInfo),
                };
                let found = flattened(&arch, encoded.find(pc as u16).unpack());
                assert_eq!(found, expected, "table {number}, at {pc:#x}");
            }
        }
    }
}
