//! A [`Rule`] in the 20 bytes that maps and caches hold.

use bytemuck::{Pod, Zeroable};

use crate::{
    mappings::FRAME_POINTER_TABLE,
    rule::{Action, Cfa, Place, Register, Rule, Source, Step},
    stop::Stop,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct PackedRule {
    /// An [`action`] and the CFA's register.
    pub cfa: Form,
    /// A [`place`] and its register.
    pub ra: Form,
    /// A [`place`] and its register.
    pub fp: Form,
    /// rbx's [`place`], and the [`Source`] where a register would be.
    pub bx: Form,
    /// For [`action::STOP`], the reason's code.
    pub cfa_offset: i32,
    pub ra_offset: i32,
    pub fp_offset: i32,
    pub bx_offset: i16,
    pub cfa_addend: i16,
}

/// A 3-bit kind under a 5-bit register number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Form(u8);

impl Form {
    #[inline(always)]
    pub const fn new(kind: u8, register: Register) -> Self {
        Self(kind | register << 3)
    }

    #[inline(always)]
    pub const fn is(self, other: Self) -> bool {
        self.0 == other.0
    }

    #[inline(always)]
    pub const fn kind(self) -> u8 {
        self.0 & 7
    }

    #[inline(always)]
    pub const fn register(self) -> Register {
        self.0 >> 3
    }
}

/// A root needs no register, so the field tells this one from the others.
pub const PLANTED_ROOT: Form = Form::new(action::ROOT, 1);

/// The kinds of [`PackedRule::cfa`].
pub mod action {
    pub const STOP: u8 = 0;
    pub const CFA_REGISTER: u8 = 1;
    pub const CFA_LOADED: u8 = 2;
    pub const CFA_INDEXED: u8 = 3;
    pub const ROOT: u8 = 4;
    pub const SIGNAL: u8 = 5;
    pub const FRAME_POINTER: u8 = 6;
    /// Like [`CFA_REGISTER`], but a root in the new thread.
    pub const AFTER_CLONE: u8 = 7;
}

/// The kinds of the other forms, after [`Place`].
pub mod place {
    pub const UNCHANGED: u8 = 0;
    pub const UNKNOWN: u8 = 1;
    pub const AT_CFA: u8 = 2;
    pub const CFA: u8 = 3;
    pub const AT_REGISTER: u8 = 4;
    pub const REGISTER: u8 = 5;
    /// For rbx, marks a CFA that takes two loads. Its offset is then the second one's.
    pub const SECOND_LOAD: u8 = CFA;
    /// Go keeps nothing in rbx, so its place marks the actions that only Go has.
    pub const INJECTED: u8 = AT_REGISTER;
    pub const CALLBACK: u8 = 6;
    pub const CALL_INTO_C: u8 = 7;
}

const REGISTERS: Register = 32;

impl PackedRule {
    pub const WORDS: usize = size_of::<Self>() / 4;

    /// The one rule of a mapping that has no real [`table`](crate::mappings::Mapping::table).
    #[inline(always)]
    pub const fn throughout(table: u32) -> Self {
        match table {
            FRAME_POINTER_TABLE => Self::bare(action::FRAME_POINTER, Source::FramePointer),
            stop => Self::stop(stop as u8),
        }
    }

    #[inline(always)]
    const fn bare(action: u8, source: Source) -> Self {
        Self {
            cfa: Form(action),
            ra: Form(0),
            fp: Form(0),
            bx: Form::new(0, source as u8),
            cfa_offset: 0,
            ra_offset: 0,
            fp_offset: 0,
            bx_offset: 0,
            cfa_addend: 0,
        }
    }

    #[inline(always)]
    pub const fn stop(reason_code: u8) -> Self {
        Self { cfa_offset: reason_code as i32, ..Self::bare(action::STOP, Source::None) }
    }

    #[inline(always)]
    pub const fn source_code(&self) -> u8 {
        self.bx.register()
    }

    /// Whether it is a step by FP through code that may not have linked its frame.
    #[inline(always)]
    pub const fn is_guess(&self) -> bool {
        self.cfa.kind() == action::FRAME_POINTER && self.source_code() != Source::Runtime as u8
    }

    /// What does not fit becomes unknown, or a stop where the walk depends on it.
    #[inline]
    pub fn pack(rule: Rule) -> Self {
        let stop =
            |reason| Self { cfa_offset: reason as i32, ..Self::bare(action::STOP, rule.source) };
        let marked = |step, mark| match Self::pack_step(step, rule.source) {
            Some(packed) => Self { bx: Form::new(mark, rule.source as u8), ..packed },
            None => stop(Stop::UnsupportedRule),
        };
        match rule.action {
            Action::Callback(step) => marked(step, place::CALLBACK),
            Action::CallIntoC(step) => marked(step, place::CALL_INTO_C),
            Action::Injected(step) => marked(step, place::INJECTED),
            Action::Step(step) => {
                Self::pack_step(step, rule.source).unwrap_or(stop(Stop::UnsupportedRule))
            }
            Action::AfterClone(step) => match (step.cfa, Self::pack_step(step, rule.source)) {
                (Cfa::Register(register, _), Some(packed)) => {
                    Self { cfa: Form::new(action::AFTER_CLONE, register), ..packed }
                }
                _ => stop(Stop::UnsupportedRule),
            },
            Action::Root => Self::bare(action::ROOT, rule.source),
            Action::PlantedRoot => Self::bare(PLANTED_ROOT.0, rule.source),
            Action::Signal => Self::bare(action::SIGNAL, rule.source),
            Action::FramePointer => Self::bare(action::FRAME_POINTER, rule.source),
            Action::Stop(reason) => stop(reason),
        }
    }

    #[inline]
    fn pack_step(step: Step, source: Source) -> Option<Self> {
        let (kind, register, cfa_offset, cfa_addend) = match step.cfa {
            Cfa::Register(register, offset) => (action::CFA_REGISTER, register, offset, 0),
            Cfa::Loaded { register, offset, addend }
            | Cfa::LoadedTwice { register, offset, addend, .. } => {
                (action::CFA_LOADED, register, offset, addend)
            }
            Cfa::Indexed { index, offset, addend } => (action::CFA_INDEXED, index, offset, addend),
        };
        let (ra, ra_offset) = pack_place(step.ra);
        let (fp, fp_offset) = pack_place(step.fp);
        let (bx, bx_offset) = match (step.cfa, step.bx) {
            (Cfa::LoadedTwice { second, .. }, _) => (place::SECOND_LOAD, second),
            (_, Place::Unchanged) => (place::UNCHANGED, 0),
            (_, Place::AtCfa(offset)) => {
                i16::try_from(offset).map_or((place::UNKNOWN, 0), |offset| (place::AT_CFA, offset))
            }
            _ => (place::UNKNOWN, 0),
        };
        (register < REGISTERS && ra.kind() >= place::AT_CFA).then(|| Self {
            cfa: Form::new(kind, register),
            ra,
            fp,
            bx: Form::new(bx, source as u8),
            cfa_offset,
            ra_offset,
            fp_offset,
            bx_offset,
            cfa_addend,
        })
    }

    pub fn unpack(&self) -> Rule {
        let (register, offset, addend) = (self.cfa.register(), self.cfa_offset, self.cfa_addend);
        let step = |cfa| Step {
            cfa,
            ra: unpack_place(self.ra, self.ra_offset),
            fp: unpack_place(self.fp, self.fp_offset),
            bx: unpack_place(self.bx, self.bx_offset.into()),
        };
        let kind_of_step = match self.bx.kind() {
            place::CALLBACK => Action::Callback,
            place::CALL_INTO_C => Action::CallIntoC,
            place::INJECTED => Action::Injected,
            _ => Action::Step,
        };
        let action = match self.cfa.kind() {
            action::CFA_REGISTER => kind_of_step(step(Cfa::Register(register, offset))),
            action::CFA_LOADED if self.bx.kind() == place::SECOND_LOAD => {
                let cfa = Cfa::LoadedTwice { register, offset, second: self.bx_offset, addend };
                Action::Step(Step { bx: Place::Unknown, ..step(cfa) })
            }
            action::CFA_LOADED => kind_of_step(step(Cfa::Loaded { register, offset, addend })),
            action::CFA_INDEXED => {
                kind_of_step(step(Cfa::Indexed { index: register, offset, addend }))
            }
            action::AFTER_CLONE => Action::AfterClone(step(Cfa::Register(register, offset))),
            action::ROOT if self.cfa == PLANTED_ROOT => Action::PlantedRoot,
            action::ROOT => Action::Root,
            action::SIGNAL => Action::Signal,
            action::FRAME_POINTER => Action::FramePointer,
            _ => Action::Stop(Stop::from_code(offset as u8).unwrap_or(Stop::UnsupportedRule)),
        };
        Rule { action, source: Source::from_code(self.source_code()) }
    }
}

#[inline]
fn pack_place(place: Place) -> (Form, i32) {
    let (kind, register, offset) = match place {
        Place::Unchanged => (place::UNCHANGED, 0, 0),
        Place::AtCfa(offset) => (place::AT_CFA, 0, offset),
        Place::Cfa(offset) => (place::CFA, 0, offset),
        Place::AtRegister(register @ ..REGISTERS, offset) => (place::AT_REGISTER, register, offset),
        Place::Register(register @ ..REGISTERS, offset) => (place::REGISTER, register, offset),
        Place::Unknown | Place::AtRegister(..) | Place::Register(..) => (place::UNKNOWN, 0, 0),
    };
    (Form::new(kind, register), offset)
}

fn unpack_place(form: Form, offset: i32) -> Place {
    match form.kind() {
        place::UNCHANGED => Place::Unchanged,
        place::AT_CFA => Place::AtCfa(offset),
        place::CFA => Place::Cfa(offset),
        place::AT_REGISTER => Place::AtRegister(form.register(), offset),
        place::REGISTER => Place::Register(form.register(), offset),
        _ => Place::Unknown,
    }
}
