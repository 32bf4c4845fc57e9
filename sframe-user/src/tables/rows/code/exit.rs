//! Follows generated code to a return, to see where its return address is now.

use std::collections::VecDeque;

use foldhash::HashSet;
use sframe_common::{
    arch::{Arch, Machine},
    rule::{Cfa, Place, Register, Step},
};

use super::{
    decoder::Decoder,
    instruction::{Convention, Effect, Flow, Instruction},
};

/// Bounds one search.
const MAX_INSTRUCTIONS: usize = 768;
const MAX_SUBROUTINE_BYTES: u64 = 256;

/// Where the code ahead takes its return address from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The record that FP points at. A call on the way may be what makes that record.
    Record {
        after_a_call: bool,
    },
    /// It ends `bytes` above SP. With 0 it is in the link register.
    Stack {
        bytes: u64,
        keeps_fp: bool,
    },
    /// No return was found, and the code sets FP up, moves SP elsewhere or jumps to a register.
    BetweenFrames,
    Unknown,
}

pub struct Ahead {
    pub exit: Exit,
    /// Whether the way there leads through a call.
    pub has_called: bool,
    /// How far SP goes up on the ways that have none.
    pub rise: u64,
    /// To the caller, if the exit is on the stack.
    pub step: Option<Step>,
}

/// In terms of the registers and the memory at the start.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Sp(i32),
    Fp(i32),
    AtSp(i32),
    AtFp(i32),
    Link,
}

#[derive(Clone)]
struct Path {
    address: u64,
    registers: [Option<Value>; 32],
    /// Slots and what was stored there, the latest last.
    stores: Vec<(Value, Option<Value>)>,
    has_called: bool,
}

/// `code` gives the bytes from an address on.
pub fn exit_from(arch: &Arch, address: u64, mut code: impl FnMut(u64) -> [u8; 16]) -> Exit {
    let exit = look_ahead(arch, address, &mut code).exit;
    let may_be_local =
        arch.machine == Machine::X86_64 && matches!(exit, Exit::Stack { keeps_fp: true, .. });
    let onward = may_be_local.then(|| end_of_subroutine(address, &mut code)).flatten();
    let outer = onward.map(|onward| look_ahead(arch, onward, &mut code).exit);
    outer.filter(|outer| !matches!(outer, Exit::Stack { .. })).unwrap_or(exit)
}

/// To get its own address pushed, code can say `call 1f; jmp 2f; 1: …; ret; 2:`, as HotSpot's
/// interpreter does. Such a return leaves no function. This gives `2` for an address before it.
fn end_of_subroutine(address: u64, mut code: impl FnMut(u64) -> [u8; 16]) -> Option<u64> {
    let start = address.checked_sub(MAX_SUBROUTINE_BYTES)?;
    let before: Vec<u8> = (start..address).step_by(16).flat_map(&mut code).collect();
    let jump = start + memchr::memmem::rfind(&before, b"\xe8\x05\0\0\0\xe9")? as u64 + 5;
    let distance = u32::from_le_bytes(*code(jump + 1).first_chunk()?);
    Some(jump + 5 + u64::from(distance))
        .filter(|end| (address + 1..address + MAX_SUBROUTINE_BYTES).contains(end))
}

pub fn look_ahead(arch: &Arch, address: u64, mut code: impl FnMut(u64) -> [u8; 16]) -> Ahead {
    let (mut decoder, mut seen) = (Decoder::new(arch), HashSet::default());
    let mut paths = VecDeque::from([Path::start(arch, address)]);
    let (mut fallback, mut rise) = (Exit::Unknown, 0);
    while let Some(mut path) = paths.pop_front() {
        while seen.len() < MAX_INSTRUCTIONS && seen.insert(path.address) {
            let bytes = code(path.address);
            let Some(instruction) = decoder.decode(&bytes, path.address) else { break };
            path.run(arch, &instruction);
            if let (Some(Value::Sp(at)), false) = (path.get(arch.sp), path.has_called) {
                rise = rise.max(at.max(0) as u64);
            }
            if let Some(exit) = path.exit(arch, instruction.flow) {
                let step = path.step(arch, exit);
                return Ahead { exit, has_called: path.has_called, rise, step };
            }
            if !path.has_called && path.is_between_frames(arch, &bytes) {
                fallback = Exit::BetweenFrames;
            }
            match instruction.flow {
                Flow::Next | Flow::SystemCall => {}
                Flow::Jump(target) => path.address = target,
                Flow::Branch(address, _) => paths.push_front(Path { address, ..path.clone() }),
                // It may never return, so the paths without a call come first.
                Flow::Call(_) => {
                    paths.push_back(Path { has_called: true, ..path });
                    break;
                }
                Flow::IndirectJump | Flow::Return(_) | Flow::Trap => break,
            }
        }
    }
    Ahead { exit: fallback, has_called: false, rise, step: None }
}

impl Path {
    fn start(arch: &Arch, address: u64) -> Self {
        let mut path =
            Self { address, registers: [None; 32], stores: Vec::new(), has_called: false };
        path.set(arch.sp, Some(Value::Sp(0)));
        path.set(arch.fp, Some(Value::Fp(0)));
        Convention::of(arch).link.inspect(|link| path.set(*link, Some(Value::Link)));
        path
    }

    fn get(&self, register: Register) -> Option<Value> {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: Register, value: Option<Value>) {
        self.registers[usize::from(register)] = value;
    }

    fn sum(&self, base: Register, offset: i32) -> Option<Value> {
        match self.get(base)? {
            Value::Sp(at) => Some(Value::Sp(at.checked_add(offset)?)),
            Value::Fp(at) => Some(Value::Fp(at.checked_add(offset)?)),
            other => (offset == 0).then_some(other),
        }
    }

    fn load(&self, base: Register, offset: i32) -> Option<Value> {
        let address = self.sum(base, offset)?;
        match (self.stores.iter().rfind(|(slot, _)| *slot == address), address) {
            (Some((_, value)), _) => *value,
            (None, Value::Sp(at)) => Some(Value::AtSp(at)),
            (None, Value::Fp(at)) => Some(Value::AtFp(at)),
            (None, _) => None,
        }
    }

    fn run(&mut self, arch: &Arch, instruction: &Instruction) {
        for effect in instruction.effects() {
            match effect {
                Effect::Copy { to, from, offset } => self.set(to, self.sum(from, offset)),
                Effect::Load { to, base, offset } => self.set(to, self.load(base, offset)),
                Effect::Add { to, .. } | Effect::Constant { to, .. } => self.set(to, None),
                Effect::Store { from, base, offset, .. } => {
                    let value = from.and_then(|from| self.get(from));
                    self.stores.extend(self.sum(base, offset).map(|slot| (slot, value)));
                }
                Effect::CompareWithZero(_) => {}
            }
        }
        let lost = match instruction.flow {
            Flow::Call(_) => !(1 << arch.sp | 1 << arch.fp),
            _ => instruction.clobbers,
        };
        (0..32).filter(|at| lost >> at & 1 != 0).for_each(|at| self.set(at, None));
        self.address += u64::from(instruction.length);
    }

    fn exit(&self, arch: &Arch, flow: Flow) -> Option<Exit> {
        let record = Exit::Record { after_a_call: self.has_called };
        // Only code whose frame is linked takes SP from FP, or from a slot beside it.
        if matches!(self.get(arch.sp), Some(Value::Fp(_) | Value::AtFp(_))) {
            return Some(record);
        }
        let Flow::Return(through) = flow else { return None };
        let keeps_fp = self.get(arch.fp) == Some(Value::Fp(0));
        match through.map_or_else(|| self.load(arch.sp, 0), |register| self.get(register))? {
            Value::AtFp(8) => Some(record),
            Value::AtSp(at) => Some(Exit::Stack { bytes: u64::try_from(at).ok()? + 8, keeps_fp }),
            Value::Link => Some(Exit::Stack { bytes: 0, keeps_fp }),
            _ => None,
        }
    }

    /// At a return.
    fn step(&self, arch: &Arch, exit: Exit) -> Option<Step> {
        let (Exit::Stack { bytes, .. }, Value::Sp(sp)) = (exit, self.get(arch.sp)?) else {
            return None;
        };
        let size = sp.checked_add(if Convention::of(arch).link.is_some() { 0 } else { 8 })?;
        let slot = |from_sp: i32| from_sp.checked_sub(size).map_or(Place::Unknown, Place::AtCfa);
        let ra = if bytes == 0 {
            Place::Register(arch.ra, 0)
        } else {
            slot(i32::try_from(bytes).ok()? - 8)
        };
        let fp = match self.get(arch.fp) {
            Some(Value::Fp(0)) => Place::Unchanged,
            Some(Value::AtSp(at)) => slot(at),
            _ => Place::Unknown,
        };
        Some(Step { cfa: Cfa::Register(arch.sp, size), ra, fp, bx: Place::Unknown })
    }

    /// `bytes` are those of the instruction that has just run.
    fn is_between_frames(&self, arch: &Arch, bytes: &[u8]) -> bool {
        // Interpreters dispatch through memory. On arm64 every indirect jump takes a register.
        let jumps_to_register = arch.machine == Machine::X86_64
            && matches!(bytes, [0xff, 0xe0..=0xe7, ..] | [0x41, 0xff, 0xe0..=0xe7, ..]);
        jumps_to_register
            || self.get(arch.sp).is_none()
            || matches!(self.get(arch.fp), Some(Value::Sp(_)))
    }
}

#[cfg(test)]
mod tests {
    use sframe_common::arch::{AARCH64, X86_64};

    use super::*;

    fn exit(arch: &Arch, code: &[u8], from: u64) -> Exit {
        let bytes = |at: u64| std::array::from_fn(|n| *code.get(at as usize + n).unwrap_or(&0));
        exit_from(arch, from, bytes)
    }

    #[test]
    fn a_frame_of_a_fixed_size_at_each_instruction() {
        // sub $24, %rsp; mov %rbp, 16(%rsp); lea 16(%rsp), %rbp; add $16, %rsp; pop %rbp; ja; ret
        let code = b"\x48\x83\xec\x18\x48\x89\x6c\x24\x10\x48\x8d\x6c\x24\x10\x48\x83\xc4\x10\x5d\x77\x01\xc3";
        let places = [(0, 8, true), (4, 32, true), (9, 32, false), (18, 16, false), (19, 8, true)];
        for (from, bytes, keeps_fp) in places {
            assert_eq!(exit(&X86_64, code, from), Exit::Stack { bytes, keeps_fp }, "{from}");
        }
    }

    #[test]
    fn frames_that_end_by_fp_or_not_at_all() {
        // call *%rsi; leave; ret
        let code = b"\xff\xd6\xc9\xc3";
        assert_eq!(exit(&X86_64, code, 0), Exit::Record { after_a_call: true });
        assert_eq!(exit(&X86_64, code, 2), Exit::Record { after_a_call: false });
        // push %rbp; mov %rsp, %rbp; jmp *(%r10)
        let code = b"\x55\x48\x89\xe5\x41\xff\x22";
        assert_eq!(exit(&X86_64, code, 0), Exit::BetweenFrames);
        assert_eq!(exit(&X86_64, code, 4), Exit::Unknown);
    }

    #[test]
    fn a_subroutine_within_a_function_has_that_functions_exit() {
        // call 1f; jmp 2f; 1: call *%rsi; ret; 2: leave; ret; and then a leaf: ret
        let code =
            [&[0x90; 256][..], b"\xe8\x05\0\0\0\xe9\x03\0\0\0\xff\xd6\xc3\xc9\xc3\xc3"].concat();
        assert_eq!(exit(&X86_64, &code, 256 + 12), Exit::Record { after_a_call: false });
        assert_eq!(exit(&X86_64, &code, 256 + 15), Exit::Stack { bytes: 8, keeps_fp: true });
    }

    #[test]
    fn arm64_has_its_return_address_in_a_register_at_first() {
        // stp x29, x30, [sp, #-16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], #16; ret
        let words = [0xa9bf7bfd_u32, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0];
        let code = words.map(u32::to_le_bytes).concat();
        assert_eq!(exit(&AARCH64, &code, 0), Exit::Stack { bytes: 0, keeps_fp: true });
        assert_eq!(exit(&AARCH64, &code, 12), Exit::Stack { bytes: 16, keeps_fp: false });
    }
}
