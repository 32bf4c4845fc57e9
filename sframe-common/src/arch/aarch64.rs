use super::{Arch, FrameState, Machine, RegisterFile, Registers};

pub const AARCH64: Arch = Arch {
    machine: Machine::Aarch64,
    sp: 31,
    fp: 29,
    ra: 30,
    bx: None,
    general_registers: 32,
    // x0 to x30, sp pc pstate
    entry: RegisterFile { first: 0, order: None, sp: (31, 31), pc: 32 },
    // 312 bytes of siginfo and ucontext, then x0 to x30, sp pc
    signal: RegisterFile { first: 39, order: None, sp: (31, 31), pc: 32 },
    sigreturn: &[
        b"\x68\x11\x80\xd2\x01\0\0\xd4", // mov x8, #139; svc #0
    ],
};

pub(super) const ENTRY_BYTES: usize = 34 * 8;

pub(super) const PSTATE: usize = 33;

#[inline(always)]
pub(super) const fn runs_32_bit_code(registers: &Registers) -> bool {
    const PSR_MODE32_BIT: u64 = 0x10;
    registers[PSTATE] & PSR_MODE32_BIT != 0
}

#[inline(always)]
pub(super) const fn frame_state(code: u64) -> FrameState {
    match code as u32 {
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => FrameState::Absent, // ret, retaa, retab
        word if word & 0xffff_ff1f == 0xd503_231f => FrameState::Absent, // pac*sp, aut*sp
        word if word & 0xffc0_7fff == 0xa980_7bfd => FrameState::Absent, // stp x29, x30, [sp, #n]!
        0x9100_03fd => FrameState::Pushed,                             // mov x29, sp
        _ => FrameState::Linked,
    }
}
