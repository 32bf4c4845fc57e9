//! The thread that applies events in time order, and turns each raw sample into a stack.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sframe_common::{
    packed::PackedRule,
    record::FrameWord,
    rule::Source,
    stop::{Status, Stop},
};

use super::{
    Frame, Sample, Stats, Trigger,
    delivery::{Delivery, Effort},
    finisher,
    pager::Pager,
};
use crate::{
    kernel::events::{self, Event, RawSample, Stream, c_text},
    process::{Cgroups, Code, Mapping, Module, Tracker},
};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);

pub struct Worker<Sink> {
    stream: Stream,
    tracker: Tracker,
    cgroups: Cgroups,
    pager: Pager,
    delivery: Delivery<Sink>,
    signature_mask: u64,
    kernel: Arc<Module>,
    unknown: Arc<Module>,
    user_frames: Vec<FrameWord>,
}

impl<Sink: FnMut(&Sample)> Worker<Sink> {
    pub fn new(
        stream: Stream,
        tracker: Tracker,
        pager: Pager,
        signature_mask: u64,
        delivery: Delivery<Sink>,
    ) -> Self {
        Self {
            stream,
            tracker,
            cgroups: Cgroups::new(),
            pager,
            delivery,
            signature_mask,
            kernel: Module::new("[kernel]", Code::Kernel),
            unknown: Module::new("[unknown]", Code::Unknown),
            user_frames: Vec::new(),
        }
    }

    /// Runs to the end of the stream, whose time `end` then holds, and keeps `published` up to date.
    pub fn run(mut self, published: &Mutex<Stats>, end: &AtomicU64) {
        events::hurry_this_thread();
        let mut swept = Instant::now();
        loop {
            while let Some(event) = self.stream.try_next() {
                self.handle(event);
            }
            self.publish(published);
            if swept.elapsed() >= SWEEP_PERIOD {
                swept = Instant::now();
                self.tracker.sweep();
            }
            if (self.stream.has_ended() || !self.pager.work_ahead())
                && !self.stream.wait(SWEEP_PERIOD)
            {
                self.delivery.end_all_waits(end.load(Ordering::Acquire));
                return self.publish(published);
            }
        }
    }

    fn publish(&mut self, published: &Mutex<Stats>) {
        let usage = self.pager.store.usage();
        self.delivery.stats.table_rows = usage.rows;
        self.delivery.stats.table_bytes = usage.bytes;
        self.delivery.stats.evicted_pages = usage.evicted_pages;
        self.delivery.stats.sframe_disagreements = self.pager.disagreements;
        published.lock().clone_from(&self.delivery.stats);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Sample(raw) => self.sample(&raw),
            Event::Change { pid, change } => self.tracker.apply(pid, change),
            Event::Resumed(origin) => self.delivery.end_wait(origin.tid, origin.time),
            Event::LossBegan => {
                log::debug!("process events were lost: reading all mappings anew");
                self.delivery.stats.resynchronisations += 1;
                self.tracker.begin_loss();
            }
            Event::LossEnded => {
                self.tracker.end_loss();
                log::debug!("process events are whole again");
            }
        }
    }

    fn sample(&mut self, raw: &RawSample) {
        let header = &raw.header;
        let handed_over = header.status == Status::HANDED_OVER;
        self.user_frames.clear();
        self.user_frames.extend(raw.user_frames());
        let from_kernel = self.user_frames.len();
        let mut stop = header.status.stop();
        if handed_over || from_kernel > 0 {
            self.tracker.prepare(header);
        }
        if handed_over {
            stop = self.finish(raw);
        }
        let stop = self.deliver(raw, from_kernel, stop);
        if handed_over && matches!(stop, Some(Stop::UnknownMapping | Stop::BadReturnAddress)) {
            self.tracker.look_again(header.origin.pid);
        }
        if handed_over || stop == Some(Stop::StaleMapping) {
            self.tracker.install(header.origin.pid);
        }
    }

    fn finish(&mut self, raw: &RawSample) -> Option<Stop> {
        let origin = raw.header.origin;
        let now = self.tracker.next_version();
        let (Some(space), files) = self.tracker.space_and_files(origin.pid) else {
            return Some(Stop::UnknownMapping);
        };
        let Some(copy) = &raw.copy else { return Some(Stop::StackCopyShort) };
        for mapping in self.user_frames.iter().filter_map(|frame| space.find(frame.address())) {
            mapping.note_needed(now);
        }
        let stop = finisher::finish(copy, self.signature_mask, &mut self.user_frames, |address| {
            let mapping = space.find(address)?;
            mapping.note_needed(now);
            let (module, bias) = space.module(mapping, files, [origin.tid, origin.pid]);
            Some(match &module.code {
                Code::File(image) => self.pager.rule(image, address.wrapping_sub(bias)),
                _ => PackedRule::throughout(mapping.for_kernel()?.table),
            })
        });
        match stop {
            Some(Stop::BadReturnAddress) if !space.is_whole => Some(Stop::UnknownMapping),
            stop => stop,
        }
    }

    /// Passes the stack on, cut where the kernel used a mapping that was no longer there. The first
    /// `from_kernel` user frames are the kernel's.
    fn deliver(
        &mut self,
        raw: &RawSample,
        from_kernel: usize,
        mut stop: Option<Stop>,
    ) -> Option<Stop> {
        let (header, origin) = (&raw.header, raw.header.origin);
        let mut frames =
            Vec::with_capacity(usize::from(header.kernel_frames) + self.user_frames.len() + 1);
        // Only the innermost is not a return address.
        let kernel_frames =
            raw.kernel_frames().enumerate().map(|(depth, pc)| pc.wrapping_sub((depth > 0).into()));
        frames.extend(kernel_frames.map(|address| Frame { module: &self.kernel, address }));
        let mut effort = Effort { kernel_frames: frames.len() as u64, ..Effort::default() };

        let (space, files) = self.tracker.space_and_files(origin.pid);
        let mut current: Option<(&Mapping, &Arc<Module>, u64)> = None;
        for (depth, frame) in self.user_frames.iter().enumerate() {
            let address = frame.address();
            current = current.filter(|(mapping, ..)| mapping.addresses.contains(&address)).or_else(
                || {
                    let mapping = space?.find(address)?;
                    let (module, bias) = space?.module(mapping, files, [origin.tid, origin.pid]);
                    Some((mapping, module, bias))
                },
            );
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
            let address = address.wrapping_sub(bias);
            let is_data =
                || matches!(&module.code, Code::File(image) if !image.tables.is_code(address));
            if depth > 0 && frame.source_code() == Source::None as u8 && is_data() {
                stop = Some(Stop::BadReturnAddress);
                break;
            }
            // The next byte can be another function's, as in arm64's vDSO.
            let is_past_trampoline = depth == 0
                && frame.source_code() == Source::Code as u8
                && matches!(&module.code, Code::File(it) if it.tables.trampoline_ends_at(address));
            frames.push(Frame { module, address: address - u64::from(is_past_trampoline) });
            effort.frames.count(Source::from_code(frame.source_code()));
            if depth < from_kernel && mapping.since_version > header.version {
                stop = Some(Stop::StaleMapping);
                break;
            }
        }
        if stop.is_some() && frames.len() == usize::from(header.kernel_frames) {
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
            finished_in_userspace: header.status == Status::HANDED_OVER,
            pid: origin.pid,
            tid: origin.tid,
            process_name: process_name.unwrap_or(thread_name),
            thread_name,
            placement: self.cgroups.of(header),
            frames: &frames,
            stop,
        };
        self.delivery.accept(&sample, effort);
        stop
    }
}
