//! Does for a JIT compiler's frames what the kernel would have done, had it walked them.
//!
//! The stack is a copy, but the compiler's records are read as they are now.

use std::{sync::Arc, time::Duration};

use bytemuck::Zeroable as _;
use sframe_common::{
    address::CodeAddress,
    arch::HOST,
    packed::PackedRule,
    record::Origin,
    script::{
        Entry, Reading,
        hotspot::{self, Shape, Site, Verdict},
        v8,
    },
    stop::Stop,
};

use crate::{
    runtimes::{Bytes, Live},
    sampler::{
        kernel::Shapes,
        process::{Attached, generated::CodeReader},
        stacks::finisher::{Ending, Next, Walk},
    },
    sys::{
        clock,
        patience::{self, Subject},
    },
    tables::rows::{self, Exit},
};

/// No code that was running is invalidated, freed and replaced in so short a time.
const BRIEF_DELAY: Duration = Duration::from_millis(10);
/// Nor in this, unless there is a collection. Before JDK 20 that takes three sweeps of the code cache.
const MAX_DELAY: Duration = Duration::from_millis(500);

/// A sample's process, as readers need it.
#[derive(Clone)]
pub struct Jit {
    pub attached: Arc<Attached>,
    pub origin: Origin,
    /// See [`Reading::process`].
    pub process: u64,
}

impl Jit {
    /// Runs `work` where it may hang. Nothing is recalled from other samples.
    pub fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &mut Reading, &mut dyn Bytes) -> T + Send + 'static,
    ) -> Option<T> {
        let jit = self.clone();
        patience::attempt(Subject::Process(self.origin.pid), move || {
            let mut reading = Reading::zeroed();
            (reading.subject.description, reading.process) =
                (jit.attached.description, jit.process);
            reading.begin(0);
            work(&jit, &mut reading, &mut Live([jit.origin.tid, jit.origin.pid]))
        })
    }

    /// Walks on while the code is HotSpot's, and tells the kernel the shapes that it lacked. Also says
    /// whether all is still as at the sample, whose epoch is given.
    pub fn walk_in_jvm(
        &self,
        mut walk: Walk,
        epoch: u64,
        shapes: &Arc<Shapes>,
    ) -> Option<(Walk, Ending, bool)> {
        let shapes = Arc::clone(shapes);
        self.read(move |jit, reading, mut memory| {
            hotspot::begin(reading);
            let mut code = CodeReader::new([jit.origin.tid, jit.origin.pid]);
            let ending = walk.go_on(|cursor, callees, thread| {
                let site = &mut Site { cursor, thread: *thread, depth: callees.len() as u64 };
                let verdict = hotspot::look(reading, site, &mut memory);
                *thread = site.thread;
                let found = *hotspot::found(reading);
                let rule = match verdict {
                    Verdict::Known => found.rule,
                    Verdict::Shapeless => {
                        let shape = shape(rows::exit_from(&HOST, cursor.pc, |at| {
                            code.read(at).unwrap_or_default()
                        }));
                        shapes.put(
                            found.entry.site_key(jit.process, cursor.lookup_address()),
                            shape.0.into(),
                        );
                        shape.rule()
                    }
                    Verdict::Elsewhere => return Next::Pause,
                    Verdict::Unreadable => {
                        return Next::Rule(hotspot::stop(Stop::ScriptUnreadable), Entry::LOST);
                    }
                };
                Next::Rule(rule, found.entry)
            });
            hotspot::begin(reading);
            let is_same_epoch = hotspot::epoch(reading, &mut memory) == epoch;
            let limit = if is_same_epoch { MAX_DELAY } else { BRIEF_DELAY };
            (walk, ending, clock::now().since(jit.origin.time) <= limit)
        })
    }

    /// The shape of an innermost compiled frame, if its instructions say that it is not `bytes` long. Some
    /// push or take room in mid-body, and then an old return address can lie where the kernel looks.
    pub fn correction(&self, at: CodeAddress, entry: Entry, bytes: u64) -> Option<Shape> {
        let pc = at.0 + u64::from(entry.address() & hotspot::INTERRUPTED == 0);
        let mut code = CodeReader::new([self.origin.tid, self.origin.pid]);
        let ahead = rows::look_ahead(&HOST, pc, |at| code.read(at).unwrap_or_default());
        match ahead.exit {
            // With the address in the link register, this does not tell the size.
            Exit::Stack { bytes: 0, .. } => None,
            Exit::Stack { bytes: told, .. } if told == bytes => None,
            Exit::Stack { .. } if !ahead.has_called => Some(shape(ahead.exit)),
            // A call may never return, but up to it SP can rise only to the frame's end.
            _ => (ahead.rise != 0 && !(bytes.saturating_sub(16)..=bytes).contains(&ahead.rise))
                .then_some(Shape::UNKNOWN),
        }
    }

    /// The rule of V8's generated code at a return address from a builtin.
    pub fn rule_of_caller(&self, mut rule: PackedRule, pc: u64) -> Option<PackedRule> {
        self.read(move |_, reading, mut memory| {
            v8::mend_caller(&mut rule, reading, pc, &mut memory);
            rule
        })
    }

    /// Gives V8's late frames their entries, from `beyond` if that has them. Also gives the leaf's, in case it has no frame.
    pub fn enter_in_v8(&self, mut walk: Walk, beyond: Vec<(u64, Entry)>) -> Option<(Walk, Entry)> {
        self.read(move |_, reading, mut memory| {
            let mut frames = std::mem::take(&mut walk.frames);
            let (mut thread, mut caller) =
                (walk.thread(), (walk.cursor.lookup_address(), walk.cursor.sp));
            for (depth, walked) in frames.iter_mut().enumerate().rev().take_while(|it| it.1.is_late)
            {
                let (word, sp) = (walked.word, walked.sp);
                if v8::is_linked(word) {
                    let frame =
                        v8::Frame { word, sp, caller, is_near_leaf: depth <= 1, is_late: true };
                    let read = beyond.binary_search_by_key(&caller.1.wrapping_sub(16), |it| it.0);
                    walked.entry = match read {
                        Ok(index) => v8::walked(beyond[index].1, word),
                        Err(_) => v8::entry(reading, frame, &mut thread, &mut memory),
                    };
                }
                caller = (word.address(), sp);
            }
            let leaf = frames
                .iter()
                .zip(0..2)
                .find(|(it, depth)| it.is_late && v8::may_be_frameless(it.word, *depth));
            let frameless = leaf.map_or(Entry::NONE, |(it, _)| {
                v8::frameless(reading, it.word.address(), &mut thread, &mut memory)
            });
            (Walk { frames, ..walk }, frameless)
        })
    }
}

fn shape(exit: Exit) -> Shape {
    match exit {
        Exit::Record { .. } => Shape::LINKED,
        Exit::Stack { bytes, keeps_fp: true } => Shape::unsaved(bytes),
        Exit::Stack { bytes, keeps_fp: false } => Shape::saved(bytes),
        Exit::BetweenFrames | Exit::Unknown => Shape::UNKNOWN,
    }
}
