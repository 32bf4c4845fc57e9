//! V8: which function a frame runs. Its frames are linked, so the walk needs no help.

use bytemuck::{Pod, Zeroable};

use super::{
    entry::{Entry, mix},
    hotspot::Shape,
    memory::Memory,
    reading::Reading,
};
use crate::{
    address::CodeAddress,
    arch::{HOST, Machine},
    frame::FrameWord,
    opaque,
    packed::{PackedRule, action},
    rule::{Register, Source},
    step::ThreadReader,
    stop::Stop,
};

/// Marks an identity that holds only if the code at the PC proves to be that function's.
pub const UNPROVEN: u64 = 1 << 62;
/// Marks one whose PC is in generated code.
pub const GENERATED: u64 = 1 << 61;
/// Marks one whose PC is not at a call.
pub const INTERRUPTED: u64 = 1 << 60;

/// In a record, stands for a frame that is known only by the address in the place of its SP.
pub const UNWALKED: FrameWord = FrameWord::new(CodeAddress(0), 0);

// How far below its record a frame keeps these.
const CONTEXT_SLOT: u64 = 8;
const FUNCTION_SLOT: u64 = 16;
const BYTECODE_SLOT: u64 = 32;
const POSITION_SLOT: u64 = 40;
const FIRST_PUSH_BYTES: i64 = 32;

/// Those of the function that is called, and of the interpreter's bytecode and its place in that.
const REGISTERS: [Register; 3] = match HOST.machine {
    Machine::X86_64 => [5, 12, 9],
    Machine::Aarch64 => [1, 20, 19],
};

/// Offsets in bytes. "Shared" is what all closures of a function have in common.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub shared_type: u16,
    pub function_shared: u8,
    pub shared_script: u8,
    /// Its number among its script's functions, which is the last field that is read.
    pub shared_number: u8,
    pub script_id: u8,
    /// Where baseline code has its bytecode.
    pub code_bytecode: u16,
    pub unused: [u64; 11],
}

/// In an object's map.
pub const TYPE_OFFSET: u64 = 12;
/// In what is shared.
pub const BYTECODE_OFFSET: u8 = 8;

/// The address of the object that a value points at. Small integers are even.
#[inline(always)]
pub const fn object(value: u64) -> Option<u64> {
    if value % 8 == 1 && value > u16::MAX as u64 { Some(value - 1) } else { None }
}

/// Loads what is shared into the first block, and tells it from others that have had its address.
#[inline(always)]
pub fn guard(reading: &mut Reading, memory: &mut impl Memory, shared: u64) -> Option<u32> {
    let layout: &Layout = bytemuck::must_cast_ref(&reading.subject.description.detail);
    let [block, other] = &mut reading.blocks;
    memory.load(shared, u64::from(layout.shared_number) + 4, block).then_some(())?;
    let (map, script) = (object(block.word(0))?, object(block.word(layout.shared_script))?);
    // Maps of this type never move.
    let key = mix(reading.process, map);
    if reading.recall.get(key).is_none() {
        (other.read_word(memory, map + TYPE_OFFSET)? as u16 == layout.shared_type).then_some(())?;
        reading.recall.put(key, [0, 0]);
    }
    let id = match reading.memo.get(script) {
        Some([id, _]) => id,
        None => other.read_word(memory, script + u64::from(layout.script_id))?,
    };
    reading.memo.put(script, [id, 0]);
    Some(mix(id, block.field(layout.shared_number).into()) as u32)
}

/// Sets the entry that is [`found`]. A function that a collection has moved leaves its fields behind.
#[inline(never)]
fn identify(reading: &mut Reading, memory: &mut impl Memory, function: u64) -> bool {
    let layout: &Layout = bytemuck::must_cast_ref(&reading.subject.description.detail);
    let field = function.wrapping_add(layout.function_shared.into());
    let Some(shared) = reading.blocks[0].read_word(memory, field).and_then(object) else {
        return false;
    };
    let Some(guard) = guard(reading, memory, shared) else { return false };
    (reading.cursor[0], reading.cursor[1]) = (shared, guard.into());
    true
}

#[inline(always)]
fn found(reading: &Reading) -> Entry {
    Entry::frame(reading.cursor[0], reading.cursor[1] as u32, 0)
}

/// Some builtins move their return address while they push arguments, and so have no rule. Their
/// callers are linked, so the walk can go on from the frame at FP, which takes their place. Userspace
/// accepts that only if the next frame is V8's too.
#[inline(always)]
pub fn mend(rule: &mut PackedRule) {
    let is_missing =
        rule.cfa.kind() == action::STOP && rule.cfa_offset == Stop::NoUnwindInfo as i32;
    if is_missing {
        *rule = Shape::LINKED.rule();
    }
}

/// Whether the walk has left the frame by its record.
#[inline(always)]
pub const fn is_linked(frame: FrameWord) -> bool {
    frame.source_code() == Source::FramePointer as u8
        || frame.source_code() == Source::Runtime as u8
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub word: FrameWord,
    pub sp: u64,
    /// Its address and SP.
    pub caller: (CodeAddress, u64),
    /// Whether the registers may still be this frame's.
    pub is_near_leaf: bool,
    /// Whether the heap may have changed since the sample.
    pub is_late: bool,
}

/// On arm64 a prologue takes room for four words, and fills in the function's with its next instruction.
#[inline(always)]
fn is_half_pushed(reading: &mut Reading, frame: FrameWord, memory: &mut impl Memory) -> bool {
    // stp x1, x27, [sp, #16]
    const STORES_FUNCTION: u32 = 0xa901_6fe1;
    HOST.machine == Machine::Aarch64
        && opaque(reading.blocks[1].read_word(memory, frame.address().0).unwrap_or(0)) as u32
            == STORES_FUNCTION
}

/// For a frame that [`is_linked`]. A position above 0 is in the bytecode. Others
/// only help to tell compiled code from what had its address before.
#[inline(always)]
pub fn entry(
    reading: &mut Reading,
    frame: Frame,
    thread: &mut impl ThreadReader,
    memory: &mut impl Memory,
) -> Entry {
    let record = frame.caller.1.wrapping_sub(16);
    let height = record.wrapping_sub(frame.sp) as i64;
    if height == FIRST_PUSH_BYTES
        && frame.is_near_leaf
        && is_half_pushed(reading, frame.word, memory)
    {
        return Entry::NONE;
    }
    let mut slot = |below: u64| match height >= below as i64 {
        // Or LLVM carries on with a failed read's undefined value, which the verifier refuses.
        true => opaque(thread.read_ahead(record.wrapping_sub(below)).unwrap_or(0)),
        false => 0,
    };
    let (bytecode, position) = (slot(BYTECODE_SLOT), slot(POSITION_SLOT));
    // Other frames have their kind, a small integer, in the place of the context.
    let (Some(function), Some(_)) = (object(slot(FUNCTION_SLOT)), object(slot(CONTEXT_SLOT)))
    else {
        return Entry::NONE;
    };
    // A builtin that has put arguments under its return address has its record lower.
    let returns_to = thread.read(record.wrapping_add(8)).unwrap_or(0) & !thread.signature_mask();
    if frame.word.guess().is_none() && returns_to.wrapping_sub(frame.caller.0.0) > 1 {
        return Entry::NONE;
    }
    if !identify(reading, memory, function) {
        return Entry::LOST;
    }
    let mut entry = found(reading);
    let layout: &Layout = bytemuck::must_cast_ref(&reading.subject.description.detail);
    let is_builtin = (reading.blocks[0].field(layout.shared_number) as i32) < 0;
    let data = reading.blocks[0].word(BYTECODE_OFFSET);
    // Once a function has baseline code, it has that in the place of its bytecode.
    let in_code = data.wrapping_add(layout.code_bytecode.into()).wrapping_sub(1);
    let has_own_bytecode = data == bytecode
        || frame.is_late && reading.blocks[1].read_word(memory, in_code) == Some(bytecode);
    let (guess, is_small) = (frame.word.guess(), position as u32 == 0);
    match guess {
        _ if is_builtin => {}
        None if frame.word.source_code() == Source::Runtime as u8 && !has_own_bytecode => {}
        None if frame.is_late && !has_own_bytecode && bytecode != 0 => return Entry::LOST,
        _ if is_small && (guess.is_none() || has_own_bytecode) => {
            // The slot is written only before calls.
            let register = |number| thread.entry_word(HOST.entry.word_of(number));
            let is_running =
                frame.is_near_leaf && guess.is_none() && register(REGISTERS[1]) == bytecode;
            let latest = Some(register(REGISTERS[2])).filter(|it| is_running && *it < 1 << 24);
            entry.position = latest.unwrap_or(position >> 32) as i32;
        }
        Some(guess) if guess.is_interrupted => {
            let code = reading.blocks[1].read_word(memory, frame.word.address().0);
            entry.position = mix(height as u64, code.unwrap_or(0)) as i32 | i32::MIN;
        }
        _ => entry.position = height as i32 | i32::MIN,
    }
    let mark = match guess.filter(|_| !is_builtin) {
        Some(guess) if guess.is_interrupted => GENERATED | INTERRUPTED,
        Some(_) => GENERATED,
        None => 0,
    };
    Entry::frame(entry.address() | mark, entry.guard, entry.position)
}

/// The entry of the frame whose record is at `record`, on the assumption that it is compiled code's.
/// The kernel looks for records beyond what it can walk, since functions move soon.
#[inline(always)]
pub fn unwalked(
    reading: &mut Reading,
    record: u64,
    thread: &mut impl ThreadReader,
    memory: &mut impl Memory,
) -> Entry {
    let (word, caller) = (UNWALKED.guessed(0, false), (CodeAddress(0), record.wrapping_add(16)));
    let sp = record.wrapping_sub(POSITION_SLOT);
    let frame = Frame { word, sp, caller, is_near_leaf: false, is_late: true };
    entry(reading, frame, thread, memory)
}

/// What an entry is for the caller that its frame has turned out to belong to.
pub fn walked(entry: Entry, frame: FrameWord) -> Entry {
    let entry = Entry::frame(entry.address() & !INTERRUPTED, entry.guard, entry.position);
    match frame.guess() {
        Some(_) => entry,
        None => Entry::frame(entry.address() & !GENERATED, entry.guard, entry.position.max(0)),
    }
}

/// The function of generated code that has not made its frame yet, or has taken it down.
#[inline(always)]
pub fn frameless(
    reading: &mut Reading,
    pc: CodeAddress,
    thread: &mut impl ThreadReader,
    memory: &mut impl Memory,
) -> Entry {
    let (sp, called) = (HOST.entry.word_of(HOST.sp), HOST.entry.word_of(REGISTERS[0]));
    let code = reading.blocks[1].read_word(memory, pc.0).unwrap_or(0);
    // cmp $n, %rcx; jg; ret
    let is_leaving = HOST.machine == Machine::X86_64
        && (matches!(code as u8, 0x7f | 0xc2 | 0xc3) || code & 0xff_ffff == 0xf9_8348);
    let sp = thread.entry_word(sp);
    let function = match code as u8 {
        0x5d if HOST.machine == Machine::X86_64 => thread.read(sp.wrapping_sub(FUNCTION_SLOT)),
        _ if is_leaving => thread.read(sp.wrapping_sub(8 + FUNCTION_SLOT)),
        _ => Some(thread.entry_word(called)),
    };
    if !function.and_then(object).is_some_and(|it| identify(reading, memory, it)) {
        return Entry::NONE;
    }
    let entry = found(reading);
    Entry::frame(
        entry.address() | GENERATED | UNPROVEN,
        entry.guard,
        mix(0, code) as i32 | i32::MIN,
    )
}

/// Whether these bytes are at one of the three instructions with which baseline code has a builtin make
/// its frame: two that load ebx and r12, and a call. The PC is in their middle.
pub fn precedes_frame(code: [u8; 32]) -> bool {
    let loads_at = |start: usize| {
        code[start..].first_chunk().is_some_and(|it| loads_for_prologue(u64::from_le_bytes(*it)))
    };
    [16, 13, 11, 1].into_iter().any(loads_at)
}

/// `mov $n, %ebx` or `xor %ebx, %ebx`, which ends at the fifth byte, and then `mov $n, %r12`.
#[inline(always)]
fn loads_for_prologue(code: u64) -> bool {
    HOST.machine == Machine::X86_64
        && code >> 40 & 0xffff == 0xbc49
        && (code as u8 == 0xbb || code >> 24 & 0xfffd == 0xdb31)
}

/// Whether the frame is of code in a file, and was left by a rule from that.
#[inline(always)]
pub fn has_own_rule(frame: FrameWord) -> bool {
    frame.guess().is_none() && frame.source_code() != Source::Runtime as u8
}

/// For a return address in generated code, from a frame that [`has_own_rule`]. To the rules of the builtin that makes a
/// baseline function's frame, that frame is its own, and so its caller has none.
#[inline(always)]
pub fn mend_caller(
    rule: &mut PackedRule,
    reading: &mut Reading,
    pc: u64,
    memory: &mut impl Memory,
) {
    const PROLOGUE_BYTES: u64 = 20;
    if reading.blocks[1]
        .read_word(memory, pc.wrapping_sub(PROLOGUE_BYTES))
        .is_some_and(loads_for_prologue)
    {
        *rule = Shape::ABSENT.rule();
    }
}

/// Whether [`frameless`] may name this frame: the leaf in generated code, or the caller of a leaf
/// that is making its frame.
#[inline(always)]
pub fn may_be_frameless(frame: FrameWord, depth: u64) -> bool {
    depth == 0 && frame.guess().is_some()
        || depth == 1 && frame.source_code() == Source::Runtime as u8
}
