//! Puts functions in the place of a JIT compiler's frames.

use std::sync::Arc;

use sframe_common::{
    rule::Source,
    script::{
        Entry,
        hotspot::{self, Shape},
        reader, v8,
    },
    stop::Stop,
};

use super::{
    catalogue::{Catalogue, Places, Site, UNNAMED},
    late::Jit,
};
use crate::sampler::{
    kernel::{Shapes, events::RawSample},
    process::{Code, Module},
    stacks::{
        Frame,
        finisher::{Ending, Walk},
        walked::{self, Walked},
    },
};

/// What is known of a sample's JIT compiler, besides the entries of its frames.
pub struct Compiled {
    pub jit: Jit,
    /// Whether the kernel had the description.
    pub was_described: bool,
    /// The leaf's function, in case it has no frame.
    frameless: Entry,
    /// See [`hotspot::epoch`].
    epoch: u64,
    /// Whether the entries of late frames are what the kernel would have found.
    is_fresh: bool,
}

pub struct Woven<'a> {
    pub frames: Vec<Frame<'a>>,
    pub stop: Option<Stop>,
    pub script_frames: u64,
}

impl Compiled {
    /// `own` is the entry of the sample's section.
    pub fn new(jit: Jit, own: Option<Entry>) -> Self {
        let is_v8 = jit.attached.description.reader == reader::V8;
        let frameless = own.filter(|_| is_v8).unwrap_or(Entry::NONE);
        // Without a description the JVM is young, and may not have collected yet.
        let epoch = own.map_or(1, Entry::address);
        Self { jit, was_described: own.is_some(), frameless, epoch, is_fresh: true }
    }

    pub fn reader(&self) -> u32 {
        self.jit.attached.description.reader
    }

    /// Finishes a walk. `native` pauses at generated code if it is asked to. `None` if the process hangs.
    pub fn finish(
        &mut self,
        mut walk: Walk,
        (shapes, raw): (&Arc<Shapes>, &RawSample),
        mut native: impl FnMut(&mut Walk, &dyn Fn(usize) -> bool) -> Ending,
    ) -> Option<(Walk, Ending)> {
        if self.reader() == reader::V8 {
            let ending = native(&mut walk, &|_| false);
            let (walk, frameless) = self.jit.enter_in_v8(walk, walked::beyond(raw))?;
            if frameless != Entry::NONE {
                self.frameless = frameless;
            }
            return Some((walk, ending));
        }
        let (mut ending, mut elsewhere) = (Ending::Paused, None);
        while ending == Ending::Paused {
            ending = native(&mut walk, &|depth| Some(depth) != elsewhere);
            if ending == Ending::Paused {
                let is_fresh;
                (walk, ending, is_fresh) = self.jit.walk_in_jvm(walk, self.epoch, shapes)?;
                // A snapshot is of threads that wait, and so keep their code alive.
                self.is_fresh &= is_fresh || raw.is_snapshot();
                elsewhere = Some(walk.frames.len());
            }
        }
        Some((walk, ending))
    }

    /// Where [`v8::mend`] has made a step from code that is no builtin, or that has popped its frame.
    pub fn false_step(&self, native: &[Frame], walked: &[Walked]) -> Option<usize> {
        let is_in_v8 = |depth: usize| {
            native.get(depth).is_some_and(|it| {
                self.is_own(it.module) || matches!(it.module.code, Code::Generated(_))
            }) && (v8::is_linked(walked[depth].word)
                || walked[depth].word.source_code() == Source::Code as u8)
        };
        let is_false = |depth: &usize| {
            walked[*depth].word.source_code() == Source::Runtime as u8
                && !(is_in_v8(*depth)
                    && is_in_v8(depth + 1)
                    && walked[depth + 1].sp > walked[*depth].sp)
        };
        (0..native.len()).find(is_false).filter(|_| self.reader() == reader::V8)
    }

    fn is_own(&self, module: &Module) -> bool {
        match &module.code {
            Code::File(image) => image.table == self.jit.attached.description.table,
            code => matches!(code, Code::Stub { is_gap: false, .. }),
        }
    }

    fn entry(&self, depth: usize, walked: &Walked) -> Entry {
        if walked.entry == Entry::NONE && v8::may_be_frameless(walked.word, depth as u64) {
            self.frameless
        } else {
            walked.entry
        }
    }

    fn innermost_bytes(&self, walked: &[Walked], depth: usize) -> Option<u64> {
        let is_innermost = self.reader() == reader::HOTSPOT
            && walked[depth].entry.address() & hotspot::INNERMOST != 0;
        Some(walked.get(depth + 1).filter(|_| is_innermost)?.sp.wrapping_sub(walked[depth].sp))
    }

    /// Gives one for each frame that has an entry.
    pub(super) fn look_up(
        &self,
        walked: &[Walked],
        catalogue: &mut Catalogue,
        found: &mut Vec<Option<Places>>,
    ) {
        let site = |(depth, frame): (usize, &Walked)| {
            let entry = Some(self.entry(depth, frame)).filter(|it| *it != Entry::NONE)?;
            let frame_bytes = self.innermost_bytes(walked, depth);
            let is_sure = self.is_fresh || !frame.is_late || hotspot::is_stub(entry);
            Some(Site { pc: frame.word.address(), entry, is_sure, frame_bytes })
        };
        let sites: Vec<_> = walked.iter().enumerate().filter_map(site).collect();
        found.clear();
        catalogue.look_up_sites(&self.jit, &sites, found);
        let language = self.jit.attached.language;
        let is_proven =
            |site: &Site| self.reader() != reader::V8 || site.entry.address() & v8::UNPROVEN == 0;
        for (places, _) in
            found.iter_mut().zip(&sites).filter(|(it, site)| it.is_none() && is_proven(site))
        {
            let calls = [(catalogue.unnamed(language), 0)].into();
            *places = Some(Places { calls, is_enclosing: false, correction: None });
        }
    }

    /// `hides` leaves out the runtime's own functions under script frames.
    pub(super) fn weave<'a>(
        &self,
        (native, all): (&[Frame<'a>], &[Walked]),
        found: &'a [Option<Places>],
        mut stop: Option<Stop>,
        (shapes, hides): (&Shapes, bool),
    ) -> Woven<'a> {
        let (mut frames, mut found) = (Vec::with_capacity(native.len()), found.iter());
        for (depth, (frame, walked)) in native.iter().zip(all).enumerate() {
            let source = Source::from_code(walked.word.source_code());
            let places = (self.entry(depth, walked) != Entry::NONE).then(|| found.next()).flatten();
            let places = places.and_then(Option::as_ref);
            if places.is_some_and(|it| it.is_enclosing) {
                // A function that is starting or ending counts as its caller.
                match frames.len() {
                    0 | 1 if !frames.iter().any(is_script) => frames.clear(),
                    _ => stop = stop.or(Some(Stop::UncertainCaller)),
                }
            }
            match places {
                Some(places) => frames.extend(
                    places
                        .calls
                        .iter()
                        .map(|(module, line)| Frame { module, address: (*line).into() }),
                ),
                // So does code between two frames.
                None if source == Source::Runtime && depth == 0 && native.len() > 1 => {}
                None => frames.push(*frame),
            }
            if let Some(shape) = places.and_then(|it| it.correction)
                && (shape == Shape::UNKNOWN
                    || self.innermost_bytes(all, depth).is_some_and(|it| it != shape.bytes()))
            {
                shapes.put(
                    walked.entry.site_key(self.jit.process, walked.word.address()),
                    shape.0.into(),
                );
                stop = Some(Stop::UncertainCaller);
                break;
            }
            let may_be_script = source == Source::FramePointer
                && (matches!(frame.module.code, Code::Generated(_)) || self.is_own(frame.module));
            if may_be_script && !self.was_described && !walked.is_late {
                stop = stop.or(Some(Stop::ScriptTooEarly));
            }
        }
        let reason = |frame: &Frame| match &frame.module.code {
            Code::Stub { is_gap: true, .. } => Some(Stop::FrozenFrames),
            Code::Script { function, .. } if function == UNNAMED => Some(Stop::ScriptUnreadable),
            _ => None,
        };
        stop = stop.or_else(|| frames.iter().find_map(reason));
        if let Some(outermost) = frames.iter().rposition(is_script).filter(|_| hides) {
            let mut depths = 0..;
            frames.retain(|frame| depths.next() > Some(outermost) || !self.is_own(frame.module));
        }
        let script_frames = frames.iter().filter(|it| is_script(it)).count() as u64;
        Woven { frames, stop, script_frames }
    }
}

fn is_script(frame: &Frame) -> bool {
    matches!(frame.module.code, Code::Script { .. })
}
