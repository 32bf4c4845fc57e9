//! The true call stack, kept by watching calls and returns run. It uses no unwind table.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use sframe_common::arch::{HOST, Machine};

/// A place in the code, and the stack pointer that goes with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Point {
    pub pc: u64,
    pub sp: u64,
}

/// What an instruction can do to the call stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Call { bytes: u64 },
    Return,
    IndirectJump,
    SystemCall,
    None,
}

impl Effect {
    pub fn of(code: &[u8; 16]) -> Self {
        match HOST.machine {
            Machine::X86_64 => {
                let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
                match (instruction.mnemonic(), instruction.flow_control()) {
                    (Mnemonic::Call, _) => Self::Call { bytes: instruction.len() as u64 },
                    (Mnemonic::Syscall, _) => Self::SystemCall,
                    (_, FlowControl::Return) => Self::Return,
                    (_, FlowControl::IndirectBranch) => Self::IndirectJump,
                    _ => Self::None,
                }
            }
            // The masks let the forms with pointer authentication through.
            Machine::Aarch64 => match bytemuck::pod_read_unaligned::<u32>(&code[..4]) {
                word if word >> 26 == 0b10_0101 => Self::Call { bytes: 4 },
                word if word & 0xfeff_f000 == 0xd63f_0000 => Self::Call { bytes: 4 },
                word if word & 0xfeff_f000 == 0xd65f_0000 => Self::Return,
                word if word & 0xfeff_f000 == 0xd61f_0000 => Self::IndirectJump,
                0xd400_0001 => Self::SystemCall,
                _ => Self::None,
            },
        }
    }
}

/// Where each unfinished call or signal will resume, outermost first.
#[derive(Clone, Default)]
pub struct Shadow(Vec<Point>);

impl Shadow {
    /// Follows one instruction. True if it left frames without returning through them, as
    /// `longjmp` and exceptions do.
    pub fn follow(&mut self, effect: Effect, before: Point, after: Point) -> bool {
        let innermost = self.0.last().copied();
        match effect {
            Effect::None => {}
            Effect::Call { bytes } => self.0.push(Point { pc: before.pc + bytes, sp: before.sp }),
            // A return by any means, `sigreturn` included.
            _ if innermost == Some(after) => drop(self.0.pop()),
            Effect::SystemCall => {}
            // On arm64 a function without a frame shares its caller's SP, so equality says nothing.
            Effect::IndirectJump if innermost.is_none_or(|call| call.sp >= after.sp) => {}
            Effect::IndirectJump | Effect::Return => {
                while self.0.pop_if(|call| call.sp <= after.sp).is_some() {}
                return true;
            }
        }
        false
    }

    pub fn enter_handler(&mut self, interrupted: Point, trampoline: Point) {
        self.0.extend([interrupted, trampoline]);
    }

    /// Innermost first.
    pub fn return_addresses(&self) -> impl Iterator<Item = u64> {
        self.0.iter().rev().map(|call| call.pc)
    }
}
