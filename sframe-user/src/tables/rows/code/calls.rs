//! What the code around a return address says of it.

use std::ops::Range;

use sframe_common::arch::Arch;

use super::{
    decoder::{Decoder, Reader},
    instruction::{Convention, Effect, Flow, Instruction},
};

/// No call is longer.
pub const CALL_BYTES: usize = 8;
/// The code that a finished fiber returns to has no more instructions before it hands over.
const MAX_PLANTED_INSTRUCTIONS: usize = 12;
const MAX_FIBER_FUNCTION_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Direct,
    Indirect,
}

/// The call that these bytes can end with, if any.
pub fn call_ending(arch: &Arch, bytes: &[u8; CALL_BYTES]) -> Option<Call> {
    let (mut decoder, alignment) = (Decoder::new(arch), Convention::of(arch).instruction_alignment);
    let call = |start: usize| {
        let instruction = decoder.decode(&bytes[start..], 1 << 32)?;
        let Flow::Call(callee) = instruction.flow else { return None };
        let call = if callee.is_some() { Call::Direct } else { Call::Indirect };
        (start + usize::from(instruction.length) == CALL_BYTES).then_some(call)
    };
    (0..CALL_BYTES).step_by(alignment as usize).filter_map(call).max()
}

/// The first instruction that branches or moves SP, if it is near.
fn first_deed(arch: &Arch, code: impl Iterator<Item = Instruction>) -> Option<Instruction> {
    code.take(MAX_PLANTED_INSTRUCTIONS).find(|it| it.flow != Flow::Next || it.writes(arch.sp))
}

fn switches_stacks(arch: &Arch, instruction: &Instruction) -> bool {
    instruction.effects().any(|effect| match effect {
        Effect::Copy { to, from, .. } | Effect::Load { to, base: from, .. } => {
            to == arch.sp && from != arch.sp && from != arch.fp
        }
        _ => false,
    })
}

/// No call returns to this generated code, and it goes straight to another stack. So a virtual machine
/// has planted it at the top of one of its own. `code` gives the bytes from an address on.
pub fn ends_stack(arch: &Arch, mut address: u64, mut code: impl FnMut(u64) -> [u8; 16]) -> bool {
    let before = code(address.wrapping_sub(CALL_BYTES as u64));
    let mut decoder = Decoder::new(arch);
    let ahead = std::iter::from_fn(|| {
        decoder.decode(&code(address), address).inspect(|it| address += u64::from(it.length))
    });
    before.first_chunk().is_some_and(|it| call_ending(arch, it).is_none())
        && first_deed(arch, ahead).is_some_and(|it| switches_stacks(arch, &it))
}

impl Reader<'_> {
    pub fn call_before(&self, address: u64) -> Option<Call> {
        call_ending(
            &self.arch,
            self.binary.bytes_at(address.checked_sub(CALL_BYTES as u64)?).first_chunk()?,
        )
    }

    /// No call returns here, and yet this is no function: it has no frame, and goes straight to another
    /// stack, or to a call that it could not return from. So a library has planted it on a fiber's stack.
    pub fn is_planted(&mut self, address: u64) -> bool {
        let arch = self.arch;
        first_deed(&arch, self.sweep(address).map(|(_, it)| it))
            .is_some_and(|it| matches!(it.flow, Flow::Call(Some(_))) || switches_stacks(&arch, &it))
            && self.call_before(address).is_none()
    }

    /// Whether no instruction of a function returns or jumps out of it.
    pub fn never_leaves(&mut self, function: &Range<u64>) -> bool {
        let mut code = self.sweep(function.start).take_while(|(at, _)| *at < function.end);
        let mut end = 0;
        function.end - function.start <= MAX_FIBER_FUNCTION_BYTES
            && code.all(|(at, instruction)| {
                end = at + u64::from(instruction.length);
                match instruction.flow {
                    Flow::Return(_) | Flow::IndirectJump => false,
                    Flow::Jump(target) => function.contains(&target),
                    _ => true,
                }
            })
            && end == function.end
    }
}
