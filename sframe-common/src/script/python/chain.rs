//! Finds a thread's states, and follows their chains of frames.
//!
//! States are searched for in the interpreters' own lists. That needs no layout of any C library,
//! and works while the GIL is released, when CPython's thread-local pointer is null.

use bytemuck::{Pod, Zeroable};

use super::{layout::Layout, objects};
use crate::{
    script::{
        entry::Entry,
        memory::{Block, Memory, Window},
        reading::{Memo, Outcome, Reading, Subject},
    },
    stop::{Stop, WalkState},
};

mod phase {
    pub const START: u64 = 0;
    pub const INTERPRETER: u64 = 1;
    pub const THREAD: u64 = 2;
    pub const RUN: u64 = 3;
    pub const FRAME: u64 = 4;
}

const OWNED_BY_GENERATOR: u8 = 1;
/// From here on, a frame only marks a call of the interpreter, and lies on the C stack.
const OWNED_BY_C: u8 = 3;
/// A thread's id is the address of the C library's record, at or just below the thread pointer.
const THREAD_RECORD_BYTES: u64 = 4096;
const CODE_UNIT_BYTES: i64 = 2;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Cursor {
    phase: u64,
    code_type: u64,
    newest_interpreter: u64,
    /// The next to visit of each.
    interpreter: u64,
    thread: u64,
    frame: u64,
    /// Not 0 while the hint is followed.
    is_hinted: u64,
    /// The hint for next time, if this state has frames. With several interpreters there is none.
    state: u64,
    is_sole_interpreter: u64,
    is_first_thread: u64,
    /// The record of the run that `frame` is in, and of the next two. It ends at `outer_frame`.
    run: u64,
    outer_run: u64,
    outer_frame: u64,
    next_outer_run: u64,
    /// Not 0 in the innermost run, whose record is published before it is filled in.
    may_be_unfilled: u64,
    /// The counts of entries before this state's, and up to the last anchor.
    before_state: u64,
    anchored: u64,
    has_frames: u64,
    /// To notice a cycle: the frames visited, and the one at the last power of two.
    visited: u64,
    milestone: u64,
    last_file: [u64; 2],
    /// The last frame that was not on the C stack.
    callee: u64,
    unused: u64,
}

struct Reader<'a, M> {
    subject: &'a Subject,
    layout: &'a Layout,
    cursor: &'a mut Cursor,
    blocks: &'a mut [Block; 2],
    window: &'a mut Window,
    memo: &'a mut Memo,
    hint: &'a mut u64,
    count: &'a mut u64,
    memory: &'a mut M,
}

#[inline(always)]
pub fn step(reading: &mut Reading, memory: &mut impl Memory) -> Outcome {
    let Reading { subject, hint, count, cursor, blocks, window, memo, .. } = reading;
    let (layout, cursor) = (Layout::of(&subject.description), bytemuck::must_cast_mut(cursor));
    let mut reader = Reader { subject, layout, cursor, blocks, window, memo, hint, count, memory };
    let outcome = match reader.cursor.phase {
        phase::FRAME => reader.frame(),
        phase::RUN => reader.run(),
        phase::THREAD => reader.thread(),
        phase::START => Ok(reader.start().unwrap_or(Outcome::End(WalkState::COMPLETE))),
        _ => reader.interpreter(),
    };
    match outcome {
        Ok(outcome) => outcome,
        Err(stop) => reader.fail(stop),
    }
}

impl<M: Memory> Reader<'_, M> {
    #[inline(always)]
    fn word(&mut self, address: u64, offset: u64) -> Result<u64, Stop> {
        let word = self.blocks[1].read_word(self.memory, address.wrapping_add(offset));
        word.ok_or(Stop::ScriptUnreadable)
    }

    #[inline(always)]
    fn load(&mut self, address: u64, bytes: u8) -> Result<(), Stop> {
        let is_read = self.memory.load(address, bytes.into(), &mut self.blocks[0]);
        if is_read { Ok(()) } else { Err(Stop::ScriptUnreadable) }
    }

    #[inline(always)]
    fn go(&mut self, phase: u64) -> Outcome {
        self.cursor.phase = phase;
        Outcome::Nothing
    }

    /// `None` before the runtime has touched its variables.
    #[inline(always)]
    fn start(&mut self) -> Option<Outcome> {
        let layout = self.layout;
        let runtime = layout.runtime.find(self.memory, &mut self.blocks[1])?;
        self.cursor.code_type = layout.code_type.find(self.memory, &mut self.blocks[1])?;
        let newest = self.word(runtime, layout.runtime_interpreters.into()).ok()?;
        let cursor = &mut *self.cursor;
        (cursor.newest_interpreter, cursor.interpreter) = (newest, newest);
        (cursor.thread, cursor.is_hinted) = (*self.hint, *self.hint);
        (cursor.is_first_thread, cursor.anchored, cursor.may_be_unfilled) = (0, 0, 0);
        cursor.last_file[0] = u64::MAX;
        Some(self.go(phase::THREAD))
    }

    #[inline(always)]
    fn interpreter(&mut self) -> Result<Outcome, Stop> {
        let (layout, interpreter) = (self.layout, self.cursor.interpreter);
        if interpreter == 0 {
            return Ok(Outcome::End(WalkState::COMPLETE));
        }
        (self.cursor.is_hinted, *self.hint, self.cursor.is_first_thread) = (0, 0, 1);
        self.cursor.thread = self.word(interpreter, layout.interpreter_threads.into())?;
        let next = self.word(interpreter, layout.interpreter_next.into())?;
        let is_sole = next == 0 && interpreter == self.cursor.newest_interpreter;
        (self.cursor.interpreter, self.cursor.is_sole_interpreter) = (next, is_sole.into());
        Ok(self.go(phase::THREAD))
    }

    #[inline(always)]
    fn thread(&mut self) -> Result<Outcome, Stop> {
        let (layout, state) = (self.layout, core::mem::take(&mut self.cursor.thread));
        if state == 0 {
            return Ok(self.go(phase::INTERPRETER));
        }
        let is_hinted = self.cursor.is_hinted != 0;
        if let Err(stop) = self.load(state, layout.thread_bytes) {
            return if is_hinted { Ok(Outcome::Nothing) } else { Err(stop) };
        }
        let (cursor, fields) = (&mut *self.cursor, &self.blocks[0]);
        if !is_hinted {
            cursor.thread = fields.word(layout.thread_next);
        } else if fields.word(layout.thread_interpreter) != cursor.newest_interpreter {
            return Ok(Outcome::Nothing);
        }
        let is_only_choice = core::mem::take(&mut cursor.is_first_thread) & self.subject.is_alone
            != 0
            && cursor.thread == 0;
        let below = self.subject.thread_pointer.wrapping_sub(fields.word(layout.thread_id));
        if below >= THREAD_RECORD_BYTES && !is_only_choice {
            return Ok(Outcome::Nothing);
        }
        let innermost = fields.word(layout.thread_frame);
        cursor.state = state * (cursor.is_sole_interpreter & 1);
        (cursor.before_state, cursor.anchored) = (*self.count, *self.count);
        (cursor.has_frames, cursor.visited, cursor.milestone) = (0, 0, u64::MAX);
        (cursor.frame, cursor.next_outer_run) = (innermost, innermost);
        (cursor.outer_run, cursor.outer_frame) = (0, 0);
        Ok(self.go(if layout.run_bytes == 0 { phase::FRAME } else { phase::RUN }))
    }

    /// Moves outward by one run. The first call only fetches the innermost.
    #[inline(always)]
    fn run(&mut self) -> Result<Outcome, Stop> {
        let (layout, cursor) = (self.layout, &mut *self.cursor);
        (cursor.run, cursor.frame) = (cursor.outer_run, cursor.outer_frame);
        let outer = core::mem::take(&mut cursor.next_outer_run);
        (cursor.outer_run, cursor.outer_frame, cursor.milestone) = (outer, 0, u64::MAX);
        if outer != 0 {
            self.load(outer, layout.run_bytes)?;
            self.cursor.outer_frame = self.blocks[0].word(layout.run_frame);
            self.cursor.next_outer_run = self.blocks[0].word(layout.run_previous);
            if self.cursor.run == 0 {
                self.cursor.may_be_unfilled = 1;
                return Ok(Outcome::Nothing);
            }
        }
        Ok(self.go(phase::FRAME))
    }

    #[inline(always)]
    fn frame(&mut self) -> Result<Outcome, Stop> {
        let (layout, frame) = (self.layout, self.cursor.frame);
        if frame == self.cursor.outer_frame {
            return Ok(self.end_run());
        }
        if frame == self.cursor.milestone || frame == 0 {
            return Err(Stop::BadScriptFrame);
        }
        self.cursor.visited += 1;
        if self.cursor.visited & (self.cursor.visited - 1) == 0 {
            self.cursor.milestone = frame;
        }
        if !self.window.open(self.memory, frame, layout.frame_bytes, self.cursor.callee) {
            return Err(Stop::ScriptUnreadable);
        }
        let fields = &*self.window;
        self.cursor.frame = fields.word(layout.frame_previous);
        let owner =
            if layout.frame_owner == 0 { 0 } else { fields.field(layout.frame_owner) as u8 };
        if owner >= OWNED_BY_C {
            return Ok(if layout.run_bytes == 0 { self.anchor(frame) } else { Outcome::Nothing });
        }
        // A generator that yields can lose its caller before that becomes the innermost frame. And
        // a frame that has not begun can still point to the suspended caller of its predecessor.
        let is_suspended = owner == OWNED_BY_GENERATOR && self.cursor.frame == 0;
        let follows_unbegun = self.cursor.has_frames == 0 && self.cursor.visited > 1;
        if is_suspended && (layout.has_shims != 0 || follows_unbegun) {
            self.cursor.may_be_unfilled = 0;
            return Err(Stop::BadScriptFrame);
        }
        self.cursor.callee = frame;
        // The low bits say how the reference is counted.
        let code = fields.word(layout.frame_code) & !3;
        let mut position = fields.word(layout.frame_position) as i64;
        let copy = if layout.frame_copy == 0 { 0 } else { fields.field(layout.frame_copy) };

        let [numbers, copies] = match self.memo.get(code) {
            Some(facts) => facts,
            None => self.learn(code)?,
        };
        let (guard, begins) = (numbers as u32, numbers >> 32);
        if layout.code_bytecode != 0 {
            let bytecode = match u64::from(copy) {
                0 => code.wrapping_add(layout.code_bytecode.into()),
                copy => self.word(copies, 8 + 8 * copy)?,
            };
            position = position.wrapping_sub(bytecode as i64) >> CODE_UNIT_BYTES.ilog2();
            // Python's own tracebacks leave out a frame that has not begun.
            if owner != OWNED_BY_GENERATOR && position.wrapping_add(1) as u64 <= begins {
                return Ok(Outcome::Nothing);
            }
        }
        self.cursor.has_frames = 1;
        Ok(Outcome::Found(Entry::frame(code, guard, position as i32)))
    }

    /// A code object's guard below its first traceable position, and its copies of bytecode.
    #[inline(always)]
    fn learn(&mut self, code: u64) -> Result<[u64; 2], Stop> {
        let layout = self.layout;
        self.load(code, layout.code_bytes)?;
        if self.blocks[0].word(layout.object_type) != self.cursor.code_type {
            return Err(Stop::BadScriptFrame);
        }
        let guard = objects::guard(layout, self.blocks, self.memory, 0, &mut self.cursor.last_file);
        let begins = u64::from(self.blocks[0].field(layout.code_first_traceable));
        let facts = [begins << 32 | u64::from(guard), self.blocks[0].word(layout.code_copies)];
        self.memo.put(code, facts);
        Ok(facts)
    }

    #[inline(always)]
    fn anchor(&mut self, address: u64) -> Outcome {
        (self.cursor.anchored, self.cursor.may_be_unfilled) = (*self.count + 1, 0);
        Outcome::Found(Entry::anchor(address))
    }

    #[inline(always)]
    fn end_run(&mut self) -> Outcome {
        if self.layout.run_bytes != 0 && self.cursor.outer_run != 0 {
            self.cursor.phase = phase::RUN;
            return self.anchor(self.cursor.run);
        }
        self.cursor.may_be_unfilled = 0;
        if self.cursor.has_frames == 0 {
            (*self.count, self.cursor.anchored) =
                (self.cursor.before_state, self.cursor.before_state);
            return self.go(phase::THREAD);
        }
        if self.cursor.is_hinted != 0 {
            return Outcome::End(WalkState::COMPLETE);
        }
        *self.hint = self.cursor.state;
        self.go(phase::INTERPRETER)
    }

    #[inline(always)]
    fn fail(&mut self, stop: Stop) -> Outcome {
        let may_go_on = core::mem::take(&mut self.cursor.may_be_unfilled) != 0
            && self.cursor.phase == phase::FRAME;
        // What follows the last anchor may be garbage that led here.
        if may_go_on || stop == Stop::BadScriptFrame {
            *self.count = self.cursor.anchored;
        }
        if may_go_on {
            return self.go(phase::RUN);
        }
        *self.hint = 0;
        Outcome::End(WalkState::stopped(stop))
    }
}
