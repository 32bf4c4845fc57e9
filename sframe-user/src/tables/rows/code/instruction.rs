//! What the analysis needs to know of an instruction, in terms that fit both architectures.

use sframe_common::rule::Register;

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
