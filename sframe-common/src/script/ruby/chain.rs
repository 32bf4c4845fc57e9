//! Finds the context of a thread's fiber, and reads its stack of control frames.
//!
//! A thread-local variable points at the context, which is known by its first three words.

use bytemuck::{Pod, Zeroable};

use super::{
    layout::Layout,
    objects::{self, BODY_CODE, C_METHOD},
};
use crate::{
    arch::{HOST, Machine},
    opaque,
    script::{
        entry::Entry,
        memory::{Block, Memory, Span, Window},
        reading::{Memo, Outcome, Reading, Subject},
        thread_locals::Search,
    },
    stop::{Stop, WalkState},
};

mod phase {
    pub const START: u64 = 0;
    pub const VARIABLE: u64 = 1;
    pub const FRAME: u64 = 2;
    pub const SCOPE: u64 = 3;
    pub const FUNCTION: u64 = 4;
}

/// A frame's flags, which are the last word of its scope.
mod flag {
    pub const KIND: u64 = 0x7fff_0001;
    pub const TOP: u64 = 0x4444_0001;
    pub const C_METHOD: u64 = 0x5555_0001;
    pub const RESCUE: u64 = 0x7888_0001;
    pub const DUMMY: u64 = 0x7999_0001;
    pub const OUTERMOST_SCOPE: u64 = 0x2;
    /// The interpreter returns to C when this frame ends.
    pub const ENDS_RUN: u64 = 0x20;
    pub const NO_BYTECODE: u64 = 0x80;
}

/// The types of the VM's own objects.
mod internal {
    pub const TYPE: u64 = 0xf01f;
    pub const SPECIAL_VARIABLES: u64 = 0x201a;
    pub const METHOD: u64 = 0x601a;
    pub const FUNCTION: u64 = 0x701a;
}

const DEFINITION_NAME: u64 = 32;
/// Above this, a symbol's id has 4 bits of its kind under its number.
const LAST_OPERATOR: u64 = 255;
const MAX_STACK_WORDS: u64 = 1 << 28;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Cursor {
    phase: u64,
    variables: Search,
    /// Values fill the stack from its start, and frames from its end.
    stack_start: u64,
    stack_end: u64,
    next_frame: u64,
    /// The frames that are in the spare words.
    fetched_start: u64,
    fetched_end: u64,
    /// Of the frame at hand.
    pc: u64,
    function: u64,
    flags: u64,
    /// The next that may tell its method.
    scope: u64,
    /// The class of the last frame.
    owner: u64,
    /// Not 0 if an anchor comes before the next frame.
    has_ended_run: u64,
    unused: [u64; 9],
}

struct Reader<'a, M> {
    layout: &'a Layout,
    cursor: &'a mut Cursor,
    blocks: &'a mut [Block; 2],
    window: &'a mut Window,
    memo: &'a mut Memo,
    memory: &'a mut M,
}

#[inline(always)]
pub fn step(reading: &mut Reading, memory: &mut impl Memory) -> Outcome {
    let Reading { subject, hint, cursor, blocks, window, spare, memo, .. } = reading;
    let (layout, cursor) = (Layout::of(&subject.description), bytemuck::must_cast_mut(cursor));
    let mut reader = Reader { layout, cursor, blocks, window, memo, memory };
    let outcome = match reader.cursor.phase {
        phase::FRAME => reader.frame(spare),
        phase::FUNCTION => reader.function(),
        phase::SCOPE => reader.scope(),
        phase::VARIABLE => Ok(reader.variable(subject, hint)),
        phase::START => Ok(reader.start(subject.thread_pointer, *hint)),
        _ => Err(Stop::BadScriptFrame),
    };
    match outcome {
        Ok(outcome) => outcome,
        Err(stop) => Outcome::End(WalkState::stopped(stop)),
    }
}

#[inline(always)]
pub fn span(
    reading: &mut Reading,
    memory: &mut impl Memory,
    identity: u64,
    index: u64,
) -> Option<Span> {
    let Reading { subject, cursor, blocks: [block, _], wanted, .. } = reading;
    let (layout, cursor): (_, &Cursor) =
        (Layout::of(&subject.description), bytemuck::must_cast_ref(cursor));
    if index == 0 {
        objects::want_first(layout, identity, cursor.owner, wanted);
    }
    let object = wanted.take(index, memory, block)?;
    objects::want_more(layout, identity, &object, block, wanted);
    Some(object.span())
}

/// Whether the first YJIT has just moved the context's pointer to a new frame, which still holds an
/// old one.
#[inline(never)]
fn is_filling_frame(pc: u64, code: &mut Block, memory: &mut impl Memory) -> bool {
    const FILLING_BYTES: u64 = 64;
    // sub $64, %r13; mov %r13, 16(%r12), which takes one byte more
    const OF_RUBY: u64 = u64::from_be_bytes(*b"\x49\x83\xed\x40\x4d\x89\x6c\x24");
    // subq $64, 16(%r12)
    const OF_C: u64 = u64::from_be_bytes(*b"\0\0\x49\x83\x6c\x24\x10\x40");
    if HOST.machine != Machine::X86_64
        || !memory.load(pc.wrapping_sub(FILLING_BYTES), FILLING_BYTES, code)
    {
        return false;
    }
    let mut last = 0;
    for byte in &bytemuck::bytes_of(code)[..FILLING_BYTES as usize] {
        last = opaque(last << 8 | u64::from(*byte));
        if last == OF_RUBY || last << 16 == OF_C << 16 {
            return true;
        }
    }
    false
}

impl<M: Memory> Reader<'_, M> {
    #[inline(always)]
    fn load(&mut self, address: u64, bytes: u64) -> Result<&Block, Stop> {
        let is_read = self.memory.load(address, bytes, &mut self.blocks[0]);
        if is_read { Ok(&self.blocks[0]) } else { Err(Stop::ScriptUnreadable) }
    }

    #[inline(always)]
    fn go(&mut self, phase: u64) -> Outcome {
        self.cursor.phase = phase;
        Outcome::Nothing
    }

    #[inline(always)]
    fn start(&mut self, thread_pointer: u64, hint: u64) -> Outcome {
        let (locals, [_, block]) = (&self.layout.thread_locals, &mut *self.blocks);
        self.cursor.variables.start(locals, [thread_pointer, hint], block, self.memory);
        self.go(phase::VARIABLE)
    }

    #[inline(always)]
    fn variable(&mut self, subject: &Subject, hint: &mut u64) -> Outcome {
        let Some(context) = self.cursor.variables.next(&mut self.blocks[1], self.memory) else {
            *hint = 0;
            // The thread may be one that runs no Ruby.
            return match self.cursor.variables.hint {
                0 => Outcome::End(WalkState::COMPLETE),
                _ => self.go(phase::START),
            };
        };
        let frame_bytes = u64::from(self.layout.frame_bytes);
        if context <= u16::MAX.into() {
            return Outcome::Nothing;
        }
        let Ok(fields) = self.load(context, 24) else { return Outcome::Nothing };
        let (start, words, frame) = (fields.word(0), fields.word(8), fields.word(16));
        let end = start.wrapping_add(words.wrapping_mul(8));
        if words > MAX_STACK_WORDS
            || !(start..end).contains(&frame)
            || (end - frame).checked_rem(frame_bytes) != Some(0)
        {
            return Outcome::Nothing;
        }
        *hint = self.cursor.variables.hint_for_last(subject.thread_pointer);
        let cursor = &mut *self.cursor;
        (cursor.stack_start, cursor.stack_end, cursor.next_frame) = (start, end, frame);
        (cursor.fetched_end, cursor.flags, cursor.owner, cursor.has_ended_run) = (0, 0, 0, 0);
        if self.layout.publishes_early != 0
            && is_filling_frame(subject.pc(), &mut self.blocks[1], self.memory)
        {
            cursor.next_frame += frame_bytes;
        }
        self.go(phase::FRAME)
    }

    #[inline(always)]
    fn frame(&mut self, fetched: &mut [u64; 128]) -> Result<Outcome, Stop> {
        let (layout, cursor) = (self.layout, &mut *self.cursor);
        if core::mem::take(&mut cursor.has_ended_run) != 0 {
            return Ok(Outcome::Found(Entry::anchor(0)));
        }
        let frame = cursor.next_frame;
        if frame >= cursor.stack_end {
            return Ok(Outcome::End(WalkState::COMPLETE));
        }
        cursor.next_frame += u64::from(layout.frame_bytes);
        if cursor.next_frame > cursor.fetched_end {
            let bytes = (cursor.stack_end - frame).min(size_of_val(fetched) as u64);
            if !self.memory.copy(frame, bytes, fetched) {
                return Err(Stop::ScriptUnreadable);
            }
            (cursor.fetched_start, cursor.fetched_end) = (frame, frame + bytes);
        }
        let first = frame.wrapping_sub(cursor.fetched_start) / 8;
        let field = |index: u64| fetched[opaque(first + index) as usize % fetched.len()];
        (cursor.pc, cursor.function, cursor.scope) = (field(0), field(2), field(4));

        // The scope of a closure has moved to the heap, where it lies alone.
        let is_on_stack = (cursor.stack_start..cursor.stack_end).contains(&cursor.scope);
        let near = if is_on_stack { cursor.scope } else { 0 };
        if !self.window.open(self.memory, cursor.scope.wrapping_sub(16), 24, near) {
            return Err(Stop::ScriptUnreadable);
        }
        let flags = self.window.word(16);
        let callee_kind = core::mem::replace(&mut cursor.flags, flags) & flag::KIND;
        match flags & flag::KIND {
            _ if flags & 1 == 0 => return Err(Stop::BadScriptFrame),
            flag::C_METHOD => return self.method(),
            flag::DUMMY => return Ok(Outcome::Nothing),
            flag::TOP if cursor.pc == 0 => return Ok(Outcome::Nothing),
            _ if flags & flag::NO_BYTECODE != 0 => return Ok(Outcome::Nothing),
            _ => cursor.has_ended_run = flags & flag::ENDS_RUN,
        }
        match layout.class_name {
            0 => Ok(self.go(phase::FUNCTION)),
            // In these versions a handler stands for the function that it is in.
            _ if callee_kind == flag::RESCUE => Ok(Outcome::Nothing),
            _ => Ok(self.go(phase::SCOPE)),
        }
    }

    /// A method in C is known by its name.
    #[inline(always)]
    fn method(&mut self) -> Result<Outcome, Stop> {
        let method = self.window.word(0);
        let [owner, name] = match self.memo.get(method) {
            Some(facts) if facts[1] != 0 => facts,
            _ => {
                let fields = self.load(method, 40)?;
                if fields.word(0) & internal::TYPE != internal::METHOD {
                    return Err(Stop::BadScriptFrame);
                }
                let (definition, owner) = (fields.word(16), fields.word(32));
                let name = definition.wrapping_add(DEFINITION_NAME);
                let facts = [owner, self.blocks[1].word_or_0(self.memory, name)];
                self.memo.put(method, facts);
                facts
            }
        };
        self.cursor.function = C_METHOD | if name > LAST_OPERATOR { name >> 4 } else { name };
        Ok(self.owned_by(if self.layout.class_name == 0 { 0 } else { owner }))
    }

    /// Looks for the frame's method in one scope. A block has that of the scope around it.
    #[inline(always)]
    fn scope(&mut self) -> Result<Outcome, Stop> {
        if !self.window.open(self.memory, self.cursor.scope.wrapping_sub(16), 24, 0) {
            return Err(Stop::ScriptUnreadable);
        }
        let (holder, flags) = (self.window.word(0), self.window.word(16));
        self.cursor.scope = self.window.word(8) & !3;
        let owner = match self.memo.get(holder) {
            _ if holder == 0 => 0,
            Some([owner, _]) => owner,
            None => {
                let fields = self.load(holder, 40)?;
                let (kind, inner) = (fields.word(0) & internal::TYPE, fields.word(8));
                if kind == internal::SPECIAL_VARIABLES && inner != 0 {
                    self.load(inner, 40)?;
                }
                let is_method = self.blocks[0].word(0) & internal::TYPE == internal::METHOD;
                let owner = if is_method { self.blocks[0].word(32) } else { 0 };
                self.memo.put(holder, [owner, 0]);
                owner
            }
        };
        let is_last = owner != 0 || flags & flag::OUTERMOST_SCOPE != 0;
        Ok(if is_last { self.owned_by(owner) } else { Outcome::Nothing })
    }

    #[inline(always)]
    fn owned_by(&mut self, owner: u64) -> Outcome {
        self.cursor.phase = phase::FUNCTION;
        let is_same = core::mem::replace(&mut self.cursor.owner, owner) == owner;
        if is_same { Outcome::Nothing } else { Outcome::Found(Entry::owner(owner)) }
    }

    #[inline(always)]
    fn function(&mut self) -> Result<Outcome, Stop> {
        let (function, owner) = (self.cursor.function, self.cursor.owner);
        self.cursor.phase = phase::FRAME;
        if self.cursor.flags & flag::NO_BYTECODE != 0 {
            return Ok(Outcome::Found(Entry::frame(function, objects::owned_guard(0, owner), 0)));
        }
        let [body, numbers] = match self.memo.get(function) {
            Some(facts) => facts,
            None => self.learn(function)?,
        };
        let position = (self.cursor.pc as u32).wrapping_sub((numbers >> 32) as u32) / 8;
        let guard = objects::owned_guard(numbers as u32, owner);
        Ok(Outcome::Found(Entry::frame(body, guard, position as i32)))
    }

    /// A function's body, and its guard below the low half of its code's address.
    #[inline(always)]
    fn learn(&mut self, function: u64) -> Result<[u64; 2], Stop> {
        let (layout, fields) = (self.layout, self.load(function, 24)?);
        if fields.word(0) & internal::TYPE != internal::FUNCTION {
            return Err(Stop::BadScriptFrame);
        }
        let body = fields.word(16);
        self.load(body, layout.body_bytes())?;
        let guard = objects::guard(layout, self.blocks, self.memo, self.memory);
        let guard = guard.ok_or(Stop::ScriptUnreadable)?;
        let facts = [body, self.blocks[0].word(BODY_CODE) << 32 | u64::from(guard)];
        self.memo.put(function, facts);
        Ok(facts)
    }
}
