//! The step function on seeded rules, registers and memory, none of which need make sense.

use std::{array, collections::BTreeSet};

use fastrand::Rng;
use sframe_common::{
    arch::{AARCH64, Arch, Machine, Registers, X86_64},
    packed::{Form, PackedRule, action, place},
    step::{Cursor, ThreadReader},
    stop::{Stop, WalkState},
};

const MAX_STEPS: usize = 1024;
const STACK: u64 = 0x7000_0000;
/// A register, the CFA, a base and a slot for the return address, and a base for FP. The clone
/// check adds one.
const MAX_READS_IN_A_STEP: u32 = 6;

/// A thread whose memory even changes between reads.
struct Thread {
    arch: Arch,
    rng: Rng,
    registers: Registers,
    reads: u32,
}

impl ThreadReader for Thread {
    fn read_ahead(&mut self, address: u64) -> Option<u64> {
        self.read(address)
    }

    fn read(&mut self, _: u64) -> Option<u64> {
        self.reads += 1;
        (self.rng.u8(..32) != 0).then(|| word(&mut self.rng))
    }

    fn entry_word(&self, index: u64) -> u64 {
        self.registers[..self.arch.entry_bytes() / 8][index as usize]
    }

    fn signature_mask(&self) -> u64 {
        0x007f << 48
    }
}

/// Mostly plausible, so that walks get somewhere.
fn word(rng: &mut Rng) -> u64 {
    match rng.u8(..16) {
        0 => rng.u64(..),
        1 => rng.i64(-16..16) as u64,
        // ret, push %rbp, mov %rsp, %rbp; ret, mov x29, sp
        2 => rng.choice([0xc3, 0x55, 0xe5_8948, 0xd65f_03c0, 0x9100_03fd]).unwrap(),
        _ => STACK + rng.u64(..512) * 8,
    }
}

fn rule(rng: &mut Rng, arch: &Arch) -> PackedRule {
    let words: [u32; PackedRule::WORDS] = array::from_fn(|_| rng.u32(..));
    let mut rule: PackedRule = bytemuck::cast(words);
    if rng.bool() {
        rule.cfa = Form::new(rule.cfa.kind(), rng.choice([arch.sp, arch.fp]).unwrap());
    }
    if rng.bool() {
        for offset in [&mut rule.cfa_offset, &mut rule.ra_offset, &mut rule.fp_offset] {
            *offset = rng.choice([i32::MIN, -16, -8, 0, 8, 16, i32::MAX]).unwrap();
        }
    }
    // A stop's reason is given back unread, and no reason has the code that means walking on.
    if rule.cfa.kind() == action::STOP { PackedRule::pack(rule.unpack()) } else { rule }
}

fn walk(arch: Arch, seed: u64) -> (usize, WalkState) {
    let mut rng = Rng::with_seed(seed);
    let registers = array::from_fn(|_| word(&mut rng));
    let mut thread = Thread { arch, rng, registers, reads: 0 };
    let mut cursor = Cursor::new(&arch, &registers);
    for depth in 0..MAX_STEPS {
        let (rule, before) = (rule(&mut thread.rng, &arch), cursor);
        thread.reads = 0;
        let status = cursor.step(&arch, &rule, &mut thread);
        assert!(thread.reads <= MAX_READS_IN_A_STEP, "seed {seed}");
        if status != WalkState::WALKING {
            assert!(status == WalkState::COMPLETE || status.stop().is_some(), "seed {seed}");
            return (depth, status);
        }
        assert!((1..=1 << 56).contains(&cursor.pc), "seed {seed}");
        // On arm64, SP can be a mere bound. A callback's caller is on another stack.
        let stays = rule.bx.kind() != place::CALLBACK;
        if arch.machine == Machine::X86_64
            && stays
            && rule.cfa == Form::new(action::CFA_REGISTER, arch.sp)
        {
            assert!(cursor.sp >= before.sp, "seed {seed}");
            assert!(cursor.sp > before.sp || before.is_interrupted(), "seed {seed}");
        }
        if thread.rng.u8(..8) == 0 {
            cursor.settle(&mut thread);
        }
    }
    (MAX_STEPS, WalkState::stopped(Stop::TooDeep))
}

#[test]
fn every_step_moves_on_or_says_why_not_within_a_few_reads() {
    for arch in [X86_64, AARCH64] {
        let walks: Vec<_> = (0..200_000).map(|seed| walk(arch, seed)).collect();
        // The inputs must be good enough to get deep, and to reach each of the step's endings.
        assert!(walks.iter().any(|(depth, _)| *depth >= 8));
        let endings: BTreeSet<_> = walks.iter().map(|(_, status)| status.stop()).collect();
        let expected = [
            Stop::UnknownRegister,
            Stop::StackUnreadable,
            Stop::BadReturnAddress,
            Stop::BadStackPointer,
            Stop::BadFramePointer,
        ];
        assert!(endings.contains(&None) && expected.iter().all(|it| endings.contains(&Some(*it))));
    }
}
