//! Works out the frames of generated code that no runtime describes, and tells the kernel.
//!
//! The way to a function's return says where its return address is. That is believed only if the word
//! there follows a call, or ends the stack.

use std::sync::Arc;

use sframe_common::{
    arch::{HOST, Machine},
    mappings::FRAME_POINTER_TABLE,
    outline::{Keys, Outline},
    packed::PackedRule,
    record::{MAX_USER_FRAMES, Origin, SampleHeader},
    rule::{Action, Source},
    step::Cursor,
    stop::WalkState,
};

use super::{finisher::CopiedThread, pager::Pager};
use crate::{
    runtimes::CompiledFrames,
    sampler::{
        kernel::Shapes,
        process::{Image, Space, generated::CodeReader},
    },
    sys::patience::{self, Subject},
    tables::rows::{self, CALL_BYTES, Call, Exit},
};

/// An interpreter has made its frame so far into its code.
const PROLOGUE_BYTES: u64 = 256;
const MAX_PUSHES: u32 = 16;

/// One process's.
#[derive(Clone)]
pub struct Outlines {
    shapes: Arc<Shapes>,
    keys: Keys,
    origin: Origin,
    /// That of a runtime's compiled code, with the runtime's file and its bias.
    usual: Option<(Outline, Arc<Image>, u64)>,
}

impl Outlines {
    pub fn new(
        shapes: &Arc<Shapes>,
        header: &SampleHeader,
        space: &Space,
        pager: &mut Pager,
    ) -> Self {
        let usual = space
            .runtime()
            .and_then(|(image, bias)| Some((usual(image, pager)?, Arc::clone(image), bias)));
        Self { shapes: Arc::clone(shapes), keys: shapes.keys(header), origin: header.origin, usual }
    }

    /// From now on, the kernel asks about each place in generated code before it goes by FP.
    pub fn distrust_frame_pointers(&self) {
        self.shapes
            .put(self.keys.usual(), self.usual.as_ref().map_or(Outline::VARIOUS, |it| it.0).0);
    }

    /// For the cursor's frame.
    pub fn rule(&self, cursor: &Cursor, thread: &CopiedThread) -> PackedRule {
        let (this, cursor, copy) = (self.clone(), *cursor, thread.detached());
        let learn = move || this.learn(&cursor, &mut copy.thread());
        let subject = Subject::Process(self.origin.pid);
        let learnt = cursor.has_exact_sp().then(|| patience::attempt(subject, learn)).flatten();
        learnt.flatten().unwrap_or(PackedRule::throughout(FRAME_POINTER_TABLE))
    }

    /// `None` where a step by FP is the best.
    fn learn(&self, cursor: &Cursor, thread: &mut CopiedThread) -> Option<PackedRule> {
        let mut code = CodeReader::new([self.origin.tid, self.origin.pid]);
        let site =
            code.read(cursor.pc).map(|bytes| self.keys.site(cursor.pc, u64::from_ne_bytes(bytes)));
        if let Some(known) = site.and_then(|site| self.shapes.get(site)).map(Outline) {
            return (known != Outline::LINKED).then(|| known.rule(Source::Code));
        }
        let exit = rows::exit_from(&HOST, cursor.pc, |at| code.read(at).unwrap_or_default());
        let mut told =
            matches!(exit, Exit::Stack { .. }).then(|| told(cursor, thread, &mut code)).flatten();
        // What a short copy has left open must not be settled for later samples.
        let site = site.filter(|_| !thread.ran_out);
        let by_fp = Outline::LINKED.return_address(cursor, thread);

        if let Some((usual, image, bias)) = &self.usual {
            self.distrust_frame_pointers();
            let caller = usual.return_address(cursor, thread);
            let other =
                if matches!(exit, Exit::Record { .. }) { Some(by_fp) } else { told.map(|it| it.1) };
            let is_runtimes = |caller: &u64| {
                let call = || image.tables.call_before(caller.wrapping_sub(*bias));
                image.file().while_unchanged(call) == Some(Call::Indirect)
            };
            if is_runtimes(&caller) && other.is_none_or(|it| it == caller) {
                self.shapes.put(self.keys.caller(caller), usual.0);
                return Some(usual.rule(Source::Runtime));
            }
            // The code has gone with its process, but its records can still show the way.
            if code.read::<1>(cursor.pc).is_none()
                && by_records(*cursor, thread)
                    .find(|it| image.tables.is_code(it.wrapping_sub(*bias)))
                    .is_some_and(|it| is_runtimes(&it))
            {
                return Some(Outline::LINKED.rule(Source::Runtime));
            }
            if other.is_none() && *usual != Outline::LINKED {
                told =
                    after_pushes(*usual, cursor, thread, &mut code).filter(|it| is_runtimes(&it.1));
            }
        }
        let is_linked = match told {
            Some((_, caller)) => caller == by_fp || cursor.is_interrupted() && by_fp != 0,
            None => by_fp != 0,
        };
        if !is_linked {
            self.distrust_frame_pointers();
        }
        self.shapes.put(site?, told.map_or(Outline::LINKED, |it| it.0).0);
        told.map(|(outline, _)| outline.rule(Source::Code))
    }
}

/// The return addresses that steps by FP lead to.
fn by_records(mut cursor: Cursor, thread: &mut CopiedThread) -> impl Iterator<Item = u64> {
    let rule = Outline::LINKED.rule(Source::Runtime);
    std::iter::from_fn(move || {
        (cursor.step(&HOST, &rule, thread) == WalkState::WALKING).then_some(cursor.pc)
    })
    .take(MAX_USER_FRAMES)
}

/// The usual frame with some registers on top, for code that goes on by a jump that we cannot follow.
/// It ends with the first word that follows a call.
fn after_pushes(
    usual: Outline,
    cursor: &Cursor,
    thread: &mut CopiedThread,
    code: &mut CodeReader,
) -> Option<(Outline, u64)> {
    let grown = (0..=MAX_PUSHES).map(|words| usual.grown(words));
    let mut callers = grown.map(|outline| (outline, outline.return_address(cursor, thread)));
    callers.find(|(_, caller)| follows_call(*caller, code))
}

/// What the instructions ahead say of the frame, and the return address that it then has.
fn told(
    cursor: &Cursor,
    thread: &mut CopiedThread,
    code: &mut CodeReader,
) -> Option<(Outline, u64)> {
    let ahead = rows::look_ahead(&HOST, cursor.pc, |at| code.read(at).unwrap_or_default());
    let outline = Outline::of(ahead.step?)?;
    // The way may lead past a call that never returns, into a function that has no frame yet.
    let is_bare = outline.bytes() == if HOST.machine == Machine::X86_64 { 8 } else { 0 };
    if ahead.has_called && is_bare && !cursor.is_interrupted() {
        return None;
    }
    let caller = outline.return_address(cursor, thread);
    let is_root = |code: &mut CodeReader| {
        rows::ends_stack(&HOST, caller, |at| code.read(at).unwrap_or_default())
    };
    (follows_call(caller, code) || is_root(code)).then_some((outline, caller))
}

fn follows_call(address: u64, code: &mut CodeReader) -> bool {
    let before = address.checked_sub(CALL_BYTES as u64).and_then(|it| code.read(it));
    before.is_some_and(|bytes| rows::call_ending(&HOST, &bytes).is_some())
}

fn usual(image: &Arc<Image>, pager: &mut Pager) -> Option<Outline> {
    let runtime = image.runtime.as_ref()?;
    match runtime.reader()?.compiled_frames()? {
        CompiledFrames::Called(outline) => Some(outline),
        // There the code takes room below the frame, and leaves FP alone.
        CompiledFrames::InInterpreter if HOST.machine == Machine::Aarch64 => Some(Outline::LINKED),
        CompiledFrames::InInterpreter => {
            let start = runtime.landmark.start;
            let outlines =
                (start..start.saturating_add(PROLOGUE_BYTES)).step_by(8).filter_map(|address| {
                    let Action::Step(step) = pager.rule(image, address).unpack().action else {
                        return None;
                    };
                    Some(Outline::of(step).unwrap_or(Outline::LINKED))
                });
            outlines.max_by_key(|it| it.bytes())
        }
    }
}
