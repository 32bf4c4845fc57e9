use super::{Arch, FrameState, Machine, RegisterFile, Registers};

pub const X86_64: Arch = Arch {
    machine: Machine::X86_64,
    sp: 7,
    fp: 6,
    ra: 16,
    bx: Some(3),
    general_registers: 16,
    // r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_ax rip cs flags rsp ss
    entry: RegisterFile { first: 0, order: Some(0x0123_6789_04ed_5bca), sp: (7, 19), pc: 16 },
    // Five words of ucontext, then r8 to r15, rdi rsi rbp rbx rdx rax rcx rsp rip
    signal: RegisterFile { first: 5, order: Some(0x7654_3210_fa89_becd), sp: (7, 15), pc: 16 },
    sigreturn: &[
        b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", // mov $15, %rax; syscall
        b"\xb8\x0f\0\0\0\x0f\x05",         // mov $15, %eax; syscall
    ],
};

pub(super) const ENTRY_BYTES: usize = 21 * 8;

const SYSCALL_NUMBER: usize = 15;
pub(super) const CODE_SEGMENT: usize = 17;

#[inline(always)]
pub(super) const fn runs_32_bit_code(registers: &Registers) -> bool {
    const USER32_CS: u16 = 0x23;
    registers[CODE_SEGMENT] as u16 == USER32_CS
}

#[inline(always)]
pub(super) const fn just_hit_breakpoint(registers: &Registers, code_before: u64) -> bool {
    const INT3: u64 = 0xcc;
    registers[SYSCALL_NUMBER] == u64::MAX && code_before >> 56 == INT3
}

#[inline(always)]
pub(super) const fn frame_state(code: u64) -> FrameState {
    match (code & 0xff, code & 0xff_ffff) {
        (0x55 | 0xc3 | 0xc2, _) => FrameState::Absent, // push %rbp, ret, ret $n
        (_, 0x1e_0ff3) => FrameState::Absent,          // endbr64
        (_, 0xe5_8948 | 0xec_8b48) => FrameState::Pushed, // mov %rsp, %rbp
        _ => FrameState::Linked,
    }
}
