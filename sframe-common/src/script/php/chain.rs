//! Follows the chain of a thread's frames.

use bytemuck::{Pod, Zeroable};

use super::objects::{self, Layout, Part};
use crate::{
    arch::{HOST, Machine, Registers},
    opaque,
    rule::Register,
    script::{
        entry::Entry,
        memory::{Block, Memory, Window},
        reading::{Memo, Outcome, Reading, Subject},
        thread_locals::Search,
    },
    stop::{Stop, WalkState},
};

/// Where the interpreter has its frame and its instruction. It saves the latter only before calls.
const REGISTERS: [Register; 2] = match HOST.machine {
    Machine::X86_64 => [14, 15],
    Machine::Aarch64 => [27, 28],
};

mod phase {
    pub const START: u64 = 0;
    pub const FRAME: u64 = 1;
    pub const GENERATOR: u64 = 2;
    pub const VARIABLE: u64 = 3;
}

mod frame {
    pub const INSTRUCTION: u8 = 0;
    pub const FUNCTION: u8 = 24;
    pub const THIS: u8 = 32;
    /// Its flags, under the number of its arguments.
    pub const CALL: u8 = 40;
    pub const CALLER: u8 = 48;
    pub const BYTES: u8 = 56;
    /// The interpreter returns to C when this frame ends.
    pub const ENDS_RUN: u64 = 1 << 17;
    pub const OF_GENERATOR: u64 = 1 << 24;
}

/// In the record that begins a thread's globals: its `pthread_t`, which lies by its thread pointer.
const GLOBALS_THREAD: u64 = 16;
const MAX_THREAD_DISTANCE: u64 = 4096;

const GENERATOR_FRAME: u8 = 56;
const GENERATOR_DELEGATE: u8 = 152;
const INSTRUCTION_BYTES: u64 = 32;
const INSTRUCTION_LINE: u64 = 24;
/// Among a function's flags. Such a one only turns a call into that of `__call`.
const TRAMPOLINE: u32 = 1 << 18;

// What a function has in the place of its code's address.
const IN_C: u64 = 0;
const NAMELESS_IN_C: u64 = 1;
const HIDDEN: u64 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Cursor {
    phase: u64,
    next_frame: u64,
    callee: u64,
    /// The next on the way from the one that was resumed to the one that runs.
    generator: u64,
    /// How many frames of that way are in the spare words.
    delegating: u64,
    /// The last frame's flags, if an anchor may come before the next.
    last_call: u64,
    /// [`frame::ENDS_RUN`], or 0 beyond a fiber's frames: those of its resumer run on another stack.
    ends_run: u64,
    /// Not 0 while a generator's frame has been read, and may still point at an old caller.
    may_be_unlinked: u64,
    variables: Search,
    unused: [u64; 13],
}

struct Reader<'a, M> {
    subject: &'a Subject,
    layout: &'a Layout,
    cursor: &'a mut Cursor,
    blocks: &'a mut [Block; 2],
    window: &'a mut Window,
    delegating: &'a mut [u64; 128],
    memo: &'a mut Memo,
    count: &'a mut u64,
    memory: &'a mut M,
}

#[inline(always)]
pub fn step(reading: &mut Reading, memory: &mut impl Memory) -> Outcome {
    let Reading { subject, hint, count, cursor, blocks, window, spare: delegating, memo, .. } =
        reading;
    let (layout, cursor) = (Layout::of(&subject.description), bytemuck::must_cast_mut(cursor));
    let mut reader =
        Reader { subject, layout, cursor, blocks, window, delegating, memo, count, memory };
    let outcome = match reader.cursor.phase {
        phase::FRAME => reader.frame(),
        phase::START => Ok(reader.start(*hint)),
        phase::VARIABLE => Ok(reader.variable(hint)),
        _ => reader.generator(),
    };
    match outcome {
        Ok(outcome) => outcome,
        Err(stop) => {
            if reader.cursor.may_be_unlinked != 0 {
                *reader.count = 0;
            }
            Outcome::End(WalkState::stopped(stop))
        }
    }
}

#[inline(never)]
fn holds(registers: &Registers, value: u64) -> bool {
    registers[..HOST.entry_bytes() / 8].iter().any(|it| opaque(*it) == value)
}

impl<M: Memory> Reader<'_, M> {
    #[inline(always)]
    fn start(&mut self, hint: u64) -> Outcome {
        let locals = &self.layout.thread_locals;
        if locals.bytes == 0 {
            return self.enter(self.layout.globals);
        }
        let (thread, [_, block]) = ([self.subject.thread_pointer, hint], &mut *self.blocks);
        self.cursor.variables.start(locals, thread, block, self.memory);
        self.cursor.phase = phase::VARIABLE;
        Outcome::Nothing
    }

    /// In a build for threads, one points at the thread's globals.
    #[inline(always)]
    fn variable(&mut self, hint: &mut u64) -> Outcome {
        let (variables, [_, block]) = (&mut self.cursor.variables, &mut *self.blocks);
        let Some(all) = variables.next(block, self.memory) else {
            (*hint, self.cursor.phase) = (0, phase::START);
            // The thread may be one that runs no PHP.
            let is_last = self.cursor.variables.hint == 0;
            return if is_last { Outcome::End(WalkState::COMPLETE) } else { Outcome::Nothing };
        };
        let thread = block.word_or_0(self.memory, all.wrapping_add(GLOBALS_THREAD));
        if thread == 0 || self.subject.thread_pointer.wrapping_sub(thread) > MAX_THREAD_DISTANCE {
            return Outcome::Nothing;
        }
        *hint = variables.hint_for_last(self.subject.thread_pointer);
        match block.word_or_0(self.memory, self.layout.globals) {
            0 => Outcome::End(WalkState::COMPLETE),
            distance => self.enter(all.wrapping_add(distance)),
        }
    }

    /// The page of the executor's globals is not there before PHP has touched it.
    #[inline(always)]
    fn enter(&mut self, globals: u64) -> Outcome {
        let variable = globals.wrapping_add(self.layout.current_frame.into());
        let (frame, cursor) = (self.blocks[1].word_or_0(self.memory, variable), &mut *self.cursor);
        (cursor.phase, cursor.next_frame, cursor.callee) = (phase::FRAME, frame, frame);
        (cursor.delegating, cursor.last_call, cursor.ends_run) = (0, 0, frame::ENDS_RUN);
        cursor.may_be_unlinked = 0;
        Outcome::Nothing
    }

    #[inline(always)]
    fn frame(&mut self) -> Result<Outcome, Stop> {
        let cursor = &mut *self.cursor;
        let call = core::mem::take(&mut cursor.last_call);
        if call & cursor.ends_run != 0 {
            return Ok(Outcome::Found(Entry::anchor(0)));
        }
        let is_delegating = cursor.delegating != 0;
        let frame = if is_delegating {
            cursor.delegating -= 1;
            self.delegating[opaque(cursor.delegating) as usize % self.delegating.len()]
        } else {
            cursor.next_frame
        };
        if frame == 0 {
            let is_whole = cursor.may_be_unlinked == 0;
            return if is_whole {
                Ok(Outcome::End(WalkState::COMPLETE))
            } else {
                Err(Stop::BadScriptFrame)
            };
        }
        if !self.window.open(self.memory, frame, frame::BYTES, cursor.callee) {
            return Err(Stop::ScriptUnreadable);
        }
        let (function, call) = (self.window.word(frame::FUNCTION), self.window.word(frame::CALL));
        if !is_delegating {
            (cursor.callee, cursor.next_frame) = (frame, self.window.word(frame::CALLER));
            cursor.last_call = call;
        }
        if function == 0 {
            let this = self.window.word(frame::THIS);
            if frame.wrapping_sub(this) == self.layout.generator_stand_in.into() {
                (cursor.phase, cursor.generator) = (phase::GENERATOR, this);
            }
            cursor.last_call = 0;
            return Ok(Outcome::Nothing);
        }
        if !is_delegating {
            self.check_link(frame, call)?;
        }
        let [code, numbers] = match self.memo.get(function) {
            Some(facts) => facts,
            None => self.learn(function)?,
        };
        if code <= NAMELESS_IN_C {
            self.cursor.last_call = 0;
        }
        if code == NAMELESS_IN_C && call == 0 {
            self.cursor.ends_run = 0;
        }
        let line = match code {
            NAMELESS_IN_C | HIDDEN => return Ok(Outcome::Nothing),
            IN_C => 0,
            _ => self.line(frame, code, (numbers >> 32) * INSTRUCTION_BYTES),
        };
        Ok(Outcome::Found(Entry::frame(function, numbers as u32, line as i32)))
    }

    /// A generator's frame becomes the innermost before it gets its caller. But the function that does
    /// both keeps the true caller in a register.
    #[inline(always)]
    fn check_link(&mut self, frame: u64, call: u64) -> Result<(), Stop> {
        let [start, end] = self.layout.resume;
        if *self.count == 0 && (start..end).contains(&self.subject.pc()) {
            self.cursor.may_be_unlinked = call & frame::OF_GENERATOR;
        } else if self.cursor.may_be_unlinked != 0 {
            holds(&self.subject.registers, frame).then_some(()).ok_or(Stop::BadScriptFrame)?;
            self.cursor.may_be_unlinked = 0;
        }
        Ok(())
    }

    /// 0 while the frame has no instruction of its function's.
    #[inline(always)]
    fn line(&mut self, frame: u64, code: u64, code_bytes: u64) -> u64 {
        let is_its = |at: u64| {
            at.wrapping_sub(code) < code_bytes
                && at.wrapping_sub(code).is_multiple_of(INSTRUCTION_BYTES)
        };
        let value =
            |index: usize| self.subject.registers[HOST.entry.word_of(REGISTERS[index]) as usize];
        let (running, latest) = (value(0), value(1));
        let saved = self.window.word(frame::INSTRUCTION);
        let instruction = opaque(if running == frame && is_its(latest) { latest } else { saved });
        if !is_its(instruction) {
            return 0;
        }
        self.blocks[1].word_or_0(self.memory, instruction.wrapping_add(INSTRUCTION_LINE))
    }

    /// The address of a function's code, and its guard below the number of its instructions.
    #[inline(always)]
    fn learn(&mut self, function: u64) -> Result<[u64; 2], Stop> {
        let layout = self.layout;
        if !layout.load(function, &mut self.blocks[0], self.memory) {
            return Err(Stop::ScriptUnreadable);
        }
        let hashes = [self.hash(Part::Name), self.hash(Part::Class), self.hash(Part::File)];
        let fields = &self.blocks[0];
        let code = match (objects::is_in_c(fields), layout.part(Part::Name, fields)) {
            (true, 0) => NAMELESS_IN_C,
            (true, _) => IN_C,
            _ if fields.field(4) & TRAMPOLINE != 0 => HIDDEN,
            _ => fields.word(layout.function_code),
        };
        let length = u64::from(fields.field(layout.function_length));
        let facts = [code, length << 32 | u64::from(layout.guard(fields, hashes))];
        self.memo.put(function, facts);
        Ok(facts)
    }

    /// Of the function in the first block.
    #[inline(always)]
    fn hash(&mut self, part: Part) -> u64 {
        let address = self.layout.part(part, &self.blocks[0]);
        let hash = match self.memo.get(address) {
            Some([hash, _]) => hash,
            None => objects::hash(part, address, &mut self.blocks[1], self.memory),
        };
        self.memo.put(address, [hash, 0]);
        opaque(hash)
    }

    /// Generators that wait in `yield from` are in no chain. Each points at the one that it waits for.
    #[inline(always)]
    fn generator(&mut self) -> Result<Outcome, Stop> {
        let (cursor, fields) = (&mut *self.cursor, &mut self.blocks[0]);
        if !self.memory.load(cursor.generator, u64::from(GENERATOR_DELEGATE) + 8, fields) {
            return Err(Stop::ScriptUnreadable);
        }
        cursor.generator = fields.word(GENERATOR_DELEGATE);
        if cursor.generator == 0 {
            cursor.phase = phase::FRAME;
            return Ok(Outcome::Nothing);
        }
        let slot =
            self.delegating.get_mut(opaque(cursor.delegating) as usize).ok_or(Stop::TooDeep)?;
        *slot = fields.word(GENERATOR_FRAME);
        cursor.delegating += u64::from(*slot != 0);
        Ok(Outcome::Nothing)
    }
}
