//! What is told of each architecture.

use crate::rule::Register;

/// The start of the kernel's `pt_regs`, which is user ABI on both architectures.
pub type Registers = [u64; 34];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arch {
    pub machine: Machine,
    pub sp: Register,
    pub fp: Register,
    /// The return address's column in DWARF. On arm64 it is also the link register.
    pub ra: Register,
    /// The one further callee-saved register that rules follow through all frames.
    pub bx: Option<Register>,
    /// Rules can use the registers below this number.
    pub general_registers: Register,
    /// The layout of [`Registers`].
    pub entry: RegisterFile,
    /// The layout of the kernel's signal frame, from the trampoline's SP.
    pub signal: RegisterFile,
    /// The instructions that return from a signal handler, in each known spelling.
    pub sigreturn: &'static [&'static [u8]],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    Aarch64,
}

/// Where a saved set of registers has each of them, in 8-byte words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterFile {
    pub(super) first: u64,
    /// Nibble `n` is the position of register `n`, since BPF has no cheap table of constants.
    /// `None` where they lie in DWARF order.
    pub(super) order: Option<u64>,
    /// The stack pointer's position, which can lie beyond a nibble's reach.
    pub(super) sp: (Register, u64),
    pub(super) pc: u64,
}

impl RegisterFile {
    #[inline(always)]
    pub const fn word_of(&self, register: Register) -> u64 {
        self.first
            + match self.order {
                _ if register == self.sp.0 => self.sp.1,
                Some(order) => order >> ((register & 15) * 4) & 15,
                None => (register & 31) as u64,
            }
    }

    #[inline(always)]
    pub const fn word_of_pc(&self) -> u64 {
        self.first + self.pc
    }
}

/// Whether an interrupted function's frame pointer is its own yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameState {
    /// Before the prologue or after the epilogue: the return address is where the call left it.
    Absent,
    /// The frame record is at SP, and FP is still the caller's.
    Pushed,
    Linked,
}
