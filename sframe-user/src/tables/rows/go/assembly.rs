//! Follows a function in Go's assembly, to see at each instruction what still leads to its frame.
//!
//! Go's conventions are not C's: calls preserve only SP and FP, and on arm64 FP is saved below SP.

use std::{collections::BTreeMap, ops::Range};

use sframe_common::{
    arch::{Arch, Machine},
    rule::{Action, Cfa, Place, Register, Step},
    stop::Stop,
};

use super::{frame::cfa_offset, role::Role};
use crate::tables::{
    pclntab::Function,
    rows::code::{Convention, Effect, Flow, Instruction, Reader},
};

/// No longer function is followed.
const MAX_BYTES: u64 = 128 << 10;
/// The most instructions between the restoring of SP and the return.
const MAX_EPILOGUE: usize = 16;

/// Where the runtime's `g` has the SP and PC of a goroutine that is not running.
const SAVED_SP: i32 = 56;
const SAVED_PC: i32 = 64;

/// What to do at each instruction that can be reached, ascending.
pub(super) fn actions(
    reader: &mut Reader,
    function: &Function,
    role: Role,
    sizes: &[(Range<u64>, i32)],
) -> Vec<(Range<u64>, Action)> {
    let arch = reader.arch;
    let code = function.addresses.start..sizes.last().map_or(0, |(run, _)| run.end);
    if code.end.saturating_sub(code.start) > MAX_BYTES {
        return Vec::new();
    }
    let stated_sp = |address| {
        let (_, size) = sizes.get(sizes.partition_point(|(run, _)| run.end <= address))?;
        Some(Value::Cfa(-cfa_offset(&arch, *size)?))
    };
    // A callback lays out a frame like its own on the stack that it switches to.
    let sizes_hold = !function.writes_sp() || role == Role::Callback;

    let mut reached = BTreeMap::<u64, (Instruction, State)>::new();
    let mut pending = vec![(code.start, State::entry(&arch))];
    while let Some((address, mut state)) = pending.pop() {
        let Some(instruction) = reader.at(address).filter(|_| code.contains(&address)) else {
            continue;
        };
        if state.sp(&arch).is_none() && (sizes_hold || is_epilogue(reader, address)) {
            state.set(&arch, arch.sp, stated_sp(address));
        }
        if let Some((_, known)) = reached.get(&address) {
            state = state.meet(known);
            if state == *known {
                continue;
            }
        }
        reached.insert(address, (instruction, state));
        state.run(&arch, &instruction, role);
        let next = address + u64::from(instruction.length);
        pending.extend(instruction.successors(next).map(|address| (address, state)));
    }

    // In `clone`, the parent's path comes first.
    let (mut has_cloned, mut has_returned) = (false, false);
    let action = |(address, (instruction, mut state)): (u64, (Instruction, State))| {
        // A call's rule also serves while its callee runs.
        if matches!(instruction.flow, Flow::Call(_)) {
            state.forget_scratch(&arch);
        }
        let action = match (role, state.step(&arch)) {
            (Role::StartsThread, _) if has_returned => Action::Root,
            (Role::StartsThread, Some(step)) if has_cloned => Action::AfterClone(step),
            (Role::LeavesGoroutine, _) if state.sp(&arch).is_none() => Action::Root,
            (Role::LeavesGoroutine, None) => Action::Root,
            (Role::Callback, Some(step)) if state.is_linked(&arch) => Action::Callback(step),
            (Role::Callback, Some(step)) => Action::Step(Step { fp: Place::Unknown, ..step }),
            (Role::CallsC, Some(step))
                if matches!(state.anchor, Some(Anchor::Goroutine { .. })) =>
            {
                Action::CallIntoC(step)
            }
            (_, Some(step)) => Action::Step(step),
            (_, None) => Action::Stop(Stop::UnknownRegister),
        };
        has_cloned |= instruction.flow == Flow::SystemCall;
        has_returned |= matches!(instruction.flow, Flow::Return(_));
        (address..code.end.min(address + u64::from(instruction.length)), action)
    };
    reached.into_iter().map(action).collect()
}

/// Whether the code runs straight to a return, so that SP must be what the frame's size says.
fn is_epilogue(reader: &mut Reader, address: u64) -> bool {
    let sp = reader.arch.sp;
    let adjusts =
        |effect| matches!(effect, Effect::Copy { to, from, .. } if to == sp && from == sp);
    let mut code = reader.sweep(address).take(MAX_EPILOGUE).map(|(_, instruction)| instruction);
    code.find(|it| it.flow != Flow::Next || (it.writes(sp) && !it.effects().any(adjusts)))
        .is_some_and(|last| matches!(last.flow, Flow::Return(_)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// `CFA + offset`
    Cfa(i32),
    ReturnAddress,
    CallersFp,
}

/// A word at an offset from SP that leads back, after SP has been switched or aligned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Anchor {
    Frame { slot: i32, from_cfa: i32 },
    Goroutine { slot: i32 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    registers: [Option<Value>; 32],
    /// From the CFA.
    ra_slot: Option<i32>,
    fp_slot: Option<i32>,
    anchor: Option<Anchor>,
}

impl State {
    fn entry(arch: &Arch) -> Self {
        let mut state = Self { registers: [None; 32], ra_slot: None, fp_slot: None, anchor: None };
        state.set(arch, arch.sp, cfa_offset(arch, 0).map(|offset| Value::Cfa(-offset)));
        state.set(arch, arch.fp, Some(Value::CallersFp));
        match arch.machine {
            Machine::X86_64 => state.ra_slot = Some(-8),
            Machine::Aarch64 => state.set(arch, arch.ra, Some(Value::ReturnAddress)),
        }
        state
    }

    /// What holds on both paths.
    fn meet(&self, other: &Self) -> Self {
        fn common<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<T> {
            if a == b { a } else { None }
        }
        Self {
            registers: std::array::from_fn(|at| common(self.registers[at], other.registers[at])),
            ra_slot: common(self.ra_slot, other.ra_slot),
            fp_slot: common(self.fp_slot, other.fp_slot),
            anchor: common(self.anchor, other.anchor),
        }
    }

    fn get(&self, register: Register) -> Option<Value> {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, arch: &Arch, register: Register, value: Option<Value>) {
        self.registers[usize::from(register)] = value;
        self.anchor = self.anchor.filter(|_| register != arch.sp);
    }

    /// `register + offset`, from the CFA.
    fn address(&self, register: Register, offset: i32) -> Option<i32> {
        let Value::Cfa(base) = self.get(register)? else { return None };
        base.checked_add(offset)
    }

    fn sp(&self, arch: &Arch) -> Option<i32> {
        self.address(arch.sp, 0)
    }

    /// Whether SP leads to the frame, and FP to its record.
    fn is_linked(&self, arch: &Arch) -> bool {
        let record = self.live(arch, self.ra_slot).map(|slot| slot - 8);
        self.sp(arch).is_some() && record.is_some() && self.address(arch.fp, 0) == record
    }

    /// `slot`, unless it has been popped.
    fn live(&self, arch: &Arch, slot: Option<i32>) -> Option<i32> {
        let below_sp = if arch.machine == Machine::Aarch64 { -8 } else { 0 };
        slot.filter(|slot| self.address(arch.sp, below_sp).is_none_or(|bottom| *slot >= bottom))
    }

    fn forget(&mut self, arch: &Arch, registers: u32) {
        (0..32).filter(|at| registers >> at & 1 != 0).for_each(|at| self.set(arch, at, None));
    }

    fn forget_scratch(&mut self, arch: &Arch) {
        self.forget(arch, !(1 << arch.sp | 1 << arch.fp));
    }

    fn run(&mut self, arch: &Arch, instruction: &Instruction, role: Role) {
        for effect in instruction.effects() {
            match effect {
                Effect::Copy { to, from, offset: 0 } => self.set(arch, to, self.get(from)),
                Effect::Copy { to, from, offset } => {
                    self.set(arch, to, self.address(from, offset).map(Value::Cfa));
                }
                Effect::Add { to, .. } | Effect::Constant { to, .. } => self.set(arch, to, None),
                Effect::Load { to, base, offset } => {
                    let value = match self.address(base, offset) {
                        None => None,
                        slot if slot == self.ra_slot => Some(Value::ReturnAddress),
                        slot => (slot == self.fp_slot).then_some(Value::CallersFp),
                    };
                    self.set(arch, to, value);
                }
                Effect::Store { from: Some(from), base, offset, .. } => {
                    self.store(arch, self.get(from), base, offset, role);
                }
                _ => {}
            }
        }
        self.forget(arch, instruction.clobbers);
        match instruction.flow {
            Flow::SystemCall => self.forget(arch, Convention::of(arch).system_call_clobbers),
            Flow::Call(_) => self.forget_scratch(arch),
            _ => {}
        }
        // Some of arm64's epilogues work FP out from SP, which is on the other stack here.
        if (role, instruction.flow, arch.machine)
            == (Role::SystemStack, Flow::Call(None), Machine::Aarch64)
        {
            self.set(arch, arch.fp, None);
        }
    }

    fn store(&mut self, arch: &Arch, value: Option<Value>, base: Register, slot: i32, role: Role) {
        let address = self.address(base, slot);
        let may_anchor = base == arch.sp && address.is_none() && self.anchor.is_none();
        match value {
            Some(Value::ReturnAddress) => self.ra_slot = self.live(arch, self.ra_slot).or(address),
            Some(Value::CallersFp) => self.fp_slot = self.live(arch, self.fp_slot).or(address),
            Some(Value::Cfa(from_cfa)) if may_anchor && role == Role::CallsC => {
                self.anchor = Some(Anchor::Frame { slot, from_cfa });
            }
            None if may_anchor && role == Role::CallsC => {
                self.anchor = Some(Anchor::Goroutine { slot });
            }
            _ => {}
        }
    }

    fn step(&self, arch: &Arch) -> Option<Step> {
        let loaded = |offset, addend| Cfa::Loaded { register: arch.sp, offset, addend };
        let cfa = match self.anchor {
            Some(Anchor::Goroutine { slot }) => {
                let (ra, fp) = (Place::AtCfa(SAVED_PC), Place::AtCfa(SAVED_SP));
                return Some(Step { cfa: loaded(slot, 0), ra, fp, bx: Place::Unknown });
            }
            Some(Anchor::Frame { slot, from_cfa }) => {
                loaded(slot, from_cfa.checked_neg()?.try_into().ok()?)
            }
            None => [arch.sp, arch.fp].into_iter().chain(0..arch.general_registers).find_map(
                |base| Some(Cfa::Register(base, self.address(base, 0)?.checked_neg()?)),
            )?,
        };
        let place = |slot, value| {
            self.live(arch, slot).map(Place::AtCfa).or_else(|| {
                let holder = self.registers.iter().rposition(|held| *held == Some(value))?;
                Some(Place::Register(holder as Register, 0))
            })
        };
        Some(Step {
            cfa,
            ra: place(self.ra_slot, Value::ReturnAddress)?,
            fp: place(self.fp_slot, Value::CallersFp).unwrap_or(Place::Unknown),
            bx: Place::Unknown,
        })
    }
}
