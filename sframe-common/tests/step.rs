//! The step function of both architectures, on stacks built by hand.

use std::collections::BTreeMap;

use sframe_common::{
    arch::{AARCH64, Arch, Registers, X86_64},
    packed::PackedRule,
    rule::{Action, Cfa, Place, Rule, Source, Step},
    step::{Cursor, ThreadReader},
    stop::{Stop, WalkState},
};

const SP: u64 = 0x7000_0000;

/// A thread in which the function at `0x1000 * n` has the `n`th rule.
struct Thread {
    arch: Arch,
    registers: Registers,
    memory: BTreeMap<u64, u64>,
    mask: u64,
}

impl ThreadReader for Thread {
    fn read_ahead(&mut self, address: u64) -> Option<u64> {
        self.read(address)
    }

    fn read(&mut self, address: u64) -> Option<u64> {
        self.memory.get(&address).copied()
    }

    fn entry_word(&self, index: u64) -> u64 {
        self.registers[index as usize]
    }

    fn signature_mask(&self) -> u64 {
        self.mask
    }
}

impl Thread {
    /// `words` are positions in the kernel's `pt_regs`, written out to check ours.
    fn new(arch: Arch, words: &[(usize, u64)], stack: &[(u64, u64)]) -> Self {
        let (pc, sp) = if arch == X86_64 { (16, 19) } else { (32, 31) };
        let mut registers = [0; 34];
        for (index, value) in [(pc, 0x1010), (sp, SP)].iter().chain(words) {
            registers[*index] = *value;
        }
        let memory = stack.iter().map(|(offset, value)| (SP + offset, *value)).collect();
        Self { arch, registers, memory, mask: 0 }
    }

    fn walk(mut self, actions: &[Action]) -> (Vec<u64>, WalkState) {
        let (arch, mut frames) = (self.arch, Vec::new());
        let mut cursor = Cursor::new(&arch, &self.registers);
        loop {
            let action = actions[cursor.lookup_address().0 as usize / 0x1000 - 1];
            let rule = PackedRule::pack(Rule { action, source: Source::EhFrame });
            frames.push(cursor.frame(&rule).address().0);
            match cursor.step(&arch, &rule, &mut self) {
                WalkState::WALKING => {}
                end => return (frames, end),
            }
        }
    }
}

fn step(cfa: Cfa, ra: Place, fp: Place) -> Action {
    Action::Step(Step { cfa, ra, fp, bx: Place::Unchanged })
}

fn x86(cfa: Cfa) -> Action {
    step(cfa, Place::AtCfa(-8), Place::Unchanged)
}

fn arm64_leaf() -> Action {
    step(Cfa::Register(31, 0), Place::Register(30, 0), Place::Unchanged)
}

fn complete(frames: &[u64]) -> (Vec<u64>, WalkState) {
    (frames.to_vec(), WalkState::COMPLETE)
}

fn stopped(frames: &[u64], stop: Stop) -> (Vec<u64>, WalkState) {
    (frames.to_vec(), WalkState::stopped(stop))
}

#[test]
fn x86_every_register_can_hold_the_cfa_in_the_first_frame() {
    let pt_regs_of_dwarf = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
    for (register, word) in (0..).zip(pt_regs_of_dwarf) {
        let thread = Thread::new(X86_64, &[(word, SP + 32)], &[(40, 0x2010)]);
        let walked = thread.walk(&[x86(Cfa::Register(register, 16)), Action::Root]);
        assert_eq!(walked, complete(&[0x1010, 0x200f]), "register {register}");
    }
}

#[test]
fn x86_every_register_is_known_again_after_a_signal() {
    let gregs_of_dwarf = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7];
    for (register, greg) in (0..).zip(gregs_of_dwarf) {
        let at = |greg: u64| 8 + 40 + 8 * greg;
        let stack = [
            (0, 0x2001),
            (at(16), 0x3000),
            (at(15), SP + 900),
            (at(greg), SP + 1000),
            (1008, 0x4010),
        ];
        let rules = [
            x86(Cfa::Register(7, 8)),
            Action::Signal,
            x86(Cfa::Register(register, 16)),
            Action::Root,
        ];
        let walked = Thread::new(X86_64, &[], &stack).walk(&rules);
        assert_eq!(walked, complete(&[0x1010, 0x2001, 0x3000, 0x400f]), "register {register}");
    }
}

#[test]
fn x86_cfa_can_be_loaded_from_memory() {
    let stack = [(64, SP + 200), (200, 0x2010)];
    let loaded = Cfa::Loaded { register: 6, offset: -8, addend: 8 };
    let indexed = Cfa::Indexed { index: 9, offset: 8, addend: 8 };
    for cfa in [loaded, indexed] {
        let thread = Thread::new(X86_64, &[(4, SP + 72), (8, 7)], &stack);
        assert_eq!(thread.walk(&[x86(cfa), Action::Root]), complete(&[0x1010, 0x200f]));
    }
}

#[test]
fn x86_follows_rbx_through_a_callee_but_no_other_register() {
    let callee = |bx| {
        Action::Step(Step {
            cfa: Cfa::Register(7, 16),
            ra: Place::AtCfa(-8),
            fp: Place::Unchanged,
            bx,
        })
    };
    let walk = |bx, base| {
        let thread = Thread::new(X86_64, &[], &[(0, SP + 96), (8, 0x2010), (104, 0x3010)]);
        thread.walk(&[callee(bx), x86(Cfa::Register(base, 16)), Action::Root])
    };
    assert_eq!(walk(Place::AtCfa(-16), 3), complete(&[0x1010, 0x200f, 0x300f]));
    assert_eq!(walk(Place::Unknown, 3), stopped(&[0x1010, 0x200f], Stop::UnknownRegister));
    assert_eq!(walk(Place::AtCfa(-16), 12), stopped(&[0x1010, 0x200f], Stop::UnknownRegister));
}

#[test]
fn an_unreadable_frame_pointer_ends_only_a_walk_that_needs_it() {
    let leaf = step(Cfa::Register(7, 8), Place::AtCfa(-8), Place::AtCfa(-16));
    let walk = |base| {
        let thread = Thread::new(X86_64, &[], &[(0, 0x2010), (8, 0x3010)]);
        thread.walk(&[leaf, x86(Cfa::Register(base, 8)), Action::Root])
    };
    assert_eq!(walk(7), complete(&[0x1010, 0x200f, 0x300f]));
    assert_eq!(walk(6), stopped(&[0x1010, 0x200f], Stop::StackUnreadable));
}

#[test]
fn a_call_that_ends_its_function_belongs_to_that_function() {
    let thread = Thread::new(X86_64, &[], &[(0, 0x3000)]);
    let walked = thread.walk(&[x86(Cfa::Register(7, 8)), Action::Root, Rule::NONE.action]);
    assert_eq!(walked, complete(&[0x1010, 0x2fff]));
}

#[test]
fn a_zero_or_a_stack_that_shrinks_is_no_success() {
    let thread = || Thread::new(X86_64, &[], &[(0, 0)]);
    assert_eq!(
        thread().walk(&[x86(Cfa::Register(7, 8))]),
        stopped(&[0x1010], Stop::BadReturnAddress)
    );
    assert_eq!(
        thread().walk(&[x86(Cfa::Register(7, -8))]),
        stopped(&[0x1010], Stop::BadStackPointer)
    );
}

#[test]
fn arm64_trusts_x30_only_in_an_interrupted_frame() {
    let thread = || Thread::new(AARCH64, &[(30, 0x2010)], &[]);
    assert_eq!(thread().walk(&[arm64_leaf(), Action::Root]), complete(&[0x1010, 0x200f]));
    let later = step(Cfa::Register(31, 16), Place::Register(30, 0), Place::Unchanged);
    assert_eq!(
        thread().walk(&[arm64_leaf(), later]),
        stopped(&[0x1010, 0x200f], Stop::UnknownRegister)
    );
}

#[test]
fn arm64_strips_signatures_on_every_path() {
    for mask in [0x007f_0000_0000_0000, 0x0070_0000_0000_0000] {
        // x30, a two-word row, a signal frame with x30 in it, and a frame pointer step.
        let signal = 16;
        let stack = [
            (0, 0x3004 | mask),
            (signal + 568, 0x4000),
            (signal + 560, SP + 5000),
            (signal + 312 + 8 * 30, 0x5010 | mask),
            (signal + 312 + 8 * 29, SP + 5008),
            (5016, 0x6010 | mask),
        ];
        let two_words = step(Cfa::Register(31, 16), Place::AtCfa(-16), Place::Unchanged);
        let rules = [
            arm64_leaf(),
            two_words,
            Action::Signal,
            arm64_leaf(),
            Action::FramePointer,
            Action::Root,
        ];
        let thread = Thread { mask, ..Thread::new(AARCH64, &[(30, 0x2010 | mask)], &stack) };
        assert_eq!(
            thread.walk(&rules),
            complete(&[0x1010, 0x200f, 0x3004, 0x4000, 0x500f, 0x600f])
        );
    }
}

#[test]
fn arm64_finds_sp_again_after_a_frame_pointer_step() {
    // The generated frame has 48 bytes above its record, which nothing tells.
    let stack = [(16, SP + 80), (24, 0x2010), (88, 0x3010), (112, 0x4010)];
    let with_record = step(Cfa::Register(31, 32), Place::AtCfa(-24), Place::AtCfa(-32));
    let without = step(Cfa::Register(31, 16), Place::AtCfa(-16), Place::Unchanged);
    let walk = |caller| {
        Thread::new(AARCH64, &[(29, SP + 16)], &stack).walk(&[
            Action::FramePointer,
            caller,
            without,
            Action::Root,
        ])
    };
    assert_eq!(walk(with_record), complete(&[0x1010, 0x200f, 0x300f, 0x400f]));
    assert_eq!(walk(without), stopped(&[0x1010, 0x200f], Stop::UnknownRegister));
}

#[test]
fn a_frame_pointer_is_checked() {
    for junk in [0, SP - 16, SP + 3, SP + (1 << 30)] {
        for (arch, fp) in [(X86_64, 4), (AARCH64, 29)] {
            let mut thread = Thread::new(arch, &[(fp, junk)], &[]);
            thread.memory.insert(junk + 8, 0x2010);
            let walked = thread.walk(&[Action::FramePointer, Action::Root]);
            assert_eq!(walked, stopped(&[0x1010], Stop::BadFramePointer), "{junk:#x}");
        }
    }
}

#[test]
fn generated_code_keeps_its_caller_in_prologue_and_epilogue() {
    const PUSH_RBP: u64 = 0x55;
    const MOV_RSP_RBP: u64 = 0xe5_8948;
    const RET: u64 = 0xc3;
    for (code, return_address_at) in [(PUSH_RBP, 0), (MOV_RSP_RBP, 8), (RET, 0)] {
        let stack = [(return_address_at, 0x2010), (72, 0x3010)];
        let mut thread = Thread::new(X86_64, &[(4, SP + 64)], &stack);
        thread.memory.insert(0x1010, code);
        let walked = thread.walk(&[Action::FramePointer, Action::Root, Action::Root]);
        assert_eq!(walked, complete(&[0x1010, 0x200f]), "{code:#x}");
    }
}
