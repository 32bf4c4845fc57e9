//! Checks rows against `.eh_frame` as others read it: readelf lays out the table, and gimli's
//! evaluator runs the expressions. Both sides are applied to the same made-up thread.

use std::{ops::Range, path::Path, process::Command};

use gimli::{CfaRule, EvaluationResult, RegisterRule, UnwindSection};
use sframe_common::{
    arch::{Arch, Machine},
    rule::{Action, Source, Step},
    stop::Stop,
};

use super::{
    Flat,
    machine::{callers_sp, memory, recover, register},
};
use crate::tables::rows::expression::Bytes;

/// One row of readelf's, as pairs of column heading and cell.
type Cells<'a> = Vec<(&'a str, &'a str)>;

struct Entry<'a> {
    offset: usize,
    cie: usize,
    /// `None` for a CIE.
    addresses: Option<Range<u64>>,
    /// A CIE's augmentation and return address column.
    details: (&'a str, u8),
    rows: Vec<(u64, Cells<'a>)>,
}

fn parse(text: &str) -> Vec<Entry<'_>> {
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let (mut entries, mut headings) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let words: Vec<_> = line.split_whitespace().filter(|it| !it.starts_with('(')).collect();
        let mut begin = |cie, addresses, details| {
            let (offset, cie) = (hex(words[0]) as usize, hex(cie) as usize);
            entries.push(Entry { offset, cie, addresses, details, rows: Vec::new() });
        };
        match words[..] {
            [offset, _, _, "CIE", letters, .., ra] => {
                begin(offset, None, (letters, ra["ra=".len()..].parse().unwrap()))
            }
            [_, _, _, "FDE", cie, pc] => {
                let (start, end) = pc["pc=".len()..].split_once("..").unwrap();
                begin(&cie["cie=".len()..], Some(hex(start)..hex(end)), ("", 0));
            }
            ["LOC", ref rest @ ..] => headings = rest.to_vec(),
            [start, ref cells @ ..] if start.len() == 16 => {
                let cells = headings.iter().copied().zip(cells.iter().copied()).collect();
                entries.last_mut().unwrap().rows.push((hex(start), cells));
            }
            _ => {}
        }
    }
    entries
}

const X86_64_NAMES: [&str; 8] = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"];

fn number_of(name: &str) -> Option<u8> {
    match X86_64_NAMES.iter().position(|known| *known == name) {
        Some(number) => Some(number as u8),
        None if name == "sp" => Some(31),
        None => name[1..].parse().ok(),
    }
}

#[derive(Debug, PartialEq)]
enum Caller {
    None,
    /// The return address or the CFA is in a register that no walker has.
    Unreachable,
    Frame {
        sp: u64,
        ra: u64,
        fp: Option<u64>,
        bx: Option<u64>,
    },
}

struct Oracle<'a> {
    arch: Arch,
    section: gimli::EhFrame<Bytes<'a>>,
    bases: gimli::BaseAddresses,
}

impl Oracle<'_> {
    fn caller(&self, entry: &Entry, cie: &Entry, cells: &Cells, pc: u64) -> Caller {
        let (arch, (letters, ra_column)) = (&self.arch, cie.details);
        let fde = || {
            let cie = gimli::EhFrame::cie_from_offset;
            self.section.fde_from_offset(&self.bases, entry.offset.into(), cie).unwrap()
        };
        let gimli_row = || {
            let mut context = gimli::UnwindContext::new();
            let section = &self.section;
            fde().unwind_info_for_address(section, &self.bases, &mut context, pc).unwrap().clone()
        };
        let run = |expression: gimli::UnwindExpression<usize>, cfa| {
            let mut run = expression.get(&self.section).unwrap().evaluation(fde().cie().encoding());
            if let Some(cfa) = cfa {
                run.set_initial_value(cfa);
            }
            let (mut state, value) = (run.evaluate(), gimli::Value::Generic);
            loop {
                state = match state.unwrap() {
                    EvaluationResult::RequiresMemory { address, .. } => {
                        run.resume_with_memory(value(memory(address)))
                    }
                    EvaluationResult::RequiresRegister {
                        register: gimli::Register(number),
                        ..
                    } => {
                        let is_pc = arch.machine == Machine::X86_64 && number == 16;
                        run.resume_with_register(value(if is_pc { pc } else { register(number) }))
                    }
                    _ => return run.value_result().unwrap().to_u64(u64::MAX).unwrap(),
                }
            }
        };
        let general = |number: u8| (number < arch.general_registers).then(|| register(number));

        let cfa = match cells[0].1 {
            "exp" => match gimli_row().cfa() {
                CfaRule::Expression(expression) => Some(run(*expression, None)),
                other => panic!("gimli has {other:?}"),
            },
            // The address of a jump buffer.
            "x0+0" => None,
            cell => {
                let (name, offset) = cell.split_at(cell.find(['+', '-']).unwrap());
                let base = number_of(name).and_then(general);
                base.map(|base| base.wrapping_add_signed(offset.parse().unwrap()))
            }
        };
        let Some(cfa) = cfa else { return Caller::Unreachable };

        let cell = |column| {
            let number = |name| if name == "ra" { Some(ra_column) } else { number_of(name) };
            cells[1..].iter().find(|(name, _)| number(name) == Some(column)).map(|it| it.1)
        };
        let gimli_rule = |column: u8| gimli_row().register(gimli::Register(column.into()));
        let value = |column| match cell(column).unwrap_or("s") {
            "u" | "s" => general(column),
            "exp" | "vexp" => match gimli_rule(column) {
                Some(RegisterRule::Expression(address)) => Some(memory(run(address, Some(cfa)))),
                Some(RegisterRule::ValExpression(value)) => Some(run(value, Some(cfa))),
                other => panic!("gimli has {other:?}"),
            },
            cell => match cell.split_at(1) {
                ("c", offset) => Some(memory(cfa.wrapping_add_signed(offset.parse().unwrap()))),
                ("v", offset) => Some(cfa.wrapping_add_signed(offset.parse().unwrap())),
                _ => general(number_of(cell).unwrap()),
            },
        };
        // readelf prints "u" both for undefined and for unspecified. gimli cannot read key B's
        // functions, and none of those here is outermost.
        if cell(ra_column) == Some("u")
            && !letters.contains('B')
            && gimli_rule(ra_column) == Some(RegisterRule::Undefined)
        {
            return Caller::None;
        }
        let sp = if matches!(cell(arch.sp), None | Some("u")) { Some(cfa) } else { value(arch.sp) };
        let Some((sp, ra)) = sp.zip(value(ra_column)) else { return Caller::Unreachable };
        // Rules follow rbx only while it is unchanged or in a slot of an ordinary frame.
        let is_followed = |bx: &u8| match cell(*bx) {
            None | Some("u" | "s") => true,
            Some(cell) => cell.starts_with('c') && sp == cfa,
        };
        Caller::Frame {
            sp,
            ra,
            fp: value(arch.fp),
            bx: arch.bx.filter(is_followed).and_then(value),
        }
    }
}

fn apply(arch: &Arch, step: Step) -> Caller {
    let sp = callers_sp(arch, step.cfa);
    let value = |place, own| recover(place, own, sp);
    let (ra, fp) = (value(step.ra, arch.ra).unwrap(), value(step.fp, arch.fp));
    Caller::Frame { sp, ra, fp, bx: arch.bx.and_then(|bx| value(step.bx, bx)) }
}

/// Checks `flat` at every PC that the `.eh_frame` of the file at `path` covers, and counts them.
pub fn check(flat: &Flat, path: &Path) -> u64 {
    let binary = crate::tables::elf::Binary::open(std::fs::File::open(path).unwrap()).unwrap();
    let Some(extent) = binary.sections(".eh_frame").first().map(|it| it.extent) else { return 0 };
    let mut section = gimli::EhFrame::new(binary.data(extent), binary.byte_order());
    section.set_vendor(gimli::Vendor::AArch64);
    let bases = gimli::BaseAddresses::default().set_eh_frame(extent.address);
    let oracle = Oracle { arch: binary.arch().unwrap(), section, bases };

    let mut readelf = Command::new("readelf");
    readelf.env("LC_ALL", "C").arg("--debug-dump=frames-interp,no-follow-links").arg(path);
    let text = String::from_utf8(readelf.output().expect("readelf runs").stdout).unwrap();
    let entries = parse(text.split("Contents of the .debug_frame").next().unwrap());

    let mut checked = 0;
    for entry in &entries {
        let Some(addresses) = entry.addresses.clone() else { continue };
        let cie = entries.iter().find(|cie| cie.offset == entry.cie).unwrap();
        let rows = if entry.rows.is_empty() { &cie.rows } else { &entry.rows };
        let is_signal = cie.details.0.contains('S');
        let mut known = None;
        for pc in addresses.clone() {
            checked += 1;
            let rule = flat.rule(pc);
            let ours = match rule.action {
                Action::Signal if is_signal => continue,
                _ if is_signal => panic!("{path:?} at {pc:#x}: {rule:?}"),
                Action::Root if rule.source == Source::Code => {
                    let is_planted = flat.rule(addresses.start - 1).action == Action::PlantedRoot;
                    let is_entry = binary.entry() == Some(addresses.start);
                    assert!(is_planted || is_entry, "{path:?} at {pc:#x}");
                    continue;
                }
                Action::Root => Caller::None,
                // glibc's table calls the two instructions that jump to `main` outermost.
                Action::Step(_)
                    if binary.entry() == Some(addresses.start) && rule.source == Source::Code =>
                {
                    assert!(pc + 8 >= addresses.end, "{path:?} at {pc:#x}");
                    continue;
                }
                Action::PlantedRoot if pc + 1 == addresses.end => continue,
                Action::Step(step) | Action::AfterClone(step) => apply(&oracle.arch, step),
                Action::Stop(Stop::UnsupportedRule) => Caller::Unreachable,
                _ => panic!("{path:?} at {pc:#x}: {rule:?}"),
            };
            let row = rows.partition_point(|(start, _)| *start <= pc) - 1;
            let cells = &rows[row].1;
            // Only an expression can vary within a row.
            known =
                known.filter(|(of, _)| *of == row && cells.iter().all(|it| !it.1.ends_with('p')));
            let (_, theirs) =
                known.get_or_insert_with(|| (row, oracle.caller(entry, cie, cells, pc)));
            assert_eq!(ours, *theirs, "{path:?} at {pc:#x}: {rule:?} for {cells:?}");
        }
    }
    checked
}
