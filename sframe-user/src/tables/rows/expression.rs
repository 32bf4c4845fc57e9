//! Evaluates DWARF expressions symbolically, as far as our rules can follow.

use std::cell::Cell;

use gimli::Operation;
use sframe_common::arch::{Arch, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Constant(i64),
    /// `base + offset`
    Sum(Base, i64),
    /// `*(base + offset) + addend`
    Loaded(Base, i64, i64),
    /// `*(*(base + offset) + second) + addend`
    LoadedTwice(Base, i64, i64, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Cfa,
    Register(u16),
    /// `8 * register`
    Scaled(u16),
    /// `SP + 8 * register`
    SpPlusScaled(u16),
}

impl Value {
    pub const CFA: Self = Self::Sum(Base::Cfa, 0);

    pub fn load(self) -> Option<Self> {
        match self {
            Self::Sum(base, offset) => Some(Self::Loaded(base, offset, 0)),
            Self::Loaded(base, offset, second) => Some(Self::LoadedTwice(base, offset, second, 0)),
            _ => None,
        }
    }

    /// This value, with `cfa` put in for [`Base::Cfa`].
    pub fn with_cfa(self, cfa: Self) -> Option<Self> {
        match self {
            Self::Sum(Base::Cfa, offset) => cfa.plus(offset),
            Self::Loaded(Base::Cfa, offset, addend) => cfa.plus(offset)?.load()?.plus(addend),
            other => Some(other),
        }
    }

    fn plus(mut self, constant: i64) -> Option<Self> {
        let (Self::Constant(last)
        | Self::Sum(_, last)
        | Self::Loaded(.., last)
        | Self::LoadedTwice(.., last)) = &mut self;
        *last = last.checked_add(constant)?;
        Some(self)
    }
}

/// Real expressions are under 20 bytes, and a PLT's is evaluated at every PC.
const MAX_BYTES: usize = 64;

/// The bits of an address that loading never changes.
const UNBIASED_BITS: i64 = 0xfff;

pub(super) struct Evaluator<'a> {
    arch: &'a Arch,
    encoding: gimli::Encoding,
    pc: u64,
    used_pc: Cell<bool>,
}

impl<'a> Evaluator<'a> {
    pub fn new(arch: &'a Arch, encoding: gimli::Encoding, pc: u64) -> Self {
        Self { arch, encoding, pc, used_pc: Cell::new(false) }
    }

    /// Whether a result so far holds for this PC only.
    pub fn used_pc(&self) -> bool {
        self.used_pc.get()
    }

    pub fn evaluate(&self, code: gimli::Expression<Bytes>, on: Option<Value>) -> Option<Value> {
        if code.0.len() > MAX_BYTES {
            // A hostile file can have millions.
            static WARNED: std::sync::Once = std::sync::Once::new();
            WARNED.call_once(|| {
                log::warn!("DWARF expressions over the limit of {MAX_BYTES} bytes are not used");
            });
            return None;
        }
        let mut stack = Vec::from_iter(on);
        let mut operations = code.operations(self.encoding);
        while let Some(operation) = operations.next().ok()? {
            let value = match operation {
                Operation::Nop => continue,
                Operation::Drop => {
                    stack.pop()?;
                    continue;
                }
                Operation::Pick { index } => *stack.iter().nth_back(index.into())?,
                Operation::UnsignedConstant { value } => Value::Constant(value as i64),
                Operation::SignedConstant { value } => Value::Constant(value),
                Operation::RegisterOffset { register, offset, base_type } if base_type.0 == 0 => {
                    Value::Sum(Base::Register(register.0), offset)
                }
                Operation::PlusConstant { value } => stack.pop()?.plus(value as i64)?,
                Operation::Deref { size: 8, space: false, .. } => stack.pop()?.load()?,
                operation => {
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    let commutes =
                        matches!(operation, Operation::Plus | Operation::Mul | Operation::And);
                    self.combine(&operation, left, right)
                        .or_else(|| commutes.then(|| self.combine(&operation, right, left))?)?
                }
            };
            stack.push(value);
        }
        stack.pop()
    }

    fn combine(&self, operation: &Operation<Bytes>, left: Value, right: Value) -> Option<Value> {
        use Base::{Register, Scaled, SpPlusScaled};
        use Operation::{And, Minus, Mul, Plus, Shl};
        use Value::{Constant, Sum};

        let is_pc = |number| self.arch.machine == Machine::X86_64 && number == self.arch.ra as u16;
        match (left, operation, right) {
            (_, Plus, Constant(right)) => left.plus(right),
            (_, Minus, Constant(right)) => left.plus(right.checked_neg()?),
            (Constant(left), _, Constant(right)) => fold(operation, left, right).map(Constant),
            (Sum(Register(number), offset), And, Constant(mask @ 0..=UNBIASED_BITS))
                if is_pc(number) =>
            {
                self.used_pc.set(true);
                Some(Constant((self.pc as i64).wrapping_add(offset) & mask))
            }
            (Sum(Register(index), offset), Mul, Constant(8))
            | (Sum(Register(index), offset), Shl, Constant(3)) => {
                Some(Sum(Scaled(index), offset.checked_mul(8)?))
            }
            (Sum(Register(base), left), Plus, Sum(Scaled(index), right))
                if base == u16::from(self.arch.sp) =>
            {
                Some(Sum(SpPlusScaled(index), left.checked_add(right)?))
            }
            _ => None,
        }
    }
}

fn fold(operation: &Operation<Bytes>, left: i64, right: i64) -> Option<i64> {
    Some(match operation {
        Operation::And => left & right,
        Operation::Or => left | right,
        Operation::Mul => left.checked_mul(right)?,
        Operation::Shl => left.checked_shl(right.try_into().ok()?)?,
        Operation::Eq => (left == right).into(),
        Operation::Ne => (left != right).into(),
        Operation::Ge => (left >= right).into(),
        Operation::Gt => (left > right).into(),
        Operation::Le => (left <= right).into(),
        Operation::Lt => (left < right).into(),
        _ => return None,
    })
}

pub(super) type Bytes<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;
