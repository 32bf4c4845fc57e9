//! HotSpot's code on arm64, where an instruction may have left a frame half-built.

use super::{
    methods,
    shape::{self, Shape, UNCHANGED, at, held_by, in_register},
    site::{CALL_SLOT, CODE_BEFORE, Site},
    state::{Jvm, Kind, parts},
};
use crate::{
    NoResult,
    arch::AARCH64,
    rule::Register,
    script::{memory::Memory, reading::Reading},
    step::ThreadReader,
};

const FP: Register = AARCH64.fp;
const LINK: Register = AARCH64.ra;
const METHOD: Register = 12;
const BYTECODE: Register = 22;
/// The interpreter first takes at most so much under its record.
const FIXED_BYTES: u64 = 96;

const RET: u32 = 0xd65f_03c0;
const JUMP_TO_X19: u32 = 0xd61f_0260;
const JUMP_TO_X23: u32 = 0xd61f_02e0;
/// stp x29, x30, [sp, #-16]!
const PUSH_RECORD: u32 = 0xa9bf_7bfd;
/// ldp x29, x30, [sp], #16
const POP_RECORD: u32 = 0xa8c1_7bfd;

/// So many instructions from the PC.
#[inline(always)]
fn instruction(code: &[u64; 8], index: i64) -> u32 {
    let index = (CODE_BEFORE as i64 / 4 + index) as usize;
    (code[index / 2] >> (index % 2 * 32)) as u32
}

#[inline(always)]
const fn lowers_sp(instruction: u32) -> bool {
    instruction & 0xff80_03ff == 0xd100_03ff || instruction & 0xffe0_03ff == 0xcb20_03ff
}

#[inline(always)]
const fn raises_sp(instruction: u32) -> bool {
    instruction & 0xff80_03ff == 0x9100_03ff || instruction & 0xffe0_03ff == 0x8b20_03ff
}

/// stp x29, x30, [sp, #n]
#[inline(always)]
const fn stores_record(instruction: u32) -> bool {
    instruction & 0xffc0_7fff == 0xa900_7bfd
}

#[inline(always)]
const fn loads_record(instruction: u32) -> bool {
    instruction & 0xffc0_7fff == 0xa940_7bfd
}

/// b or br, with or without a link
#[inline(always)]
const fn goes_away(instruction: u32) -> bool {
    instruction & 0x7c00_0000 == 0x1400_0000 || instruction & 0xffdf_fc1f == 0xd61f_0000
}

/// A load or store at SP that also moves it.
#[inline(always)]
const fn pushes_or_pops(instruction: u32) -> bool {
    instruction & 0x3a80_03e0 == 0x2880_03e0 || instruction & 0x3b20_07e0 == 0x3800_07e0
}

/// That of a compiled method's frame, whose whole size is `bytes`. `is_early` if that is not
/// promised yet.
#[inline(never)]
pub fn shape(code: &[u64; 8], bytes: u64, is_early: bool) -> Shape {
    let at = |index| instruction(code, index);
    let is_large = at(-1) == PUSH_RECORD || at(-2) == PUSH_RECORD && lowers_sp(at(0));
    if at(0) == POP_RECORD || is_large && (bytes > 16 && is_early || lowers_sp(at(0))) {
        return Shape::PUSHED;
    }
    if stores_record(at(0)) && lowers_sp(at(-1)) {
        return Shape::unsaved(bytes);
    }
    if at(-1) == POP_RECORD || raises_sp(at(-1)) && loads_record(at(-2)) {
        return Shape::ABSENT;
    }
    // The first instruction ahead that has to do with the frame. Written out for the verifier.
    macro_rules! ahead {
        ($($index:literal)*) => {$(
            let (this, next) = (at($index), at($index + 1));
            if this == RET || lowers_sp(this) && stores_record(next) || this == PUSH_RECORD && is_early {
                return Shape::ABSENT;
            }
            if loads_record(this) || raises_sp(this) && (next == POP_RECORD || loads_record(at($index - 1))) {
                return Shape::saved(bytes);
            }
            if pushes_or_pops(this) || raises_sp(this) || lowers_sp(this) {
                return Shape::UNKNOWN;
            }
            if goes_away(this) && !is_early && ($index > 0 || !pushes_or_pops(next)) {
                return Shape::saved(bytes);
            }
        )*};
    }
    ahead!(0 1 2 3 4 5 6);
    Shape::saved(bytes)
}

/// For a PC in the interpreter or an adapter, where the frame at FP may be the caller's, or older.
#[inline(never)]
pub fn between_frames(
    reading: &mut Reading,
    site: &mut Site<impl ThreadReader>,
    memory: &mut impl Memory,
) {
    let _verifier = NoResult;
    let (layout, jvm, _) = parts(reading);
    let (sp, fp, link) = (site.cursor.sp, site.register(FP), site.return_address(Shape::ABSENT));
    let (sender, is_adapter) = (layout.sender_register % 32, jvm.kind == Kind::ADAPTER);
    let (last, this) = (instruction(&jvm.spare, -1), instruction(&jvm.spare, 0));
    if is_adapter {
        // The interpreter's frames go by FP, so any SP does for them.
        if jvm.interprets_at(link) || site.register(sender) == sp {
            jvm.found.rule = Shape::ABSENT.rule();
        }
        return;
    }
    if leaves_for_unknown_caller(jvm, site) {
        return;
    }
    if fp.wrapping_sub(sp) <= FIXED_BYTES && site.word(fp, 8) == site.register(LINK) {
        jvm.found.rule = match this {
            POP_RECORD => shape::interpreted(),
            _ => shape::rule(in_register(sender, 0), held_by(LINK), at(FP, 0)),
        };
    } else {
        let is_innermost = jvm.interprets_at(link) || site.word(fp, -(CALL_SLOT as i64)) == 0;
        if is_innermost && site.interpreting(reading, memory, BYTECODE) {
            return;
        }
        let (_, jvm, _) = parts(reading);
        let caller_sp = site.register(sender);
        if this == RET {
            jvm.found.rule = Shape::ABSENT.rule();
            return;
        }
        if last == POP_RECORD || !jvm.has_code_at(link) || !site.is_on_stack(caller_sp) {
            return;
        }
        jvm.found.rule = shape::rule(in_register(sender, 0), held_by(LINK), UNCHANGED);
    }
    if this != POP_RECORD {
        methods::enter(reading, memory, site.register(METHOD), 0);
    }
}

/// For a call by the interpreter: whether compiled frames may lie between it and the frame at FP.
#[inline(never)]
pub fn may_serve_compiled(
    jvm: &mut Jvm,
    site: &mut Site<impl ThreadReader>,
    memory: &mut impl Memory,
) -> bool {
    let fp = site.register(FP);
    site.word(fp, -(CALL_SLOT as i64)) != 0
        && site.read_code(jvm, memory)
        && leaves_for_unknown_caller(jvm, site)
}

/// An entry without a frame ends with a jump to a register that calls preserve. So that is still as
/// the sample found it, unless the callee has used it.
#[inline(always)]
fn leaves_for_unknown_caller(jvm: &Jvm, site: &Site<impl ThreadReader>) -> bool {
    let holder = match instruction(&jvm.spare, 0) {
        JUMP_TO_X19 => AARCH64.entry.word_of(19),
        JUMP_TO_X23 => AARCH64.entry.word_of(23),
        _ => return false,
    };
    !jvm.interprets_at(site.thread.entry_word(holder))
}
