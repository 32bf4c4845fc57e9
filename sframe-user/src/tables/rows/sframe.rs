//! Rules from SFrame.

use std::{ops::Range, sync::OnceLock};

use foldhash::HashMap;
use sframe_common::{
    arch::{Arch, Machine},
    rule::{Action, Cfa, Place, Rule, Source, Step},
};

use super::{
    normal::{self, UNSUPPORTED},
    source::{self, Function, RuleSource, WORK_LIMIT},
    spans::{Spans, intersection},
    trampolines,
};
use crate::{
    sys::memory::Held,
    tables::{
        elf::{Binary, Extent},
        sframe::{self, Abi, Base, Header, PcType, Recovery, Rules, Table, Version},
    },
};

/// Only a hostile table has more in one window.
const MAX_KNOWN_RULES: usize = 4096;

pub(super) struct SFrame {
    arch: Arch,
    tables: Vec<Extent>,
    /// `None` where there is one table, and it is sorted.
    index: OnceLock<Option<Held<Entry>>>,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    table: u32,
    function: u32,
}

type Found<'a> = (Header, sframe::Function<'a>);

/// What the functions of one window share.
#[derive(Default)]
struct Scratch {
    /// Thousands of rows have a few dozen rules among them.
    rules: Vec<Rule>,
    /// The number of the rule, by a row's fingerprint.
    known: HashMap<u128, usize>,
    /// One function's offsets, and the numbers of their rules.
    rows: Vec<(u64, usize)>,
}

impl SFrame {
    pub fn find(binary: &Binary, arch: Arch) -> Self {
        let is_ours = |table: Table| match table.header.abi {
            Abi::Amd64 => arch.machine == Machine::X86_64,
            Abi::Aarch64BigEndian | Abi::Aarch64LittleEndian => arch.machine == Machine::Aarch64,
            Abi::S390x => false,
        };
        let tables = sframe::tables(binary).into_iter();
        let tables = tables.filter_map(|(extent, table)| is_ours(table.ok()?).then_some(extent));
        Self { arch, tables: tables.collect(), index: OnceLock::new() }
    }

    fn table<'a>(&self, binary: &'a Binary, number: u32) -> Option<Table<'a>> {
        let extent = *self.tables.get(number as usize)?;
        Table::parse(binary.data(extent), extent.address).ok()
    }

    fn build_index(&self, binary: &Binary) -> Option<Held<Entry>> {
        let entries = || {
            let tables = (0..self.tables.len() as u32)
                .filter_map(|number| Some((number, self.table(binary, number)?)));
            tables.flat_map(|(number, table)| {
                (0..table.header.function_count).filter_map(move |function| {
                    let start = table.function_start(function).ok()?;
                    Some(Entry { start, table: number, function })
                })
            })
        };
        if self.tables.len() == 1 && entries().is_sorted_by_key(|entry| entry.start) {
            return None;
        }
        // Sorting takes as much again.
        Some(Held::for_stacks((2 * entries().count() * size_of::<Entry>()) as u64, || {
            let mut index: Vec<_> = entries().collect();
            index.sort_by_key(|entry| entry.start);
            index
        }))
    }

    fn search<'a>(&self, binary: &'a Binary, window: &Range<u64>) -> Vec<(Range<u64>, Found<'a>)> {
        let read = |table: Table<'a>, index| {
            let function = table.function(index).ok()?;
            Some((function.size.into(), (table.header, function)))
        };
        // Old linkers let a PLT's entry run on into real functions (L7).
        let rank = |(_, function): &Found| u8::from(function.pc_type != PcType::Increment);
        match (self.index.get_or_init(|| self.build_index(binary)), self.table(binary, 0)) {
            (Some(index), _) => source::overlapping(
                window,
                index.len(),
                |at| index[at].start,
                |at| read(self.table(binary, index[at].table)?, index[at].function),
                rank,
            ),
            (None, Some(table)) => source::overlapping(
                window,
                table.header.function_count as usize,
                |at| table.function_start(at as u32).unwrap_or(u64::MAX),
                |at| read(table, at as u32),
                rank,
            ),
            (None, None) => Vec::new(),
        }
    }

    /// `None` for a damaged function.
    fn spans(
        &self,
        (header, function): &Found,
        addresses: &Range<u64>,
        window: &Range<u64>,
        Scratch { rules, known, rows }: &mut Scratch,
    ) -> Option<Spans> {
        let whole = |action| Spans::of(addresses.clone(), Rule { action, source: Source::SFrame });
        if function.is_signal_frame && u64::from(function.size) <= trampolines::MAX_BYTES {
            return Some(whole(Action::Signal));
        }
        if function.row_count == 0 {
            let is_root =
                header.version == Version::V3 && !function.is_flex && !function.is_signal_frame;
            return is_root.then(|| whole(Action::Root));
        }

        rows.clear();
        for row in function.rows() {
            let row = row.ok()?;
            let mut decode = || {
                let action = row.rules(header).ok().and_then(|rules| self.action(header, rules));
                rules.push(normal::rule(&self.arch, action.unwrap_or(UNSUPPORTED), Source::SFrame));
                rules.len() - 1
            };
            let rule = match row.fingerprint(header) {
                Some(key) if known.len() < MAX_KNOWN_RULES => {
                    *known.entry(key).or_insert_with(decode)
                }
                _ => decode(),
            };
            rows.push((u64::from(row.start), rule));
        }
        if !rows.is_sorted_by_key(|(start, _)| *start) {
            return None;
        }

        let mut spans = Spans::with_capacity(rows.len());
        let mut lay_out = |rows: &[(u64, usize)], rules: &[Rule], code: Range<u64>| {
            let address = |(offset, _): &(u64, usize)| code.start.saturating_add(*offset);
            for (index, row) in rows.iter().enumerate() {
                let end = rows.get(index + 1).map_or(code.end, address).min(code.end);
                spans.push(address(row)..end, rules[row.1]);
            }
        };
        match function.pc_type {
            PcType::Increment => lay_out(rows, rules, addresses.clone()),
            PcType::Mask { period } => {
                if rows.len() > usize::from(period) {
                    return None;
                }
                if let [(0, only)] = &mut rows[..] {
                    rules.push(self.repaired_plt_got(rules[*only]));
                    *only = rules.len() - 1;
                }
                let (period, wanted) = (u64::from(period), intersection(addresses, window));
                let first = wanted.start - wanted.start.wrapping_sub(function.start) % period;
                for stub in (first..wanted.end).step_by(period as usize) {
                    lay_out(rows, rules, stub..stub.saturating_add(period).min(addresses.end));
                }
            }
        }
        Some(spans)
    }

    /// GNU ld says that the stubs in `.plt.got` have pushed a word, but they only jump (L7).
    fn repaired_plt_got(&self, mut rule: Rule) -> Rule {
        if let Rule { action: Action::Step(step), source } = &mut rule
            && self.arch.machine == Machine::X86_64
            && step.cfa == Cfa::Register(self.arch.sp, 16)
        {
            (step.cfa, *source) = (Cfa::Register(self.arch.sp, 8), Source::Code);
        }
        rule
    }

    fn action(&self, header: &Header, rules: Rules) -> Option<Action> {
        let Rules::Frame { cfa, ra, fp } = rules else { return Some(Action::Root) };
        let fixed = |offset: i8| (offset != 0).then(|| Recovery::at_cfa(offset.into()));
        let cfa = match self.place(cfa)? {
            Place::Register(register, offset) => Cfa::Register(register, offset),
            Place::AtRegister(register, offset) => Cfa::Loaded { register, offset, addend: 0 },
            _ => return None,
        };
        let ra = match ra.or(fixed(header.fixed_ra_offset)) {
            Some(ra) => self.place(ra)?,
            None => Place::Register(normal::register(&self.arch, self.arch.ra.into())?, 0),
        };
        let fp = match fp.or(fixed(header.fixed_fp_offset)) {
            Some(fp) => self.place(fp).unwrap_or(Place::Unknown),
            None => Place::Unchanged,
        };
        Some(Action::Step(Step { cfa, ra, fp, bx: Place::Unknown }))
    }

    fn place(&self, recovery: Recovery) -> Option<Place> {
        let offset = recovery.offset.try_into().ok()?;
        let register = |number| normal::register(&self.arch, number);
        Some(match (recovery.base, recovery.is_loaded) {
            (Base::Cfa, true) => Place::AtCfa(offset),
            (Base::Cfa, false) => Place::Cfa(offset),
            (Base::Register(number), true) => Place::AtRegister(register(number)?, offset),
            (Base::Register(number), false) => Place::Register(register(number)?, offset),
        })
    }
}

impl RuleSource for SFrame {
    fn bounds(&self, binary: &Binary, window: &Range<u64>) -> Vec<Range<u64>> {
        self.search(binary, window).into_iter().map(|(addresses, _)| addresses).collect()
    }

    fn functions(&self, binary: &Binary, window: &Range<u64>) -> Vec<Function> {
        // A row takes a few bytes.
        let mut rows_left = WORK_LIMIT / 4;
        let mut scratch = Scratch::default();
        let function = |(addresses, found): (Range<u64>, Found)| {
            rows_left = rows_left.checked_sub(found.1.row_count as usize)?;
            Some(Function {
                spans: self.spans(&found, &addresses, window, &mut scratch)?,
                addresses,
            })
        };
        self.search(binary, window).into_iter().filter_map(function).collect()
    }
}

/// One function's SFrame rules, with the place of rbx that only `.eh_frame` knows. `None` if the
/// two disagree anywhere, or did before we repaired the rows.
pub(super) fn confirm(function: &Spans, eh_frame: &Spans) -> Option<Spans> {
    let mut confirmed = Spans::with_capacity(function.len());
    for (addresses, rule) in function.iter() {
        for (piece, theirs) in eh_frame.pieces(addresses) {
            let action = match theirs.map(|theirs| theirs.action) {
                None => rule.action,
                Some(it) if without_bx(it) == rule.action && rule.source == Source::SFrame => it,
                Some(_) => return None,
            };
            confirmed.push(piece, Rule { action, ..rule });
        }
    }
    Some(confirmed)
}

/// SFrame says nothing of rbx.
pub(super) fn without_bx(action: Action) -> Action {
    match action {
        Action::Step(step) => Action::Step(Step { bx: Place::Unknown, ..step }),
        other => other,
    }
}
