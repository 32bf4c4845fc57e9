//! Everything that the walker knows about a CPU architecture, in two mirrored files.

mod aarch64;
mod description;
mod x86_64;

pub use self::description::{Arch, FrameState, Machine, RegisterFile, Registers};
pub use aarch64::AARCH64;
pub use x86_64::X86_64;

/// The architecture that this build runs on. For BPF, that is the kernel's.
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
pub const HOST: Arch = X86_64;
/// The architecture that this build runs on. For BPF, that is the kernel's.
#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
pub const HOST: Arch = AARCH64;

impl Arch {
    /// How many bytes of [`Registers`] the kernel has.
    #[inline(always)]
    pub const fn entry_bytes(&self) -> usize {
        match self.machine {
            Machine::X86_64 => x86_64::ENTRY_BYTES,
            Machine::Aarch64 => aarch64::ENTRY_BYTES,
        }
    }

    /// The word of the [`Registers`] that the next function goes by.
    #[inline(always)]
    pub const fn word_of_mode(&self) -> usize {
        match self.machine {
            Machine::X86_64 => x86_64::CODE_SEGMENT,
            Machine::Aarch64 => aarch64::PSTATE,
        }
    }

    #[inline(always)]
    pub const fn runs_32_bit_code(&self, registers: &Registers) -> bool {
        match self.machine {
            Machine::X86_64 => x86_64::runs_32_bit_code(registers),
            Machine::Aarch64 => aarch64::runs_32_bit_code(registers),
        }
    }

    /// Whether a uprobe's breakpoint lies just before the PC, so that the kernel may not have
    /// moved the PC back yet. `code_before` ends at the PC.
    #[inline(always)]
    pub const fn just_hit_breakpoint(&self, registers: &Registers, code_before: u64) -> bool {
        match self.machine {
            Machine::X86_64 => x86_64::just_hit_breakpoint(registers, code_before),
            // The PC stays on a breakpoint.
            Machine::Aarch64 => false,
        }
    }

    /// How far a function that keeps a frame pointer has come, given its next 8 bytes of code.
    #[inline(always)]
    pub const fn frame_state(&self, code: u64) -> FrameState {
        match self.machine {
            Machine::X86_64 => x86_64::frame_state(code),
            Machine::Aarch64 => aarch64::frame_state(code),
        }
    }
}
