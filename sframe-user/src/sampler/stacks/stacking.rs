//! Turns one raw sample into a stack: finishes its walk, checks it, and finds each frame's file.

use std::{mem, sync::Arc};

use sframe_common::{
    packed::PackedRule,
    rule::Source,
    script::{Entry, reader, v8},
    stop::{Stop, WalkState},
};

use super::{
    Frame, Sample, Sink, Trigger,
    finisher::{Ending, Next, Walk},
    guesses::CodeKind,
    outlines::Outlines,
    roots::Home,
    scripts::Compiled,
    stats::Effort,
    walked::{self, Walked},
    worker::Worker,
};
use crate::sampler::{
    kernel::events::{RawSample, c_text},
    process::{Code, Image, Mapping, Module},
};

impl<S: Sink> Worker<S> {
    pub(super) fn sample(&mut self, raw: &RawSample) {
        let header = &raw.header;
        let handed_over = header.status == WalkState::HANDED_OVER;
        let mut stop = header.status.stop();
        if handed_over || raw.user_frames().next().is_some() {
            self.tracker.prepare(header);
        }
        let space = self.tracker.space_and_files(header.origin.pid).0;
        let mut compiled = space.and_then(|space| self.weaver.compiled(raw, space));
        let described = compiled.as_ref().filter(|it| it.was_described);
        self.user_frames.clear();
        self.user_frames.extend(walked::of(raw, described.map_or(reader::NONE, Compiled::reader)));
        let is_v8 = compiled.as_ref().is_some_and(|it| it.reader() == reader::V8);
        let mut ends_at_null = header.status == WalkState::AT_NULL;
        if handed_over {
            stop = self.finish(raw, compiled.as_mut(), &mut ends_at_null);
        }
        if stop.is_some() && self.find_root(raw, ends_at_null) {
            stop = None;
        }
        if self.user_frames.iter().any(|it| it.word.guess().is_some())
            && self.check_guesses(raw, is_v8)
        {
            stop = Some(Stop::UncertainCaller);
        }
        if matches!(stop, Some(Stop::UncertainCaller | Stop::BadFramePointer))
            && compiled.is_none()
            && let Some(space) = self.tracker.space_and_files(header.origin.pid).0
        {
            Outlines::new(&self.weaver.shapes, header, space, &mut self.pager)
                .distrust_frame_pointers();
        }
        let (stop, is_outdated) = self.deliver(raw, compiled.as_ref(), stop);
        if is_outdated {
            self.tracker.renew(header.origin.pid, header.origin.time);
        }
        if handed_over && matches!(stop, Some(Stop::UnknownMapping | Stop::BadReturnAddress)) {
            self.tracker.look_again(header.origin.pid);
        }
        if handed_over || matches!(stop, Some(Stop::StaleMapping | Stop::ScriptTooEarly)) {
            self.tracker.install(header.origin.pid);
        }
    }

    fn finish(
        &mut self,
        raw: &RawSample,
        compiled: Option<&mut Compiled>,
        ends_at_null: &mut bool,
    ) -> Option<Stop> {
        let origin = raw.header.origin;
        let now = self.tracker.next_version();
        let (Some(space), files) = self.tracker.space_and_files(origin.pid) else {
            return Some(Stop::UnknownMapping);
        };
        let Some(copy) = &raw.copy else { return Some(Stop::StackCopyShort) };
        for mapping in self.user_frames.iter().filter_map(|it| space.find(it.word.address())) {
            mapping.note_needed(now);
        }
        let mut walk = Walk {
            copy: (**copy).clone(),
            cursor: copy.handover.cursor,
            signature_mask: self.signature_mask,
            frames: mem::take(&mut self.user_frames),
        };
        let v8 = compiled.as_ref().filter(|it| it.reader() == reader::V8).map(|it| it.jit.clone());
        let (has_compiler, shapes) = (compiled.is_some(), &self.weaver.shapes);
        let mut native = |walk: &mut Walk, pauses_at: &dyn Fn(usize) -> bool| {
            walk.go_on(|cursor, callees, thread| {
                let address = cursor.lookup_address();
                let Some(mapping) = space.find(address) else { return Next::Unmapped };
                mapping.note_needed(now);
                let (module, bias) = space.module(mapping, files, [origin.tid, origin.pid]);
                let rule = match &module.code {
                    Code::File(image) => Some(self.pager.rule(image, address.in_file(bias))),
                    Code::Generated(_) if pauses_at(callees.len()) => return Next::Pause,
                    Code::Generated(_) if !has_compiler => Some(
                        Outlines::new(shapes, &raw.header, space, &mut self.pager)
                            .rule(cursor, thread),
                    ),
                    _ => mapping.for_kernel().map(|it| PackedRule::throughout(it.table)),
                };
                let Some(mut rule) = rule else { return Next::Unmapped };
                if let Some(jit) = &v8 {
                    v8::mend(&mut rule);
                    let is_from_builtin =
                        callees.last().is_some_and(|it| v8::has_own_rule(it.word));
                    if is_from_builtin
                        && !cursor.is_interrupted()
                        && matches!(module.code, Code::Generated(_))
                    {
                        rule = jit.rule_of_caller(rule, cursor.pc).unwrap_or(rule);
                    }
                }
                Next::Rule(rule, Entry::NONE)
            })
        };
        let finished = match compiled {
            Some(it) => it.finish(walk, (shapes, raw), native),
            None => Some(native(&mut walk, &|_| false)).map(|ending| (walk, ending)),
        };
        let Some((walk, Ending::Ended(stop))) = finished else {
            return Some(Stop::ScriptUnreadable);
        };
        (self.user_frames, *ends_at_null) = (walk.frames, walk.cursor.pc == 0);
        match stop {
            Some(Stop::BadReturnAddress) if !space.is_whole => Some(Stop::UnknownMapping),
            stop => stop,
        }
    }

    fn find_root(&mut self, raw: &RawSample, ends_at_null: bool) -> bool {
        let origin = raw.header.origin;
        let (Some(space), files) = self.tracker.space_and_files(origin.pid) else { return false };
        let is_described = space.compiler().is_some();
        self.roots.find((origin, ends_at_null), &mut self.user_frames, &mut self.pager, |address| {
            let (module, bias) =
                space.module(space.find(address)?, files, [origin.tid, origin.pid]);
            match &module.code {
                Code::File(image) => Some(Home::File(Arc::clone(image), address.in_file(bias))),
                Code::Generated(_) if !is_described => Some(Home::Generated),
                _ => None,
            }
        })
    }

    /// True if the stack was cut short.
    fn check_guesses(&mut self, raw: &RawSample, is_v8: bool) -> bool {
        let origin = raw.header.origin;
        let (Some(space), files) = self.tracker.space_and_files(origin.pid) else { return false };
        let caller = raw.header.link.call();
        let caller = space.find(caller).map_or(CodeKind::NoCode, |mapping| {
            let (module, bias) = space.module(mapping, files, [origin.tid, origin.pid]);
            let mut is_linked = |image: &Arc<Image>| {
                let address = caller.in_file(bias);
                self.pager.has_page(image, address)
                    && self.pager.rule(image, address).source_code() == Source::FramePointer as u8
            };
            match &module.code {
                Code::Generated(_) => CodeKind::Generated,
                Code::File(image) if is_linked(image) => CodeKind::Linked,
                _ => CodeKind::File,
            }
        });
        self.guesses.check(&raw.header, &mut self.user_frames, caller, is_v8)
    }

    /// Passes the stack on, cut where the kernel used a mapping that was no longer there. Also
    /// tells if it has met an outdated mapping.
    fn deliver(
        &mut self,
        raw: &RawSample,
        compiled: Option<&Compiled>,
        mut stop: Option<Stop>,
    ) -> (Option<Stop>, bool) {
        let (header, origin) = (&raw.header, raw.header.origin);
        let mut frames =
            Vec::with_capacity(usize::from(header.kernel_frames) + self.user_frames.len() + 1);
        let in_kernel = |at| Frame { module: self.kernel.at(at), address: at.0 };
        frames.extend(raw.kernel_frames().map(in_kernel));
        let mut effort = Effort { kernel_frames: frames.len() as u64, ..Effort::default() };

        let (space, files) = self.tracker.space_and_files(origin.pid);
        let mut current: Option<(&Mapping, &Arc<Module>, u64)> = None;
        let mut is_outdated = false;
        for (depth, &Walked { word: frame, is_late, .. }) in self.user_frames.iter().enumerate() {
            let address = frame.address();
            current = current
                .filter(|(mapping, ..)| mapping.addresses.contains(&address.0))
                .or_else(|| {
                    let mapping = space?.find(address)?;
                    let (module, bias) = space?.module(mapping, files, [origin.tid, origin.pid]);
                    is_outdated |= mapping.is_outdated(origin.time);
                    Some((mapping, module, bias))
                });
            let Some((mapping, module, bias)) = current else {
                stop = Some(Stop::UnknownMapping);
                break;
            };
            if matches!(module.code, Code::Probe) {
                if depth > 0 {
                    break;
                }
                stop = Some(Stop::InsideProbe);
            }
            let address = address.in_file(bias);
            // Only a file that has given its rows is known not to hang.
            let image = || match &module.code {
                Code::File(image) if self.pager.has_page(image, address) => Some(image),
                _ => None,
            };
            let source = Source::from_code(frame.source_code());
            if depth > 0
                && source == Source::None
                && image().is_some_and(|it| !it.tables.is_code(address))
            {
                stop = Some(Stop::BadReturnAddress);
                break;
            }
            // The next byte can be another function's, as in arm64's vDSO.
            let is_past_trampoline = depth == 0
                && source == Source::Code
                && header.kernel_frames > 0
                && image().is_some_and(|it| it.tables.trampoline_ends_at(address));
            let address = match &module.code {
                Code::Generated(code) => code.ticket(address, origin.time),
                _ => address - u64::from(is_past_trampoline),
            };
            frames.push(Frame { module, address });
            effort.frames.count(source);
            if !is_late && mapping.since_version > header.version {
                stop = Some(Stop::StaleMapping);
                break;
            }
        }
        let in_kernel = effort.kernel_frames as usize;
        let native = &frames[in_kernel..];
        let woven = match (compiled, space) {
            (Some(it), _) => {
                Some(self.weaver.weave_compiled(it, (native, &mut self.user_frames), stop))
            }
            (_, Some(space)) => {
                self.weaver.weave(raw, (space, files), native, &self.user_frames, stop)
            }
            _ => None,
        };
        if let Some(woven) = woven {
            frames.splice(in_kernel.., woven.frames);
            (stop, effort.script_frames) = (woven.stop, woven.script_frames);
        }
        if stop.is_some() && frames.len() == in_kernel {
            frames.push(Frame { module: &self.unknown, address: 0 });
        }

        let thread_name = c_text(&header.comm);
        let process_name = space
            .map(|space| &*space.name)
            .filter(|name| !name.is_empty() && origin.tid != origin.pid);
        let sample = Sample {
            time: origin.time,
            trigger: Trigger::from_code(header.trigger),
            value: header.value as i64,
            is_snapshot: raw.is_snapshot(),
            finished_in_userspace: header.status == WalkState::HANDED_OVER,
            pid: origin.pid,
            tid: origin.tid,
            process_name: process_name.unwrap_or(thread_name),
            thread_name,
            fields: &raw.fields,
            placement: self.cgroups.of(header),
            frames: &frames,
            stop,
        };
        self.delivery.accept(&sample, effort);
        (stop, is_outdated)
    }
}
