//! Decodes AArch64, by the groups of the architecture manual's encoding index.

use sframe_common::{arch::AARCH64, rule::Register};

use super::instruction::{Condition, Convention, Effect, Flow, Instruction};

/// SP in some fields, and the zero register in the others.
const SP_OR_ZERO: Register = 31;

pub const CONVENTION: Convention = Convention {
    // x19 to x29, sp
    preserved: 0xbff8_0000,
    link: Some(AARCH64.ra),
    first_argument: 0,
    system_call_number: 8,
    system_call_clobbers: 1,
    clone_numbers: &[
        b"\x88\x1b\x80\xd2", // mov x8, #220
        b"\x68\x36\x80\xd2", // mov x8, #435
    ],
    instruction_alignment: 4,
};

/// The length of the filler that `bytes` start with, or 0.
pub fn padding(bytes: &[u8]) -> usize {
    match bytes.first_chunk().copied().map(u32::from_le_bytes) {
        // Zeros, `nop`, and lld's trap.
        Some(0 | 0xd503_201f | 0xd4d4_d4d4) => 4,
        _ => 0,
    }
}

pub fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word =
        Word(u32::from_le_bytes(*bytes.first_chunk().filter(|_| address.is_multiple_of(4))?));
    match word.field(25, 4) {
        0b0000 if word.field(16, 16) == 0 => Some(Instruction::new(4, Flow::Trap)),
        0b0000 if word.bit(31) => Some(plain()),
        0b0010 => Some(scalable_vector(word)),
        0b1000 | 0b1001 => Some(with_immediate(word)),
        0b1010 | 0b1011 => control(word, address),
        0b0101 | 0b1101 => Some(with_registers(word)),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => Some(memory(word)),
        0b0111 | 0b1111 => Some(floating_point(word)),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    fn bit(self, at: u32) -> bool {
        self.field(at, 1) != 0
    }

    fn field(self, low: u32, bits: u32) -> u32 {
        self.0 >> low & ((1 << bits) - 1)
    }

    fn signed(self, low: u32, bits: u32) -> i32 {
        (self.0 << (32 - low - bits)) as i32 >> (32 - bits)
    }

    fn register(self, low: u32) -> Register {
        self.field(low, 5) as Register
    }
}

fn plain() -> Instruction {
    Instruction::new(4, Flow::Next)
}

/// Clobbers a register of a field in which 31 is the zero register.
fn writing(instruction: Instruction, register: Register) -> Instruction {
    if register == SP_OR_ZERO { instruction } else { instruction.clobbering(register) }
}

fn control(word: Word, address: u64) -> Option<Instruction> {
    let target = |low, bits| address.wrapping_add_signed(i64::from(word.signed(low, bits)) * 4);
    let flow = |flow| Some(Instruction::new(4, flow));
    if word.is(0x7c00_0000, 0x1400_0000) {
        let target = target(0, 26);
        flow(if word.bit(31) { Flow::Call(Some(target)) } else { Flow::Jump(target) })
    } else if word.is(0xff00_0000, 0x5400_0000) {
        let condition = match word.field(0, 4) {
            0 => Condition::Equal,
            1 => Condition::NotEqual,
            4 | 11 => Condition::Less,
            _ => Condition::Other,
        };
        flow(Flow::Branch(target(5, 19), condition))
    } else if word.is(0x7e00_0000, 0x3400_0000) {
        // cbz, cbnz
        let condition = if word.bit(24) { Condition::NotEqual } else { Condition::Equal };
        let compare = Effect::CompareWithZero(word.register(0));
        flow(Flow::Branch(target(5, 19), condition)).map(|branch| branch.with(compare))
    } else if word.is(0x7e00_0000, 0x3600_0000) {
        // tbz, tbnz
        flow(Flow::Branch(target(5, 14), Condition::Other))
    } else if word.is(0xfe1f_0000, 0xd61f_0000) {
        match word.field(21, 3) {
            0 => flow(Flow::IndirectJump),
            1 => flow(Flow::Call(None)),
            // retaa and retab name no register.
            2 => flow(Flow::Return(Some(word.register(5).min(AARCH64.ra)))),
            _ => None,
        }
    } else if word.is(0xff00_0000, 0xd400_0000) {
        flow(if word.is(0x00e0_001f, 1) { Flow::SystemCall } else { Flow::Trap })
    } else if word.is(0xffc0_0000, 0xd500_0000) {
        // Hints are here. Those that sign x30 leave it the return address, since walks strip it.
        Some(if word.bit(21) { writing(plain(), word.register(0)) } else { plain() })
    } else {
        None
    }
}

fn with_immediate(word: Word) -> Instruction {
    let (to, from) = (word.register(0), word.register(5));
    if word.is(0xbf80_0000, 0x9100_0000) {
        // add, sub
        let amount = (word.field(10, 12) << (12 * word.field(22, 1))) as i32;
        plain().with(Effect::Copy { to, from, offset: if word.bit(30) { -amount } else { amount } })
    } else if word.is(0x7fff_fc1f, 0x7100_001f) {
        plain().with(Effect::CompareWithZero(from))
    } else if word.is(0x7fe0_0000, 0x5280_0000) && to != SP_OR_ZERO {
        // movz
        plain().with(Effect::Constant { to, value: word.field(5, 16) as i32 })
    } else if word.is(0x3f00_0000, 0x1100_0000)
        || (word.is(0x1f80_0000, 0x1200_0000) && word.field(29, 2) != 3)
    {
        // Sums and logic that set no flags can write SP.
        plain().clobbering(to)
    } else {
        writing(plain(), to)
    }
}

fn with_registers(word: Word) -> Instruction {
    let (to, from, other) = (word.register(0), word.register(5), word.register(16));
    if word.is(0xffe0_ffe0, 0xaa00_03e0) && to != SP_OR_ZERO && other != SP_OR_ZERO {
        // mov
        plain().with(Effect::Copy { to, from: other, offset: 0 })
    } else if word.is(0xbfe0_fc00, 0x8b20_6000) && other != SP_OR_ZERO {
        // add and sub of the form that SP takes, as for frames too big for an immediate
        plain().with(Effect::Add { to, from, other, sign: if word.bit(30) { -1 } else { 1 } })
    } else if word.is(0x3fe0_0000, 0x0b20_0000) {
        plain().clobbering(to)
    } else if word.is(0x1fe0_0000, 0x1a40_0000) || word.is(0xffff_8000, 0xdac1_0000) {
        // Conditional comparisons; signing and stripping.
        plain()
    } else {
        writing(plain(), to)
    }
}

fn floating_point(word: Word) -> Instruction {
    let converts = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    let to_integer = converts && !matches!(word.field(16, 3), 2 | 3 | 7);
    let moves_a_lane = word.is(0xbfe0_ec00, 0x0e00_2c00);
    if to_integer || moves_a_lane { writing(plain(), word.register(0)) } else { plain() }
}

fn scalable_vector(word: Word) -> Instruction {
    if word.is(0xffa0_f000, 0x0420_5000) {
        // addvl, addpl
        plain().clobbering(word.register(0))
    } else if matches!(word.field(24, 8), 0x04 | 0x05 | 0x25) {
        // Counts and extractions are among these.
        writing(plain(), word.register(0))
    } else {
        plain()
    }
}

fn memory(word: Word) -> Instruction {
    let (first, base, is_vector) = (word.register(0), word.register(5), word.bit(26));
    let size = word.field(30, 2);
    if word.is(0x3800_0000, 0x2800_0000) {
        let bytes = if is_vector { 4 << size } else { 4 << (size / 2) };
        let access = Access { base, bytes, is_vector, is_load: word.bit(22) };
        let offset = word.signed(15, 7) * i32::from(bytes);
        access.of(&[first, word.register(10)], offset, word.field(23, 2))
    } else if word.is(0x3800_0000, 0x3800_0000) {
        let operation = word.field(22, 2);
        let scale = if is_vector && operation >= 2 { 4 } else { size };
        let is_load = if is_vector { word.bit(22) } else { operation != 0 };
        let access = Access { base, bytes: 1 << scale, is_vector, is_load };
        let loaded = if is_vector { plain() } else { writing(plain(), first) };
        match (word.bit(24), word.bit(21), word.field(10, 2)) {
            (true, ..) => access.of(&[first], (word.field(10, 12) << scale) as i32, 0),
            (_, false, indexing) => access.of(&[first], word.signed(12, 9), indexing),
            // A register offset.
            (_, _, 2) if !is_load => plain(),
            // ldraa and ldrab with write-back.
            (_, _, 3) => loaded.clobbering(base),
            _ => loaded,
        }
    } else if word.is(0xbe80_0000, 0x0c80_0000) {
        // Vector structures with write-back.
        plain().clobbering(base)
    } else if is_vector {
        plain()
    } else if word.is(0x3b00_0000, 0x1800_0000) {
        // A literal.
        writing(plain(), first)
    } else if word.is(0x3f00_0000, 0x0800_0000) {
        // Exclusive and ordered accesses.
        [first, word.register(10), word.register(16)].into_iter().fold(plain(), writing)
    } else {
        // Memory tags, copies and the like, of which some write back.
        let written = [first, word.register(16)].into_iter().fold(plain(), writing);
        if word.bit(10) { written.clobbering(base) } else { written }
    }
}

struct Access {
    base: Register,
    bytes: u16,
    is_vector: bool,
    is_load: bool,
}

impl Access {
    /// `indexing` is 1 to move the base afterwards, and 3 to move it first.
    fn of(&self, registers: &[Register], offset: i32, indexing: u32) -> Instruction {
        let Self { base, bytes, is_vector, is_load } = *self;
        let write_back = Effect::Copy { to: base, from: base, offset };
        let mut instruction = if indexing == 3 { plain().with(write_back) } else { plain() };
        let first = if indexing % 2 == 1 { 0 } else { offset };
        let offsets = (first..).step_by(bytes.into());
        let halves = || registers.iter().copied().zip(offsets.clone());
        // The other half of a pair still needs the base, so that is loaded last.
        let is_last = |(register, _): &(Register, i32)| is_load && *register == base;
        for (register, offset) in halves().filter(|it| !is_last(it)).chain(halves().filter(is_last))
        {
            let whole = Some(register).filter(|_| !is_vector && bytes == 8);
            instruction = match whole.filter(|register| *register != SP_OR_ZERO) {
                from if !is_load => instruction.with(Effect::Store { from, base, offset, bytes }),
                Some(to) => instruction.with(Effect::Load { to, base, offset }),
                _ if is_vector => instruction,
                _ => writing(instruction, register),
            };
        }
        if indexing == 1 { instruction.with(write_back) } else { instruction }
    }
}
