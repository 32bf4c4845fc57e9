//! What is known of a frame before an instruction, and how instructions change that.

use sframe_common::{
    arch::Arch,
    rule::{Action, Cfa, Place, Register, Rule, Source, Step},
};

use super::instruction::{Convention, Effect, Flow, Instruction};
use crate::tables::rows::normal;

/// The values of the caller's that a rule has to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kept {
    Ra,
    Fp,
    Bx,
}

const KEPT: [Kept; 3] = [Kept::Ra, Kept::Fp, Kept::Bx];

/// The latest copy of the return address. A tail call that adds arguments moves it.
const RA_COPY: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Unknown,
    /// `CFA + offset`
    Cfa(i32),
    Constant(i32),
    Callers(Kept),
    /// What a call has left in the link register. No function has a use for it.
    Spent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    registers: [Value; 32],
    /// Where each [`Kept`] value is saved, from the CFA, and then [`RA_COPY`].
    slots: [Option<i32>; 4],
    /// Whether FP has pointed at this frame's record.
    pub was_linked: bool,
}

impl State {
    const UNKNOWN: Self =
        Self { registers: [Value::Unknown; 32], slots: [None; 4], was_linked: false };

    /// As a call leaves it.
    pub fn entry(arch: &Arch) -> Self {
        let (pushed, ra) = match Convention::of(arch).link {
            Some(link) => (0, Place::Register(link, 0)),
            None => (8, Place::AtCfa(-8)),
        };
        let cfa = Cfa::Register(arch.sp, pushed);
        Self::of(arch, Step { cfa, ra, fp: Place::Unchanged, bx: Place::Unchanged })
    }

    /// In a frame that other code has set up, as for a shared epilogue.
    pub fn linked(arch: &Arch) -> Self {
        let cfa = Cfa::Register(arch.fp, 16);
        Self::of(
            arch,
            Step { cfa, ra: Place::AtCfa(-8), fp: Place::AtCfa(-16), bx: Place::Unknown },
        )
    }

    /// As much as a table's rule tells.
    pub fn of(arch: &Arch, step: Step) -> Self {
        let mut state = Self::UNKNOWN;
        if let Cfa::Register(register, offset) = step.cfa {
            state.set(register, offset.checked_neg().map_or(Value::Unknown, Value::Cfa));
        }
        let places = [(step.ra, None), (step.fp, Some(arch.fp)), (step.bx, arch.bx)];
        for (kept, place) in KEPT.into_iter().zip(places) {
            match place {
                (Place::AtCfa(offset), _) => state.slots[kept as usize] = Some(offset),
                (Place::Unchanged, Some(register)) | (Place::Register(register, 0), _) => {
                    state.set(register, Value::Callers(kept));
                }
                _ => {}
            }
        }
        state
    }

    fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: Register, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    fn slot(&self, kept: Kept) -> Option<i32> {
        self.slots[kept as usize]
    }

    /// `base + offset`, from the CFA.
    fn address(&self, base: Register, offset: i32) -> Option<i32> {
        let Value::Cfa(base) = self.get(base) else { return None };
        base.checked_add(offset)
    }

    /// SP, from the CFA.
    pub fn sp(&self, arch: &Arch) -> Option<i32> {
        self.address(arch.sp, 0)
    }

    pub fn forget_sp(&mut self, arch: &Arch) {
        self.set(arch.sp, Value::Unknown);
    }

    /// Whether FP points at the caller's FP, with the return address above it.
    pub fn is_linked(&self, arch: &Arch) -> bool {
        self.slot(Kept::Fp).is_some()
            && self.slot(Kept::Fp) == self.address(arch.fp, 0)
            && self.slot(Kept::Ra) == self.address(arch.fp, 8)
    }

    /// Whether the function could return through `link`, or jump to another function, right now.
    /// `None` if that is not known.
    pub fn can_leave(&self, arch: &Arch, link: Option<Register>) -> Option<bool> {
        if self.is_linked(arch) {
            return Some(false);
        }
        match link.or(Convention::of(arch).link).map(|link| self.get(link)) {
            None => {
                Some([self.slot(Kept::Ra), self.slots[RA_COPY]].contains(&Some(self.sp(arch)?)))
            }
            Some(Value::Spent) => Some(false),
            Some(_) if self.sp(arch)? != 0 => Some(false),
            Some(link) => (link == Value::Callers(Kept::Ra)).then_some(true),
        }
    }

    /// Whether a call from here would keep to the ABI: SP aligned, and the return address saved.
    pub fn can_call(&self, arch: &Arch) -> Option<bool> {
        Some(self.sp(arch)? % 16 == 0 && self.slot(Kept::Ra).is_some())
    }

    /// Whether `instruction` sets up a frame that this function already has.
    pub fn is_second_prologue(&self, arch: &Arch, instruction: &Instruction) -> bool {
        instruction.effects().any(|effect| match effect {
            Effect::Store { from: Some(from), .. } => self.get(from) == Value::Spent,
            Effect::Copy { to, from, offset } if (to, from) == (arch.fp, arch.sp) => {
                self.is_linked(arch) && self.address(to, 0) != self.address(from, offset)
            }
            _ => false,
        })
    }

    /// SP, if it will go no lower. On arm64, arguments are not pushed, so a function that can call
    /// and has no frame pointer has all the frame that it will ever have.
    pub fn final_sp(&self, arch: &Arch) -> Option<i32> {
        let is_final = Convention::of(arch).link.is_some()
            && self.can_call(arch) == Some(true)
            && !self.is_linked(arch);
        self.sp(arch).filter(|_| is_final)
    }

    /// Whether `instruction` uses what the caller left in a preserved register, other than to
    /// save it. Only a part of a function has a reason to.
    pub fn uses_callers_register(&self, instruction: &Instruction) -> bool {
        instruction.effects().any(|effect| match effect {
            Effect::Copy { from: used, .. }
            | Effect::Load { base: used, .. }
            | Effect::Store { base: used, .. }
            | Effect::CompareWithZero(used) => {
                matches!(self.get(used), Value::Callers(Kept::Fp | Kept::Bx))
            }
            _ => false,
        })
    }

    /// Whether `instruction` takes down a frame that this function did not set up.
    pub fn leaves_callers_frame(&self, arch: &Arch, instruction: &Instruction) -> bool {
        instruction.effects().any(|effect| {
            matches!(effect, Effect::Copy { to, from, .. } if (to, from) == (arch.sp, arch.fp))
                && self.get(arch.fp) == Value::Callers(Kept::Fp)
        })
    }

    /// Runs `instruction`, and whatever it calls.
    pub fn run(&mut self, arch: &Arch, instruction: &Instruction) {
        instruction.effects().for_each(|effect| self.apply(arch, effect));
        let convention = Convention::of(arch);
        let mut clobbers = match instruction.flow {
            Flow::Call(_) => !convention.preserved,
            Flow::SystemCall => convention.system_call_clobbers,
            _ => instruction.clobbers,
        };
        while clobbers != 0 {
            self.set(clobbers.trailing_zeros() as Register, Value::Unknown);
            clobbers &= clobbers - 1;
        }
        if let Flow::Call(_) = instruction.flow {
            self.slots[RA_COPY] = None;
            self.free_below_sp(arch);
            if let Some(link) = convention.link {
                self.set(link, Value::Spent);
            }
        }
        self.was_linked |= self.is_linked(arch);
    }

    fn apply(&mut self, arch: &Arch, effect: Effect) {
        let sum = |from, offset: Option<i32>| match offset {
            Some(0) => self.get(from),
            _ => offset.and_then(|it| self.address(from, it)).map_or(Value::Unknown, Value::Cfa),
        };
        let (to, value) = match effect {
            Effect::Copy { to, from, offset } => (to, sum(from, Some(offset))),
            Effect::Add { to, from, other, sign } => match self.get(other) {
                Value::Constant(amount) => (to, sum(from, amount.checked_mul(sign))),
                _ => (to, Value::Unknown),
            },
            Effect::Constant { to, value } => (to, Value::Constant(value)),
            Effect::Load { to, base, offset } => {
                let address = self.address(base, offset);
                let mut saved = KEPT.into_iter().filter(|_| address.is_some());
                let kept = saved.find(|kept| self.slot(*kept) == address);
                (to, kept.map_or(Value::Unknown, Value::Callers))
            }
            Effect::Store { from, base, offset, bytes } => {
                // A store through any other pointer is taken to miss the saved registers.
                if let Some(address) = self.address(base, offset) {
                    self.store(address, bytes, from.map(|from| self.get(from)));
                }
                return;
            }
            Effect::CompareWithZero(_) => return,
        };
        let sp = self.sp(arch);
        self.set(to, value);
        if self.sp(arch) > sp {
            self.free_below_sp(arch);
        }
    }

    fn store(&mut self, address: i32, bytes: u16, value: Option<Value>) {
        let overlapped = i64::from(address) - 7..i64::from(address) + i64::from(bytes);
        for slot in &mut self.slots {
            slot.take_if(|slot| overlapped.contains(&i64::from(*slot)));
        }
        // A later copy is a variable or an argument, which may change unseen.
        if let Some(Value::Callers(kept)) = value {
            let first = *self.slots[kept as usize].get_or_insert(address);
            if kept == Kept::Ra && first != address {
                self.slots[RA_COPY] = Some(address);
            }
        }
        self.fall_back_on_copy();
    }

    fn free_below_sp(&mut self, arch: &Arch) {
        let sp = self.sp(arch);
        for slot in &mut self.slots {
            slot.take_if(|slot| Some(*slot) < sp);
        }
        self.fall_back_on_copy();
    }

    fn fall_back_on_copy(&mut self) {
        if self.slot(Kept::Ra).is_none() {
            self.slots.swap(Kept::Ra as usize, RA_COPY);
        }
    }

    /// What holds on both paths.
    pub fn join(&self, other: &Self) -> Self {
        let mut joined = self.clone();
        for (value, other) in joined.registers.iter_mut().zip(other.registers) {
            if *value != other {
                *value = Value::Unknown;
            }
        }
        for (slot, other) in joined.slots.iter_mut().zip(other.slots) {
            slot.take_if(|slot| Some(*slot) != other);
        }
        joined.was_linked &= other.was_linked;
        joined
    }

    /// Whether both paths know their frame, but no one rule serves both.
    pub fn conflicts_with(&self, arch: &Arch, other: &Self) -> bool {
        self.step(arch).is_some()
            && other.step(arch).is_some()
            && self.join(other).step(arch).is_none()
    }

    fn step(&self, arch: &Arch) -> Option<Step> {
        let preferred = if self.is_linked(arch) { arch.fp } else { arch.sp };
        let cfa = [preferred, arch.fp].into_iter().chain(arch.bx).find_map(|base| {
            Some(Cfa::Register(base, self.address(base, 0)?.checked_neg().filter(|it| *it >= 0)?))
        })?;
        let place = |kept, own: Option<Register>| {
            let holds = |register: &Register| self.get(*register) == Value::Callers(kept);
            let unchanged = own.filter(holds).map(|_| Place::Unchanged);
            unchanged.or(self.slot(kept).map(Place::AtCfa)).or_else(|| {
                (0..arch.general_registers).rev().find(holds).map(|it| Place::Register(it, 0))
            })
        };
        Some(Step {
            cfa,
            ra: place(Kept::Ra, None)?,
            fp: place(Kept::Fp, Some(arch.fp)).unwrap_or(Place::Unknown),
            bx: place(Kept::Bx, arch.bx).unwrap_or(Place::Unknown),
        })
    }

    pub fn rule(&self, arch: &Arch) -> Rule {
        let source = if self.is_linked(arch) { Source::FramePointer } else { Source::Code };
        self.step(arch).map_or(Rule::NONE, |step| normal::rule(arch, Action::Step(step), source))
    }
}
