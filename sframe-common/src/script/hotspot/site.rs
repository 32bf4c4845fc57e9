//! The frame at hand.

use super::{
    methods,
    shape::{self, Shape},
    state::{Jvm, parts},
};
use crate::{
    arch::{HOST, Machine},
    rule::Register,
    script::{memory::Memory, reading::Reading},
    step::{Cursor, ThreadReader},
};

/// So many of the bytes that are read around a PC lie before it.
pub const CODE_BEFORE: u64 = 16;
/// How far below FP an interpreted frame keeps its method.
const METHOD_SLOT: u64 = 24;
/// The same for its SP during a call, which is 0 at other times.
pub const CALL_SLOT: u64 = 16;
/// More than any method's arguments and locals take.
pub const MAX_FRAME_BYTES: u64 = 1 << 20;

pub struct Site<'a, T> {
    pub cursor: &'a Cursor,
    pub thread: T,
    /// Grows by one with each frame.
    pub depth: u64,
}

impl<T: ThreadReader> Site<'_, T> {
    /// 0 if it is lost.
    #[inline(always)]
    pub fn register(&mut self, register: Register) -> u64 {
        self.cursor.value_of(&HOST, register, &mut self.thread).unwrap_or(0)
    }

    /// 0 if it cannot be read.
    #[inline(always)]
    pub fn word(&mut self, base: u64, offset: i64) -> u64 {
        self.thread.read(base.wrapping_add_signed(offset)).unwrap_or(0)
    }

    #[inline(always)]
    pub fn is_on_stack(&self, address: u64) -> bool {
        address.wrapping_sub(self.cursor.sp) < MAX_FRAME_BYTES
    }

    #[inline(always)]
    pub fn return_address(&mut self, shape: Shape) -> u64 {
        let address = match shape.is_in_link_register() {
            true => self.register(HOST.ra),
            false => self.word(self.cursor.sp, shape.bytes() as i64 - 8),
        };
        address & !self.thread.signature_mask()
    }

    /// Puts the instructions around the PC in the spare words.
    #[inline(always)]
    pub fn read_code(&self, jvm: &mut Jvm, memory: &mut impl Memory) -> bool {
        memory.copy(self.cursor.pc.wrapping_sub(CODE_BEFORE), 48, &mut jvm.spare)
    }

    /// Takes the frame at FP for this one, if that is a whole interpreted frame.
    #[inline(always)]
    pub fn interpreted(&mut self, reading: &mut Reading, memory: &mut impl Memory) -> bool {
        let fp = self.register(HOST.fp);
        let Some(method) = self.thread.read_ahead(fp.wrapping_sub(METHOD_SLOT)) else {
            return false;
        };
        let place = self.word(fp, -i64::from(parts(reading).0.bytecode_slot));
        if !self.is_on_stack(fp) || !methods::enter(reading, memory, method, place) {
            return false;
        }
        // On arm64 a frame can lie in room that an interpreted caller has left unused, above that one's
        // SP. Such a caller is found by FP.
        let is_within_caller =
            HOST.machine == Machine::Aarch64 && self.word(fp, -8) < fp.wrapping_add(16);
        parts(reading).1.found.rule =
            if is_within_caller { Shape::LINKED.rule() } else { shape::interpreted() };
        true
    }

    /// The same for a frame that is running, whose latest place may be in a register.
    #[inline(always)]
    pub fn interpreting(
        &mut self,
        reading: &mut Reading,
        memory: &mut impl Memory,
        place: Register,
    ) -> bool {
        if !self.interpreted(reading, memory) {
            return false;
        }
        let (_, jvm, _) = parts(reading);
        let index = self.register(place).wrapping_sub(jvm.bytecode);
        if index < jvm.bytecode_bytes.into() {
            jvm.found.entry.position = index as i32;
        }
        true
    }
}
