//! Instructions as text.

use std::{iter, ops::Range};

use iced_x86::{Decoder, DecoderOptions, Formatter as _, GasFormatter};
use sframe_common::arch::Machine;
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

/// Each one's addresses, its text, and the address that it calls.
type Instructions<'a> = Box<dyn Iterator<Item = (Range<u64>, String, Option<u64>)> + 'a>;

pub fn disassemble(machine: Machine, code: &[u8], start: u64) -> Instructions<'_> {
    let code = &code[..code.len().min(usize::try_from(u64::MAX - start).unwrap_or(usize::MAX))];
    match machine {
        Machine::X86_64 => x86_64(code, start),
        Machine::Aarch64 => aarch64(code, start),
    }
}

/// Spelt as by objdump.
fn x86_64(code: &[u8], start: u64) -> Instructions<'_> {
    let mut decoder = Decoder::with_ip(64, code, start, DecoderOptions::NONE);
    let mut formatter = GasFormatter::new();
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_branch_leading_zeros(false);
    Box::new(iter::from_fn(move || {
        let (instruction, mut text) =
            (decoder.can_decode().then(|| decoder.decode())?, String::new());
        formatter.format(&instruction, &mut text);
        let callee = instruction.is_call_near().then(|| instruction.near_branch_target());
        Some((instruction.ip()..decoder.ip(), text, callee))
    }))
}

fn aarch64(code: &[u8], start: u64) -> Instructions<'_> {
    Box::new(code.as_chunks::<4>().0.iter().zip(0..).map(move |(word, index): (_, u64)| {
        let address = start + 4 * index;
        let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
            return (
                address..address + 4,
                format!(".inst {:#010x}", u32::from_le_bytes(*word)),
                None,
            );
        };
        let target = instruction.operands.iter().find_map(|operand| match operand {
            Operand::PCOffset(offset) if instruction.opcode != Opcode::ADRP => {
                Some(address.wrapping_add_signed(*offset))
            }
            _ => None,
        });
        let text = instruction.to_string();
        let text = match target.zip(text.split_once('$')) {
            Some((target, (start, _))) => format!("{start}{target:#x}"),
            None => text,
        };
        (address..address + 4, text, target.filter(|_| instruction.opcode == Opcode::BL))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_machines_have_their_calls_targets() {
        let listed = |machine, code: &[u8]| {
            disassemble(machine, code, 0x1000)
                .map(|(at, text, callee)| (at.end, text, callee))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            listed(Machine::X86_64, b"\x48\x01\xd8\xe8\x08\0\0\0"),
            [(0x1003, "add %rbx,%rax".into(), None), (0x1008, "call 0x1010".into(), Some(0x1010))]
        );
        assert_eq!(
            listed(Machine::Aarch64, b"\x00\x00\x01\x8b\x03\x00\x00\x94"),
            [(0x1004, "add x0, x0, x1".into(), None), (0x1008, "bl 0x1010".into(), Some(0x1010))]
        );
    }
}
