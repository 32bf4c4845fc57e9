//! What the analysis needs to know of an instruction, in terms that fit both architectures.

use sframe_common::{
    arch::{Arch, Machine},
    rule::Register,
};

use super::{aarch64, x86_64};
use crate::tables::elf::Binary;

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub length: u8,
    /// In order.
    effects: [Option<Effect>; 3],
    /// A bit for each register that then gets some other value.
    pub clobbers: u32,
    pub flow: Flow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `to = from + offset`
    Copy {
        to: Register,
        from: Register,
        offset: i32,
    },
    /// `to = from + sign * other`
    Add {
        to: Register,
        from: Register,
        other: Register,
        sign: i32,
    },
    Constant {
        to: Register,
        value: i32,
    },
    /// `to = *(base + offset)`, all 8 bytes.
    Load {
        to: Register,
        base: Register,
        offset: i32,
    },
    /// `*(base + offset) = from`, or something else than a whole register.
    Store {
        from: Option<Register>,
        base: Register,
        offset: i32,
        bytes: u16,
    },
    CompareWithZero(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump(u64),
    Branch(u64, Condition),
    IndirectJump,
    /// `None` for an indirect one.
    Call(Option<u64>),
    SystemCall,
    /// Through a register, or through the top of the stack.
    Return(Option<Register>),
    Trap,
}

/// When a branch after a comparison is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    Other,
}

impl Instruction {
    pub fn new(length: u8, flow: Flow) -> Self {
        Self { length, effects: [None; 3], clobbers: 0, flow }
    }

    pub fn with(mut self, effect: Effect) -> Self {
        let free = self.effects.iter_mut().find(|effect| effect.is_none());
        *free.expect("no decoder gives more than three effects") = Some(effect);
        self
    }

    pub fn clobbering(self, register: Register) -> Self {
        Self { clobbers: self.clobbers | 1 << register, ..self }
    }

    pub fn effects(&self) -> impl Iterator<Item = Effect> + use<> {
        self.effects.into_iter().flatten()
    }

    /// Where control can go within the function, given the instruction's end.
    pub fn successors(&self, next: u64) -> impl Iterator<Item = u64> + use<> {
        let successors = match self.flow {
            Flow::Next | Flow::Call(_) | Flow::SystemCall => [Some(next), None],
            Flow::Branch(target, _) => [Some(next), Some(target)],
            Flow::Jump(target) => [Some(target), None],
            Flow::IndirectJump | Flow::Return(_) | Flow::Trap => [None, None],
        };
        successors.into_iter().flatten()
    }

    pub fn writes(&self, register: Register) -> bool {
        self.clobbers >> register & 1 != 0
            || self.effects().any(|effect| match effect {
                Effect::Copy { to, .. }
                | Effect::Add { to, .. }
                | Effect::Constant { to, .. }
                | Effect::Load { to, .. } => to == register,
                Effect::Store { .. } | Effect::CompareWithZero(_) => false,
            })
    }
}

/// An architecture's calling convention, and its way to ask for a thread.
pub struct Convention {
    /// A bit for each register that a call preserves.
    pub preserved: u32,
    /// Where a call leaves the return address, unless it pushes it.
    pub link: Option<Register>,
    pub first_argument: Register,
    pub system_call_number: Register,
    /// A bit for each register that a system call changes.
    pub system_call_clobbers: u32,
    /// Instructions that load the number of `clone` or `clone3`.
    pub clone_numbers: &'static [&'static [u8]],
    pub instruction_alignment: u64,
}

impl Convention {
    pub fn of(arch: &Arch) -> &'static Self {
        match arch.machine {
            Machine::X86_64 => &x86_64::CONVENTION,
            Machine::Aarch64 => &aarch64::CONVENTION,
        }
    }
}

pub struct Decoder {
    machine: Machine,
    x86_64: x86_64::Decoder,
}

impl Decoder {
    pub fn new(arch: &Arch) -> Self {
        Self { machine: arch.machine, x86_64: x86_64::Decoder::new() }
    }

    /// `None` for what no program would run. The instruction's end does not overflow.
    pub fn decode(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let instruction = match self.machine {
            Machine::X86_64 => self.x86_64.decode(bytes, address),
            Machine::Aarch64 => aarch64::decode(bytes, address),
        };
        instruction.filter(|it| address.checked_add(it.length.into()).is_some())
    }
}

/// Reads a file's instructions.
pub struct Reader<'a> {
    pub binary: &'a Binary,
    pub arch: Arch,
    decoder: Decoder,
}

impl<'a> Reader<'a> {
    pub fn new(binary: &'a Binary, arch: Arch) -> Self {
        Self { binary, arch, decoder: Decoder::new(&arch) }
    }

    pub fn at(&mut self, address: u64) -> Option<Instruction> {
        self.decoder.decode(self.binary.bytes_at(address), address)
    }

    /// The instructions from `address` on, as they lie in the file.
    pub fn sweep(&mut self, mut address: u64) -> impl Iterator<Item = (u64, Instruction)> {
        std::iter::from_fn(move || {
            let (start, instruction) = (address, self.at(address)?);
            address += u64::from(instruction.length);
            Some((start, instruction))
        })
    }

    /// Whether the code at `address` plainly begins by making a frame. Decoding costs far more.
    pub fn starts_with_prologue(&self, address: u64) -> bool {
        self.arch.machine == Machine::X86_64
            && x86_64::starts_with_prologue(self.binary.bytes_at(address))
    }

    /// The first address from `start` on that is not padding, or `end`.
    pub fn skip_padding(&self, start: u64, end: u64) -> u64 {
        let (mut bytes, mut address) = (self.binary.bytes_at(start), start);
        while address < end {
            let length = match self.arch.machine {
                Machine::X86_64 => x86_64::padding(bytes),
                Machine::Aarch64 => aarch64::padding(bytes),
            };
            let Some(rest) = bytes.get(length..).filter(|_| length != 0) else { break };
            (bytes, address) = (rest, address.saturating_add(length as u64));
        }
        address.min(end)
    }
}
