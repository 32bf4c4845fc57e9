//! Decodes x86_64.

use iced_x86::{
    Code, ConditionCode, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind,
};
use sframe_common::{arch::X86_64, rule::Register};

use super::instruction::{Condition, Convention, Effect, Flow, Instruction};

const SP: Register = X86_64.sp;
const FP: Register = X86_64.fp;
/// No real register. It carries a value from memory to memory.
const SCRATCH: Register = 16;

pub const CONVENTION: Convention = Convention {
    // rbx, rbp, rsp, r12 to r15
    preserved: 0xf0c8,
    link: None,
    first_argument: 5,
    system_call_number: 0,
    // rax, rcx, r11
    system_call_clobbers: 0x0805,
    clone_numbers: &[
        b"\xb8\x38\0\0\0",   // mov $56, %eax
        b"\xb0\x38",         // mov $56, %al
        b"\xb8\xb3\x01\0\0", // mov $435, %eax
    ],
    instruction_alignment: 1,
};

/// The length of the filler that `bytes` start with, or 0.
pub fn padding(bytes: &[u8]) -> usize {
    let prefixes = bytes.iter().take(14).take_while(|byte| matches!(byte, 0x66 | 0x2e)).count();
    match bytes[prefixes..] {
        [0x00 | 0xcc, ..] if prefixes == 0 => 1,
        [0x90, ..] => prefixes + 1,
        [0x0f, 0x1f, 0x00, ..] => prefixes + 3,
        [0x0f, 0x1f, 0x40, ..] => prefixes + 4,
        [0x0f, 0x1f, 0x44, ..] => prefixes + 5,
        [0x0f, 0x1f, 0x80, ..] => prefixes + 7,
        [0x0f, 0x1f, 0x84, ..] => prefixes + 8,
        _ => 0,
    }
}

/// Whether the first instruction, after any `endbr64`, is a `push` or takes a constant from SP.
pub fn starts_with_prologue(bytes: &[u8]) -> bool {
    matches!(
        bytes.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(bytes),
        [0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..] | [0x48, 0x81 | 0x83, 0xec, ..]
    )
}

pub struct Decoder(InstructionInfoFactory);

impl Decoder {
    pub fn new() -> Self {
        Self(InstructionInfoFactory::new())
    }

    pub fn decode(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let raw = iced_x86::Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        let is_junk = raw.is_invalid() || raw.is_privileged() || bytes.starts_with(&[0, 0]);
        if is_junk && raw.code() != Code::Hlt {
            return None;
        }
        let plain = Instruction::new(raw.len() as u8, flow(&raw)?);
        Some(match plain.flow {
            Flow::Next => followed(&raw, plain).unwrap_or_else(|| self.opaque(&raw, plain)),
            // `loop` counts in rcx.
            Flow::Branch(..) => self.opaque(&raw, plain),
            _ => plain,
        })
    }

    /// An instruction of which only matters what it destroys.
    fn opaque(&mut self, raw: &iced_x86::Instruction, mut plain: Instruction) -> Instruction {
        let writes =
            |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess);
        let info = self.0.info(raw);
        let written = info.used_registers().iter().filter(|used| writes(used.access()));
        for register in written.filter_map(|used| whole(used.register().full_register())) {
            plain = plain.clobbering(register);
        }
        let store = info.used_memory().iter().find(|used| writes(used.access()));
        match store.zip(slot(raw)) {
            Some((used, (base, offset))) => {
                let bytes = used.memory_size().size() as u16;
                plain.with(Effect::Store { from: None, base, offset, bytes })
            }
            None => plain,
        }
    }
}

fn flow(raw: &iced_x86::Instruction) -> Option<Flow> {
    let target = (raw.op0_kind() == OpKind::NearBranch64).then(|| raw.near_branch_target());
    Some(match raw.flow_control() {
        _ if raw.code() == Code::Syscall => Flow::SystemCall,
        _ if matches!(raw.code(), Code::Hlt | Code::Int3) => Flow::Trap,
        FlowControl::Next => Flow::Next,
        FlowControl::UnconditionalBranch => Flow::Jump(target?),
        FlowControl::ConditionalBranch => Flow::Branch(
            target?,
            match raw.condition_code() {
                ConditionCode::e => Condition::Equal,
                ConditionCode::ne => Condition::NotEqual,
                ConditionCode::l | ConditionCode::s => Condition::Less,
                _ => Condition::Other,
            },
        ),
        FlowControl::XbeginXabortXend => {
            target.map_or(Flow::Next, |target| Flow::Branch(target, Condition::Other))
        }
        FlowControl::IndirectBranch => Flow::IndirectJump,
        FlowControl::Call => Flow::Call(Some(target?)),
        FlowControl::IndirectCall => Flow::Call(None),
        FlowControl::Return if raw.mnemonic() == Mnemonic::Ret => Flow::Return(None),
        FlowControl::Exception => Flow::Trap,
        FlowControl::Return | FlowControl::Interrupt => return None,
    })
}

/// An instruction whose result the analysis follows.
fn followed(raw: &iced_x86::Instruction, plain: Instruction) -> Option<Instruction> {
    let operand = |index| whole(raw.op_register(index));
    let widened = |index| whole(raw.op_register(index).full_register());
    let constant = || Some(raw.try_immediate(1).ok()? as i32);
    let add = |to, offset| Effect::Copy { to, from: to, offset };
    let load = |to, (base, offset)| Effect::Load { to, base, offset };
    let store = |from, (base, offset)| Effect::Store { from, base, offset, bytes: 8 };
    let is_wide = raw.op0_register().size() >= 4;
    let is_twice = raw.op0_register() == raw.op1_register();

    Some(match raw.mnemonic() {
        Mnemonic::Push | Mnemonic::Pushfq if raw.stack_pointer_increment() == -8 => {
            match slot(raw) {
                Some(slot) => plain
                    .with(load(SCRATCH, slot))
                    .with(add(SP, -8))
                    .with(store(Some(SCRATCH), (SP, 0))),
                None => plain.with(add(SP, -8)).with(store(operand(0), (SP, 0))),
            }
        }
        Mnemonic::Pop | Mnemonic::Popfq if raw.stack_pointer_increment() == 8 => {
            match (operand(0), slot(raw)) {
                (Some(to), _) => plain.with(load(to, (SP, 0))).with(add(SP, 8)),
                (_, Some(slot)) => plain
                    .with(load(SCRATCH, (SP, 0)))
                    .with(add(SP, 8))
                    .with(store(Some(SCRATCH), slot)),
                _ => plain.with(add(SP, 8)),
            }
        }
        Mnemonic::Leave => plain
            .with(Effect::Copy { to: SP, from: FP, offset: 0 })
            .with(load(FP, (SP, 0)))
            .with(add(SP, 8)),
        Mnemonic::Mov => plain.with(match (operand(0), operand(1), slot(raw)) {
            (Some(to), Some(from), _) => Effect::Copy { to, from, offset: 0 },
            (Some(to), _, Some(slot)) => load(to, slot),
            (_, Some(from), Some(slot)) => store(Some(from), slot),
            _ => return None,
        }),
        Mnemonic::Lea => {
            let (from, offset) = slot(raw)?;
            plain.with(Effect::Copy { to: operand(0)?, from, offset })
        }
        Mnemonic::Add => plain.with(add(operand(0)?, constant()?)),
        Mnemonic::Sub => plain.with(add(operand(0)?, constant()?.checked_neg()?)),
        Mnemonic::Xor if is_wide && is_twice => {
            plain.with(Effect::Constant { to: widened(0)?, value: 0 })
        }
        Mnemonic::Test if is_wide && is_twice => plain.with(Effect::CompareWithZero(widened(0)?)),
        Mnemonic::Cmp if is_wide && constant()? == 0 => {
            plain.with(Effect::CompareWithZero(widened(0)?))
        }
        _ => return None,
    })
}

/// The memory operand, if it is a register plus a constant.
fn slot(raw: &iced_x86::Instruction) -> Option<(Register, i32)> {
    let is_plain = raw.memory_index() == iced_x86::Register::None
        && !matches!(raw.segment_prefix(), iced_x86::Register::FS | iced_x86::Register::GS);
    Some((whole(raw.memory_base()).filter(|_| is_plain)?, raw.memory_displacement64() as i32))
}

/// The DWARF number of a 64-bit general register.
fn whole(register: iced_x86::Register) -> Option<Register> {
    const DWARF: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    register.is_gpr64().then(|| DWARF[register.number()])
}
