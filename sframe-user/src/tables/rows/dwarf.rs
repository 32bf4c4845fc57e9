//! Rules from DWARF call frame information, whichever section holds it.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
    UnwindTableRow,
};
use sframe_common::{
    arch::{Arch, Machine},
    rule::{Action, Cfa, Place, RESULT_REGISTER, Rule, Source, Step},
};

use super::{
    code::{Reader, landing},
    expression::{Base, Bytes, Evaluator, Value},
    normal::{self, UNSUPPORTED},
    source::WORK_LIMIT,
    spans::{Spans, intersection},
    trampolines,
};
use crate::tables::elf::Binary;

pub(super) type Fde<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;

const X0: Value = Value::Sum(Base::Register(0), 0);

/// gimli's own storage allows only a few nested `DW_CFA_remember_state`.
struct Storage;

impl gimli::UnwindContextStorage<usize> for Storage {
    type Rules = [(gimli::Register, RegisterRule<usize>); 128];
    type Stack = Box<[UnwindTableRow<usize, Self>; 16]>;
}

/// Flattens the functions of one window.
pub(super) struct Flattener<'b> {
    arch: Arch,
    source: Source,
    window: Range<u64>,
    context: UnwindContext<usize, Storage>,
    work_left: usize,
    reader: Reader<'b>,
}

impl<'b> Flattener<'b> {
    pub fn new(binary: &'b Binary, arch: Arch, source: Source, window: Range<u64>) -> Self {
        let (context, reader) = (UnwindContext::new_in(), Reader::new(binary, arch));
        Self { arch, source, window, context, work_left: WORK_LIMIT, reader }
    }

    pub fn spans<'a>(
        &mut self,
        section: &impl UnwindSection<Bytes<'a>>,
        bases: &BaseAddresses,
        fde: &Fde<'a>,
        addresses: &Range<u64>,
    ) -> Spans {
        let (arch, source) = (&self.arch, self.source);
        if fde.is_signal_trampoline() && fde.len() <= trampolines::MAX_BYTES {
            return Spans::of(addresses.clone(), Rule { action: Action::Signal, source });
        }
        let mut spans = Spans::default();
        let (mut unread, mut may_land) = (addresses.clone(), false);
        if let Some(left) = self.work_left.checked_sub(fde.entry_len() + fde.cie().entry_len()) {
            self.work_left = left;
            let mut table = fde.rows(section, bases, &mut self.context).ok();
            while let Some(row) = table.as_mut().and_then(|table| table.next_row().ok()?) {
                let range = intersection(&(row.start_address()..row.end_address()), addresses);
                if range.is_empty() {
                    continue;
                }
                unread.start = range.end;
                // An exception is passed in this register, which no other function saves.
                may_land |= row.register(gimli::Register(RESULT_REGISTER.into())).is_some();
                let rule_at = |pc| {
                    let evaluator = Evaluator::new(arch, fde.cie().encoding(), pc);
                    let frame = Frame { arch, section, row, evaluator };
                    let action = frame.action(fde.cie().return_address_register());
                    let rule = normal::rule(arch, action.unwrap_or(UNSUPPORTED), source);
                    (rule, frame.evaluator.used_pc())
                };
                match rule_at(range.start) {
                    (rule, false) => spans.push(range, rule),
                    (_, true) => intersection(&range, &self.window)
                        .for_each(|pc| spans.push(pc..pc + 1, rule_at(pc).0)),
                }
            }
        }
        // Whatever follows an instruction that cannot be read.
        spans.push(unread, Rule { action: UNSUPPORTED, source });
        let mut landing = Spans::default();
        if may_land {
            for instruction in landing::instructions(&mut self.reader, addresses) {
                landing.push(
                    intersection(&instruction, addresses),
                    Rule { action: UNSUPPORTED, source },
                );
            }
        }
        landing.over(spans)
    }
}

/// One row of the table, at one PC.
struct Frame<'r, S> {
    arch: &'r Arch,
    section: &'r S,
    row: &'r UnwindTableRow<usize, Storage>,
    evaluator: Evaluator<'r>,
}

impl<'a, S: UnwindSection<Bytes<'a>>> Frame<'_, S> {
    fn action(&self, ra_column: gimli::Register) -> Option<Action> {
        if self.row.register(ra_column) == Some(RegisterRule::Undefined) {
            return Some(Action::Root);
        }
        let stated_cfa = match self.row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Value::Sum(Base::Register(register.0), *offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None)?,
        };
        // Our CFA is the caller's SP. Where the table's is not, as in longjmp, all is restated.
        let sp_column = gimli::Register(self.arch.sp.into());
        let sp = match self.row.register(sp_column) {
            // glibc's `longjmp` and `setcontext` call their buffer the CFA, and leave SP unsaid.
            None if self.arch.machine == Machine::Aarch64 && stated_cfa == X0 => return None,
            None => Value::CFA,
            Some(_) => self.value(sp_column)?,
        };
        let place = |column| {
            let value = self.value(column)?;
            self.place(if sp == Value::CFA { value } else { value.with_cfa(stated_cfa)? })
        };
        let saved = |register: u8| place(gimli::Register(register.into()));
        Some(Action::Step(Step {
            cfa: self.cfa(sp.with_cfa(stated_cfa)?)?,
            ra: place(ra_column)?,
            fp: saved(self.arch.fp).unwrap_or(Place::Unknown),
            bx: self.arch.bx.and_then(saved).unwrap_or(Place::Unknown),
        }))
    }

    /// The caller's value of a register.
    fn value(&self, column: gimli::Register) -> Option<Value> {
        match self.row.register(column).unwrap_or(RegisterRule::SameValue) {
            RegisterRule::SameValue => Some(Value::Sum(Base::Register(column.0), 0)),
            RegisterRule::Register(other) => Some(Value::Sum(Base::Register(other.0), 0)),
            RegisterRule::Offset(offset) => Some(Value::Loaded(Base::Cfa, offset, 0)),
            RegisterRule::ValOffset(offset) => Some(Value::Sum(Base::Cfa, offset)),
            RegisterRule::Expression(address) => self.evaluate(&address, Some(Value::CFA))?.load(),
            RegisterRule::ValExpression(value) => self.evaluate(&value, Some(Value::CFA)),
            _ => None,
        }
    }

    fn evaluate(&self, expression: &UnwindExpression<usize>, on: Option<Value>) -> Option<Value> {
        self.evaluator.evaluate(expression.get(self.section).ok()?, on)
    }

    fn register(&self, number: u16) -> Option<u8> {
        normal::register(self.arch, number.into())
    }

    fn cfa(&self, value: Value) -> Option<Cfa> {
        match value {
            Value::Sum(Base::Register(number), offset) => {
                Some(Cfa::Register(self.register(number)?, offset.try_into().ok()?))
            }
            Value::LoadedTwice(Base::Register(number), offset, second, addend) => {
                Some(Cfa::LoadedTwice {
                    register: self.register(number)?,
                    offset: offset.try_into().ok()?,
                    second: second.try_into().ok()?,
                    addend: addend.try_into().ok()?,
                })
            }
            Value::Loaded(base, offset, addend) => {
                let (offset, addend) = (offset.try_into().ok()?, addend.try_into().ok()?);
                match base {
                    Base::Register(number) => {
                        Some(Cfa::Loaded { register: self.register(number)?, offset, addend })
                    }
                    Base::SpPlusScaled(number) => {
                        Some(Cfa::Indexed { index: self.register(number)?, offset, addend })
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn place(&self, value: Value) -> Option<Place> {
        Some(match value {
            Value::Sum(Base::Cfa, offset) => Place::Cfa(offset.try_into().ok()?),
            Value::Loaded(Base::Cfa, offset, 0) => Place::AtCfa(offset.try_into().ok()?),
            Value::Sum(Base::Register(number), offset) => {
                Place::Register(self.register(number)?, offset.try_into().ok()?)
            }
            Value::Loaded(Base::Register(number), offset, 0) => {
                Place::AtRegister(self.register(number)?, offset.try_into().ok()?)
            }
            _ => return None,
        })
    }
}
