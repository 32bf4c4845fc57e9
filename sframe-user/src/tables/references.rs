//! What a function's instructions refer to outside it.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};
use sframe_common::arch::Machine;

use super::elf::Binary;

/// No more of a function is read.
const MAX_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    Call(u64),
    Jump(u64),
    Data(u64),
}

impl Reference {
    pub fn address(self) -> u64 {
        let (Self::Call(address) | Self::Jump(address) | Self::Data(address)) = self;
        address
    }
}

/// In the order of the instructions.
pub fn of(binary: &Binary, function: &Range<u64>) -> Vec<Reference> {
    let code = binary.bytes_at(function.start);
    let code = &code
        [..code.len().min(function.end.saturating_sub(function.start).min(MAX_BYTES) as usize)];
    let mut found = match binary.arch().map(|arch| arch.machine) {
        Some(Machine::X86_64) => x86_64(code, function.start),
        Some(Machine::Aarch64) => aarch64(code, function.start),
        None => Vec::new(),
    };
    found.retain(|it| !function.contains(&it.address()));
    found
}

fn x86_64(code: &[u8], start: u64) -> Vec<Reference> {
    let reference = |it: iced_x86::Instruction| match it {
        _ if it.is_call_near() => Some(Reference::Call(it.near_branch_target())),
        _ if it.is_jmp_short_or_near() => Some(Reference::Jump(it.near_branch_target())),
        _ => it.is_ip_rel_memory_operand().then(|| Reference::Data(it.ip_rel_memory_address())),
    };
    Decoder::with_ip(64, code, start, DecoderOptions::NONE)
        .into_iter()
        .filter_map(reference)
        .collect()
}

/// An address is a page, to which an `add` or a load gives the rest.
fn aarch64(code: &[u8], start: u64) -> Vec<Reference> {
    let mut held = [None::<u64>; 32];
    let reference = |(word, index): (&[u8; 4], u64)| {
        let (word, at) = (u32::from_le_bytes(*word), start.wrapping_add(4 * index));
        let signed =
            |bits: u32, value: u32| i64::from((value << (32 - bits)) as i32 >> (32 - bits));
        let (to, base) = (word as usize % 32, held[(word >> 5) as usize % 32]);
        let sum = |scale: u32| Some(base?.wrapping_add(u64::from(word >> 10 & 0xfff) << scale));
        let target = at.wrapping_add_signed(4 * signed(26, word));
        match word >> 22 {
            0x250..=0x25f => Some(Reference::Call(target)),
            0x050..=0x05f => Some(Reference::Jump(target)),
            // adrp
            kind if kind & 0x27c == 0x240 => {
                let pages = signed(21, (word >> 5) << 2 | word >> 29 & 3);
                held[to] = Some((at & !0xfff).wrapping_add_signed(pages << 12));
                None
            }
            // add
            0x244 => {
                held[to] = sum(0);
                held[to].map(Reference::Data)
            }
            // ldr of 4 or 8 bytes
            0x2e5 | 0x3e5 => sum(word >> 30).map(Reference::Data),
            _ => None,
        }
    };
    code.as_chunks().0.iter().zip(0..).filter_map(reference).collect()
}
