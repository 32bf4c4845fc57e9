//! The step function: from one frame to its caller. The kernel, the userspace finisher and the
//! tests all run this code.

use bytemuck::{Pod, Zeroable};

use crate::{
    address::CodeAddress,
    arch::{Arch, FrameState, Machine, Registers},
    frame::FrameWord,
    packed::{Form, PLANTED_ROOT, PackedRule, action, place},
    rule::{RESULT_REGISTER, Register},
    stop::{Stop, WalkState},
};

/// The thread that is being walked.
pub trait ThreadReader {
    /// Reads a return address. These ascend, so a reader may fetch ahead.
    fn read_ahead(&mut self, address: u64) -> Option<u64>;
    /// Reads any other 8 bytes.
    fn read(&mut self, address: u64) -> Option<u64>;
    /// A word of the [`Registers`] with which the thread entered the kernel.
    fn entry_word(&self, index: u64) -> u64;
    /// The bits of a return address that can hold a pointer authentication code.
    fn signature_mask(&self) -> u64;
}

/// The registers of one frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Cursor {
    pub pc: u64,
    pub sp: u64,
    fp: Saved,
    bx: Saved,
    /// Where the other registers are: [`LOST`], [`AT_ENTRY`], or the address of a signal frame.
    /// Unless they are lost, `pc` is an interrupted instruction rather than a return address.
    context: u64,
    /// Not 0 when `sp` is only a lower bound, as it is after a frame pointer step on arm64.
    sp_is_inexact: u64,
    /// Where a goroutine's frames go on, while the walk is in the C code that it has called. The PC
    /// is 0 at other times.
    goroutine_sp: u64,
    goroutine_pc: u64,
}

const LOST: u64 = 0;
const AT_ENTRY: u64 = 1;

/// A callee-saved register. Most frames never need one, so its slot is read only on demand.
/// That also keeps a stale rule in an epilogue from ending the walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
struct Saved {
    word: u64,
    meaning: u64,
}

impl Saved {
    /// Not all zeros, which LLVM would write with a `memset` that goes byte by byte.
    const UNKNOWN: Self = Self { word: 0, meaning: 3 };
    const VALUE: u64 = 1;
    const SLOT: u64 = 2;

    #[inline(always)]
    const fn value(word: u64) -> Self {
        Self { word, meaning: Self::VALUE }
    }

    #[inline(always)]
    const fn slot(word: u64) -> Self {
        Self { word, meaning: Self::SLOT }
    }

    #[inline(always)]
    fn get(self, target: &mut impl ThreadReader) -> Result<u64, Stop> {
        match self.meaning {
            Self::VALUE => Ok(self.word),
            Self::SLOT => target.read(self.word).ok_or(Stop::StackUnreadable),
            _ => Err(Stop::UnknownRegister),
        }
    }
}

/// A frame pointer further than this from SP is taken for some other value.
const MAX_FRAME_POINTER_FRAME: u64 = 1 << 20;

#[inline(always)]
const fn offset(base: u64, offset: i32) -> u64 {
    base.wrapping_add_signed(offset as i64)
}

impl Cursor {
    /// The innermost frame.
    #[inline(always)]
    pub fn new(arch: &Arch, registers: &Registers) -> Self {
        let of = |register| registers[arch.entry.word_of(register) as usize];
        Self {
            pc: registers[arch.entry.word_of_pc() as usize],
            sp: of(arch.sp),
            fp: Saved::value(of(arch.fp)),
            bx: match arch.bx {
                Some(bx) => Saved::value(of(bx)),
                None => Saved::UNKNOWN,
            },
            context: AT_ENTRY,
            sp_is_inexact: 0,
            goroutine_sp: of(arch.sp),
            goroutine_pc: 0,
        }
    }

    #[inline(always)]
    pub const fn is_interrupted(&self) -> bool {
        self.context != LOST
    }

    #[inline(always)]
    pub const fn has_exact_sp(&self) -> bool {
        self.sp_is_inexact == 0
    }

    /// The address whose rule applies. A call can be a function's last instruction, so a return
    /// address is looked up one byte earlier.
    #[inline(always)]
    pub const fn lookup_address(&self) -> CodeAddress {
        CodeAddress(self.pc.wrapping_sub(!self.is_interrupted() as u64))
    }

    /// A register's value in this frame, unless it is lost.
    #[inline(always)]
    pub fn value_of(
        &self,
        arch: &Arch,
        register: Register,
        target: &mut impl ThreadReader,
    ) -> Option<u64> {
        self.register(arch, register).get_from(target).ok()
    }

    /// This frame as a record holds it.
    #[inline(always)]
    pub const fn frame(&self, rule: &PackedRule) -> FrameWord {
        // No call leads to a trampoline or a planted root, so the byte before it is someone else's.
        let is_planted = rule.cfa.kind() == action::SIGNAL || rule.cfa.is(PLANTED_ROOT);
        let address = if is_planted { CodeAddress(self.pc) } else { self.lookup_address() };
        FrameWord::new(address, rule.source_code())
    }

    /// Moves to the caller, and gives the frame that was left with the outcome.
    #[inline(always)]
    pub fn leave(
        &mut self,
        arch: &Arch,
        rule: &PackedRule,
        target: &mut impl ThreadReader,
    ) -> (FrameWord, WalkState) {
        let (frame, sp, was_interrupted) = (self.frame(rule), self.sp, self.is_interrupted());
        let status = self.step(arch, rule, target);
        if rule.is_guess() && status == WalkState::WALKING {
            return (frame.guessed(self.sp.wrapping_sub(sp), was_interrupted), status);
        }
        (frame, status)
    }

    /// Reads the slots that have been put off, for a walk that goes on without them.
    #[inline(always)]
    pub fn settle(&mut self, target: &mut impl ThreadReader) {
        self.fp = self.fp.get(target).map_or(Saved::UNKNOWN, Saved::value);
        self.bx = self.bx.get(target).map_or(Saved::UNKNOWN, Saved::value);
    }

    /// Moves to the caller, or says why the walk ends here.
    #[inline(always)]
    pub fn step(
        &mut self,
        arch: &Arch,
        rule: &PackedRule,
        target: &mut impl ThreadReader,
    ) -> WalkState {
        let outcome = match rule.cfa.kind() {
            action::CFA_REGISTER if rule.bx.kind() == place::CALLBACK => {
                self.step_out_of_callback(arch, rule, target)
            }
            action::CFA_LOADED
                if rule.bx.kind() == place::CALL_INTO_C && self.goroutine_pc != 0 =>
            {
                self.return_to_goroutine(arch, target)
            }
            action::AFTER_CLONE if self.is_new_thread(arch, target) => return WalkState::COMPLETE,
            action::CFA_REGISTER
            | action::CFA_LOADED
            | action::CFA_INDEXED
            | action::AFTER_CLONE => self.step_by_rule(arch, rule, target),
            action::FRAME_POINTER => self.step_by_frame_pointer(arch, rule, target),
            action::SIGNAL => self.step_over_signal(arch, target),
            action::ROOT => return WalkState::COMPLETE,
            _ => return WalkState(rule.cfa_offset as u8),
        };
        match outcome {
            Ok(()) => WalkState::WALKING,
            Err(stop) => WalkState::stopped(stop),
        }
    }

    #[inline(always)]
    fn is_new_thread(&self, arch: &Arch, target: &mut impl ThreadReader) -> bool {
        matches!(self.register(arch, RESULT_REGISTER).get_from(target), Ok(0))
    }

    #[inline(always)]
    fn step_by_rule(
        &mut self,
        arch: &Arch,
        rule: &PackedRule,
        target: &mut impl ThreadReader,
    ) -> Result<(), Stop> {
        let cfa = self.cfa(arch, rule, target)?;
        let return_address = if rule.ra.kind() == place::AT_CFA {
            target.read_ahead(offset(cfa, rule.ra_offset)).ok_or(Stop::StackUnreadable)?
        } else {
            self.locate(arch, rule.ra, rule.ra_offset, cfa, target).get(target)?
        };
        // The rules speak of this frame's registers, so FP is found before any of them changes.
        if rule.fp.kind() == place::AT_CFA {
            self.fp = Saved::slot(offset(cfa, rule.fp_offset));
        } else if rule.fp.kind() != place::UNCHANGED {
            self.fp = self.locate(arch, rule.fp, rule.fp_offset, cfa, target);
        }
        if arch.bx.is_some() {
            if rule.bx.kind() == place::AT_CFA {
                self.bx = Saved::slot(offset(cfa, rule.bx_offset.into()));
            } else if rule.bx.kind() != place::UNCHANGED {
                self.bx = Saved::UNKNOWN;
            }
        }
        // The byte before a return address is looked up, and that must be in the interrupted instruction.
        let skipped = u64::from(rule.bx.kind() == place::INJECTED);
        self.return_to(arch, return_address.wrapping_add(skipped), cfa, target)
    }

    #[inline(always)]
    fn cfa(
        &self,
        arch: &Arch,
        rule: &PackedRule,
        target: &mut impl ThreadReader,
    ) -> Result<u64, Stop> {
        let cfa = if rule.cfa == Form::new(action::CFA_REGISTER, arch.sp) {
            if arch.machine == Machine::Aarch64 && self.sp_is_inexact != 0 {
                // FP points at this frame's record, and the rule says where in the frame that is.
                let has_record = rule.fp.kind() == place::AT_CFA
                    && rule.ra.kind() == place::AT_CFA
                    && rule.ra_offset == rule.fp_offset.wrapping_add(8);
                if !has_record {
                    return Err(Stop::UnknownRegister);
                }
                offset(self.fp.get(target)?, rule.fp_offset.wrapping_neg())
            } else {
                offset(self.sp, rule.cfa_offset)
            }
        } else {
            let register = self.register(arch, rule.cfa.register()).get_from(target)?;
            let base = match rule.cfa.kind() {
                action::CFA_INDEXED => self.sp.wrapping_add(register.wrapping_mul(8)),
                _ => register,
            };
            let address = offset(base, rule.cfa_offset);
            let mut load = |address| target.read(address).ok_or(Stop::StackUnreadable);
            let cfa = match rule.cfa.kind() {
                action::CFA_REGISTER | action::AFTER_CLONE => address,
                _ => {
                    let mut loaded = load(address)?;
                    if rule.bx.kind() == place::SECOND_LOAD {
                        loaded = load(offset(loaded, rule.bx_offset.into()))?;
                    }
                    offset(loaded, rule.cfa_addend.into())
                }
            };
            // Such a frame may lead to another stack, at any address. It only has to move.
            if cfa != self.sp {
                return Ok(cfa);
            }
            cfa
        };
        // An interrupted function may have no frame yet. And on arm64 one that takes no room can keep
        // its return address in its caller's frame, as V8's stub for calls of C does.
        let borrows_room = arch.machine == Machine::Aarch64
            && rule.ra.kind() == place::AT_CFA
            && rule.ra_offset >= 0;
        if cfa > self.sp || (cfa == self.sp && (self.is_interrupted() || borrows_room)) {
            Ok(cfa)
        } else {
            Err(Stop::BadStackPointer)
        }
    }

    #[inline(always)]
    fn locate(
        &self,
        arch: &Arch,
        form: Form,
        by: i32,
        cfa: u64,
        target: &mut impl ThreadReader,
    ) -> Saved {
        match form.kind() {
            place::CFA => Saved::value(offset(cfa, by)),
            kind @ (place::AT_REGISTER | place::REGISTER) => {
                match self.register(arch, form.register()).get_from(target) {
                    Ok(base) if kind == place::REGISTER => Saved::value(offset(base, by)),
                    Ok(base) => Saved::slot(offset(base, by)),
                    Err(_) => Saved::UNKNOWN,
                }
            }
            _ => Saved::UNKNOWN,
        }
    }

    #[inline(always)]
    fn register(&self, arch: &Arch, register: Register) -> Held {
        Held::Saved(if register == arch.fp {
            self.fp
        } else if register == arch.sp && self.sp_is_inexact == 0 {
            Saved::value(self.sp)
        } else if Some(register) == arch.bx {
            self.bx
        } else if self.context == LOST || register >= arch.general_registers {
            Saved::UNKNOWN
        } else if self.context == AT_ENTRY {
            return Held::AtEntry(arch.entry.word_of(register));
        } else {
            Saved::slot(self.context.wrapping_add(arch.signal.word_of(register) * 8))
        })
    }

    #[inline(always)]
    fn step_by_frame_pointer(
        &mut self,
        arch: &Arch,
        rule: &PackedRule,
        target: &mut impl ThreadReader,
    ) -> Result<(), Stop> {
        let code =
            if self.is_interrupted() && rule.is_guess() { target.read(self.pc) } else { None };
        let record = match code.map_or(FrameState::Linked, |code| arch.frame_state(code)) {
            FrameState::Linked => self.fp.get(target).map_err(|_| Stop::BadFramePointer)?,
            FrameState::Pushed => self.sp,
            FrameState::Absent => {
                let (held, pushed) = match arch.machine {
                    Machine::X86_64 => (Held::Saved(Saved::slot(self.sp)), 8),
                    Machine::Aarch64 => (self.register(arch, arch.ra), 0),
                };
                let return_address = held.get_from(target)?;
                return self.return_to(arch, return_address, self.sp.wrapping_add(pushed), target);
            }
        };
        if !record.is_multiple_of(8) || record.wrapping_sub(self.sp) > MAX_FRAME_POINTER_FRAME {
            return Err(Stop::BadFramePointer);
        }
        let return_address =
            target.read_ahead(record.wrapping_add(8)).ok_or(Stop::BadFramePointer)?;
        self.fp = Saved::slot(record);
        self.bx = Saved::UNKNOWN;
        self.return_to(arch, return_address, record.wrapping_add(16), target)?;
        // On arm64 the record can lie anywhere in its frame.
        self.sp_is_inexact = (arch.machine == Machine::Aarch64) as u64;
        Ok(())
    }

    /// The frame is laid out alike on both stacks. SP is in either, and FP in the thread's own.
    #[inline(always)]
    fn step_out_of_callback(
        &mut self,
        arch: &Arch,
        rule: &PackedRule,
        target: &mut impl ThreadReader,
    ) -> Result<(), Stop> {
        let record = self.fp.get(target)?;
        let ra_slot = record.wrapping_add(8);
        let cfa = offset(ra_slot, rule.ra_offset.wrapping_neg());
        let at_sp = offset(self.sp, rule.cfa_offset);
        if at_sp != cfa {
            let slot = offset(at_sp, rule.ra_offset);
            self.goroutine_pc = target.read(slot).ok_or(Stop::StackUnreadable)?;
            self.goroutine_sp = at_sp;
        }
        let return_address = target.read(ra_slot).ok_or(Stop::StackUnreadable)?;
        self.fp = Saved::slot(record);
        self.bx = Saved::UNKNOWN;
        self.return_to(arch, return_address, cfa, target)
    }

    /// The goroutine's descriptor no longer has this place: the callback has run on since.
    #[inline(always)]
    fn return_to_goroutine(&mut self, arch: &Arch, target: &impl ThreadReader) -> Result<(), Stop> {
        self.fp = Saved::value(self.goroutine_sp);
        self.bx = Saved::UNKNOWN;
        let return_address = core::mem::take(&mut self.goroutine_pc);
        self.return_to(arch, return_address, self.sp, target)
    }

    #[inline(always)]
    fn step_over_signal(
        &mut self,
        arch: &Arch,
        target: &mut impl ThreadReader,
    ) -> Result<(), Stop> {
        if self.sp_is_inexact != 0 {
            return Err(Stop::UnknownRegister);
        }
        let frame = self.sp;
        let slot = |word: u64| Saved::slot(frame.wrapping_add(word * 8));
        let pc = slot(arch.signal.word_of_pc()).get(target)?;
        self.sp = slot(arch.signal.word_of(arch.sp)).get(target)?;
        self.pc = pc;
        self.fp = slot(arch.signal.word_of(arch.fp));
        if let Some(bx) = arch.bx {
            self.bx = slot(arch.signal.word_of(bx));
        }
        self.context = frame;
        FrameWord::check(pc)
    }

    #[inline(always)]
    fn return_to(
        &mut self,
        arch: &Arch,
        address: u64,
        sp: u64,
        target: &impl ThreadReader,
    ) -> Result<(), Stop> {
        self.pc = address;
        self.sp = sp;
        self.context = LOST;
        if arch.machine == Machine::Aarch64 {
            // Stripping an unsigned address changes nothing, so no rule has to ask for it.
            self.pc &= !target.signature_mask();
            self.sp_is_inexact = 0;
        }
        FrameWord::check(self.pc)
    }
}

/// Where a register of the current frame can be had.
enum Held {
    Saved(Saved),
    AtEntry(u64),
}

impl Held {
    #[inline(always)]
    fn get_from(self, target: &mut impl ThreadReader) -> Result<u64, Stop> {
        match self {
            Self::Saved(saved) => saved.get(target),
            Self::AtEntry(word) => Ok(target.entry_word(word)),
        }
    }
}
