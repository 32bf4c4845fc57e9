//! HotSpot's code on x86_64, where an instruction may have left a frame half-built.

use super::{
    methods,
    shape::{self, Shape, UNCHANGED, at, held_by, in_register},
    site::{CALL_SLOT, CODE_BEFORE, Site},
    state::{Jvm, Kind, parts},
};
use crate::{
    NoResult,
    arch::X86_64,
    rule::Register,
    script::{memory::Memory, reading::Reading},
    step::ThreadReader,
};

const SP: Register = X86_64.sp;
const FP: Register = X86_64.fp;
/// Holds the return address while arguments or locals are put under it.
const RAX: Register = 0;
/// The method that is entered, or the caller's SP when one is left.
const RBX: Register = 3;
/// The place in the bytecode, the caller's SP on entry, or the return address on leaving.
const R13: Register = 13;
/// A compiled frame and its own call of the interpreter take at least so much.
const MIN_CALLEE_BYTES: u64 = 32;

/// Whether these bytes lie so far from the PC.
macro_rules! has {
    ($code:expr, $offset:literal, $($bytes:literal)|+) => {
        ($({
            const WANTED: (u64, u64) = pattern($bytes);
            bytes_at($code, $offset) & WANTED.1 == WANTED.0
        })||+)
    };
}

/// The bytes as a number, and its mask. A `?` is any byte.
const fn pattern(bytes: &[u8]) -> (u64, u64) {
    let Some((first, rest)) = bytes.split_first() else { return (0, 0) };
    let (value, mask) = pattern(rest);
    if *first == b'?' {
        (value << 8, mask << 8)
    } else {
        (value << 8 | *first as u64, mask << 8 | 0xff)
    }
}

#[inline(always)]
fn bytes_at(code: &[u64; 8], offset: i64) -> u64 {
    let start = (CODE_BEFORE as i64 + offset) as usize;
    match start % 8 * 8 {
        0 => code[start / 8],
        shift => code[start / 8] >> shift | code[start / 8 + 1] << (64 - shift),
    }
}

/// That of a compiled method's frame, whose whole size is `bytes`.
#[inline(never)]
pub fn shape(code: &[u64; 8], bytes: u64) -> Shape {
    // A probe of the stack, push %rbp or ret, also after a jump or a poll
    if has!(code, 0, b"\x89\x84\x24??\xff\xff" | b"\x55" | b"\xc3" | b"\x41\x85\x02\xc3")
        || has!(code, 0, b"\x0f\x87????\xc3" | b"\x0f\x85????\xc3" | b"\x85\x05????\xc3")
        // Just after add $n, %rsp; pop %rbp
        || has!(code, -5, b"\x48\x83\xc4?\x5d")
        || has!(code, -8, b"\x48\x81\xc4??\0\0\x5d")
        // The three instructions with which a poll at a return goes to a safepoint
        || has!(code, 0, b"\x4c\x8d\x15????\x4d" | b"\x4d\x89\x97??\0\0\xe9")
        || has!(code, -7, b"\x4d\x89\x97??\0\0\xe9")
        || has!(code, 0, b"\x49\xba") && has!(code, 10, b"\x4d\x89\x97??\0\0\xe9")
        // A native method's check for exceptions, after leave
        || has!(code, -1, b"\xc9\x49\x83\x7f\x08" | b"\xc9\x49\x81\x7f\x08")
        // sub $n, %rsp, before the store of rbp
        || has!(code, 0, b"\x48\x81\xec") && has!(code, 7, b"\x48\x89\x6c\x24" | b"\x48\x89\xac\x24")
    {
        Shape::ABSENT
    } else if has!(code, -7, b"\x48\x81\xec")
        && has!(code, 0, b"\x48\x89\x6c\x24" | b"\x48\x89\xac\x24")
    {
        Shape::unsaved(bytes)
    // pop %rbp, or what follows push %rbp
    } else if has!(code, 0, b"\x5d")
        || has!(
            code,
            -1,
            b"\x55\x48\x83\xec" | b"\x55\x48\x81\xec" | b"\x55\x48\x8b\xec" | b"\x55\x48\x89\xe5"
        )
        || has!(code, -4, b"\x55\x48\x8b\xec\x48?\xec" | b"\x55\x48\x89\xe5\x48?\xec")
    {
        Shape::PUSHED
    } else if moves_sp(code) {
        Shape::UNKNOWN
    } else {
        Shape::saved(bytes)
    }
}

/// Whether registers or arguments may lie on top of the frame: there is a push, a pop or an add to
/// SP here, or a pop after this call.
#[inline(always)]
fn moves_sp(code: &[u64; 8]) -> bool {
    let is_push_or_pop = |bytes: u64| bytes & 0xf0 == 0x50 || bytes & 0xf0ff == 0x5041;
    is_push_or_pop(bytes_at(code, 0))
        || has!(code, 0, b"\xe8") && is_push_or_pop(bytes_at(code, 5))
        || has!(code, 0, b"\x8f")
        || has!(code, 0, b"\x48\x83\xc4") && !has!(code, 4, b"\x5d")
}

/// Whether the PC is in the check that some static methods make of their class, before their frame.
#[inline(always)]
pub fn checks_class(memory: &mut impl Memory, entry: u64, pc: u64) -> bool {
    const CHECK_BYTES: u64 = 42;
    let mut first = [0];
    pc - entry < CHECK_BYTES && memory.copy(entry, 2, &mut first) && first[0] as u16 == 0xba49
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
    let (sp, fp) = (site.cursor.sp, site.register(FP));
    let (rbx, r13) = (site.register(RBX), site.register(R13));
    if jvm.kind == Kind::ADAPTER {
        in_adapter(jvm, site);
        return;
    }
    // After push %rbp
    if has!(&jvm.spare, 0, b"\x48\x8b\xec" | b"\x48\x89\xe5") {
        jvm.found.rule = shape::rule(in_register(R13, 0), at(SP, 8), UNCHANGED);
    } else if fp == sp {
        jvm.found.rule = shape::rule(in_register(R13, 0), at(FP, 8), at(FP, 0));
    } else if fp.wrapping_sub(sp) < layout.bytecode_slot.into() && {
        let sender = site.word(fp, -8);
        site.is_on_stack(sender)
    } {
        jvm.found.rule = shape::interpreted();
    } else {
        let call = sp_at_call(site);
        // No compiled frame leaves these registers so.
        let is_innermost = call == r13 || call == rbx || call < sp.wrapping_add(MIN_CALLEE_BYTES);
        if is_innermost && site.interpreting(reading, memory, R13) {
            return;
        }
        let (_, jvm, _) = parts(reading);
        if site.is_on_stack(rbx) {
            by_return_address(jvm, site, RBX, R13);
            return;
        }
        if !site.is_on_stack(r13) {
            return;
        }
        // The entries of `Math` move SP over stale words, but leave the call's own return address.
        if jvm.has_code_at(site.word(r13, -8)) {
            jvm.found.rule = shape::rule(in_register(R13, 0), at(R13, -8), UNCHANGED);
        } else if !by_return_address(jvm, site, R13, RAX) {
            return;
        }
    }
    methods::enter(reading, memory, rbx, 0);
}

/// That of the interpreted frame at FP, or 0 if it is not in a call of Java code.
#[inline(always)]
fn sp_at_call(site: &mut Site<impl ThreadReader>) -> u64 {
    let fp = site.register(FP);
    let slot = site.word(fp, -(CALL_SLOT as i64));
    // From JDK 22 the slot counts words from FP.
    if (slot as i64) < 0 { fp.wrapping_add(slot << 3) } else { slot }
}

/// Calls preserve R13, so it is still as the sample found it, unless the callee has used it.
#[inline(always)]
fn sender_at_sample(site: &Site<impl ThreadReader>) -> u64 {
    site.thread.entry_word(X86_64.entry.word_of(R13))
}

/// For a call by the interpreter: whether compiled frames may lie between it and the frame at FP.
#[inline(never)]
pub fn may_serve_compiled(site: &mut Site<impl ThreadReader>) -> bool {
    let call = sp_at_call(site);
    call >= site.cursor.sp.wrapping_add(MIN_CALLEE_BYTES) && call != sender_at_sample(site)
}

/// Sets the rule, if the caller of an entry without a frame can be told.
#[inline(never)]
pub fn leave_entry(jvm: &mut Jvm, site: &mut Site<impl ThreadReader>) {
    let _verifier = NoResult;
    let sender = sender_at_sample(site);
    if site.is_on_stack(sender) && jvm.has_code_at(site.word(sender, -8)) {
        let bytes = sender.wrapping_sub(site.cursor.sp) as i32;
        jvm.found.rule = shape::rule(in_register(SP, bytes), at(SP, bytes - 8), UNCHANGED);
    }
}

/// For the interpreter's code without a frame. The return address is on top of the stack, or has
/// been popped.
#[inline(never)]
fn by_return_address(
    jvm: &mut Jvm,
    site: &mut Site<impl ThreadReader>,
    sender: Register,
    popped: Register,
) -> bool {
    let (on_top, held) = (site.word(site.cursor.sp, 0), site.register(popped));
    let ra = match (jvm.has_code_at(on_top), jvm.has_code_at(held)) {
        (true, is_held) if !is_held || on_top == held => at(SP, 0),
        (false, true) => held_by(popped),
        _ => return false,
    };
    jvm.found.rule = shape::rule(in_register(sender, 0), ra, UNCHANGED);
    true
}

/// An adapter pops the return address, notes its caller's SP, makes room, puts the address back
/// and moves the arguments. Interpreted callers go by FP, so any SP does for them.
#[inline(never)]
fn in_adapter(jvm: &mut Jvm, site: &mut Site<impl ThreadReader>) {
    let _verifier = NoResult;
    let (sp, sender) = (site.cursor.sp, site.register(R13));
    let (on_top, held) = (site.word(sp, 0), site.register(RAX));
    let (cfa, ra) = if jvm.has_code_at(on_top) {
        if on_top == held || moves_arguments(&jvm.spare) && !jvm.interprets_at(on_top) {
            (in_register(R13, 0), at(SP, 0))
        // While the address is popped, SP is aligned.
        } else if sp % 16 == 8 || !jvm.has_code_at(held) {
            (in_register(SP, 8), at(SP, 0))
        } else {
            return;
        }
    } else if !jvm.has_code_at(held) {
        return;
    } else if jvm.interprets_at(held) || site.word(sender, -8) == held {
        (in_register(R13, 0), held_by(RAX))
    } else if site.word(sp, -8) == held {
        (in_register(SP, 0), held_by(RAX))
    } else {
        return;
    };
    jvm.found.rule = shape::rule(cfa, ra, UNCHANGED);
}

/// Whether the last instruction had an operand at a distance from SP, or this is jmp *%rcx.
#[inline(always)]
fn moves_arguments(code: &[u64; 8]) -> bool {
    bytes_at(code, -3) & 0xffc7 == 0x2444
        || bytes_at(code, -6) & 0xffc7 == 0x2484
        || has!(code, 0, b"\xff\xe1")
}
