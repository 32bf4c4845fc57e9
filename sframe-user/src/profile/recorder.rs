//! Names the intake's locations, and makes a profile of its counts.

use std::{
    mem,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::{Duration, SystemTime},
};

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;
use sframe_common::time::Time;

use super::{
    Function, Intake, Label, LabelValue, Lease, Line, Location, Mapping, Measure, Moment, Profile,
    Room, Sample,
    intake::{Counts, Done, Message, Thread},
    label, mappings, mark, waits,
};
use crate::{
    names::{Debuginfod, Detail, Name, Namer, instrumentation},
    sampler::{
        process::{Code, Module},
        stacks::Trigger,
    },
    sys::clock,
};

/// So many addresses of a file are named at once.
const BATCH: usize = 1024;
/// Once names have overrun the room, they are cut to this length.
const SHORT_NAME_BYTES: usize = 128;

pub struct Timing {
    pub start: SystemTime,
    pub duration: Duration,
    /// The CPU time that one sample stands for.
    pub period: Duration,
}

pub struct Recorder {
    intake: Receiver<Message>,
    namer: Namer,
    locations: Vec<Location>,
    /// Locations whose names are still to come.
    unnamed: Vec<(usize, Arc<Module>)>,
    functions: IndexSet<Function, RandomState>,
    mappings: IndexSet<Mapping, RandomState>,
    /// By module, so that each file is asked once for each of its segments.
    known_mappings: HashMap<u64, Vec<u32>>,
    /// What the functions take.
    lease: Lease,
    /// Set once the intake has told all of the profile at hand.
    done: Option<Done>,
    measure: Measure,
}

impl Recorder {
    pub fn new(room: &Room) -> (Intake, Self) {
        let (sender, intake) = mpsc::channel();
        let recorder = Self {
            intake,
            namer: Namer::default(),
            locations: Vec::new(),
            unnamed: Vec::new(),
            functions: IndexSet::default(),
            mappings: IndexSet::default(),
            known_mappings: HashMap::default(),
            lease: room.lease(),
            done: None,
            measure: Measure::default(),
        };
        (Intake::new(sender, room), recorder)
    }

    /// Names the addresses that have come in since the last call, and lets go of their files.
    pub fn name_new_locations(&mut self) {
        // The room bounds these, so a busy intake cannot keep us here.
        while self.done.is_none()
            && let Ok(message) = self.intake.try_recv()
        {
            self.take(message);
        }
        self.name_unnamed(false);
    }

    pub fn measure(&mut self, measure: Measure) {
        self.measure = measure;
    }

    pub(super) fn remember_names(&mut self) {
        self.namer.remember();
    }

    pub fn set_detail(&mut self, detail: Detail) {
        self.namer.set_detail(detail);
    }

    pub fn ask(&mut self, debuginfod: Debuginfod) {
        self.namer.ask(debuginfod);
    }

    pub fn awaits_downloads(&self) -> bool {
        self.unnamed.iter().any(|(_, module)| matches!(module.code, Code::File(_)))
    }

    fn name_unnamed(&mut self, is_last_chance: bool) {
        let mut unnamed = mem::take(&mut self.unnamed);
        unnamed.sort_by_key(|(_, module)| module.id);
        for of_module in unnamed.chunk_by(|(_, a), (_, b)| a.id == b.id) {
            let module = &of_module[0].1;
            let awaits_download = self.namer.awaits_download(module);
            let (later, now): (Vec<_>, Vec<_>) =
                of_module.iter().map(|(at, _)| *at).partition(|at| {
                    let address = self.locations[*at].address;
                    !is_last_chance
                        && (awaits_download || self.namer.awaits_listing(module, address))
                });
            self.unnamed.extend(later.into_iter().map(|at| (at, Arc::clone(module))));
            now.chunks(BATCH).for_each(|locations| self.name(module, locations));
        }
        drop(unnamed);
        self.namer.forget_unused();
    }

    fn name(&mut self, module: &Arc<Module>, locations: &[usize]) {
        let addresses: Vec<_> = locations.iter().map(|at| self.locations[*at].address).collect();
        let names = self.namer.name_all(module, &addresses);
        for ((at, address), names) in locations.iter().zip(addresses).zip(names) {
            self.locations[*at].lines = self.lines(names);
            self.locations[*at].address = self.namer.offset(module, address);
            if let Code::Generated(code) = &module.code {
                code.give_up(address);
            }
        }
    }

    /// Waits until the intake is dropped.
    pub fn finish(mut self, timing: Timing) -> Profile {
        while self.done.is_none()
            && let Ok(message) = self.intake.recv()
        {
            self.take(message);
        }
        let counts = self.done.take().map(|done| done.counts).unwrap_or_default();
        self.profile(counts, timing).0
    }

    /// What the intake has told of the profile at hand, if that is all of it.
    pub(super) fn take_done(&mut self) -> Option<Done> {
        self.done.take()
    }

    /// Starts afresh, but keeps the symbols that have been read. The lease is for the names.
    pub(super) fn profile(&mut self, mut counts: Counts, timing: Timing) -> (Profile, Lease) {
        self.name_unnamed(true);
        self.known_mappings = HashMap::default();
        let (period, period_type) = self.measure.period(timing.period);
        let mut profile = Profile {
            start: timing.start,
            duration: timing.duration,
            period,
            period_type,
            sample_types: self.measure.sample_types(),
            samples: self.samples(&counts),
            timeline: counts.timeline.take().map(|moments| from_start(moments, timing.start)),
            locations: mem::take(&mut self.locations),
            functions: mem::take(&mut self.functions).into_iter().collect(),
            mappings: mem::take(&mut self.mappings).into_iter().collect(),
        };
        if matches!(self.measure, Measure::OffCpu | Measure::Wall) {
            waits::explain(&mut profile);
        }
        mappings::put_main_program_first(&mut profile);
        (profile, self.lease.take())
    }

    fn samples(&self, counts: &Counts) -> Vec<Sample> {
        let values = self.measure.sample_types().len();
        let kernel_function = |location: &u32| {
            let Location { mapping, lines, .. } = &self.locations[*location as usize];
            let line = lines.first().filter(|_| {
                mapping.is_some_and(|mapping| self.mappings[mapping as usize].is_kernel())
            })?;
            Some(&*self.functions[line.function as usize].name)
        };
        let mut labels_of = HashMap::default();
        let counted = counts.by_thread_and_stack.iter().filter(|(_, totals)| totals.samples > 0);
        let samples = counted.map(|(&(thread, stack), totals)| {
            let stack = &counts.stacks[stack];
            let ours = if thread.trigger == Trigger::Counter {
                0
            } else {
                instrumentation(stack.iter().map_while(kernel_function))
            };
            Sample {
                locations: if ours == 0 { Arc::clone(stack) } else { stack[ours..].into() },
                values: [totals.samples, totals.value][..values].to_vec(),
                labels: Arc::clone(
                    labels_of
                        .entry(thread)
                        .or_insert_with(|| labels(counts, thread, &self.measure)),
                ),
            }
        });
        samples.collect()
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Code { module, address } => {
                let mapping = self.mapping(&module, address);
                self.unnamed.push((self.locations.len(), module));
                self.add_location(Some(mapping), address, Vec::new());
            }
            Message::Incomplete(stop) => {
                let name = Name::placeholder(&mark::incomplete(stop.name()));
                self.add_location(None, 0, vec![name]);
            }
            Message::Done(done) => self.done = Some(*done),
        }
    }

    fn mapping(&mut self, module: &Module, address: u64) -> u32 {
        let known = self.known_mappings.entry(module.id).or_default();
        let has_it = |index: &u32| self.mappings[*index as usize].addresses.contains(&address);
        known.iter().copied().find(has_it).unwrap_or_else(|| {
            let mapping = mappings::around(module, address);
            // An address outside a file's segments gets a mapping of everything.
            let is_exact =
                mapping.addresses.end != u64::MAX || !matches!(module.code, Code::File(_));
            let index = self.mappings.insert_full(mapping).0 as u32;
            known.extend(is_exact.then_some(index));
            index
        })
    }

    fn add_location(&mut self, mapping: Option<u32>, address: u64, names: Vec<Name>) {
        let lines = self.lines(names);
        self.locations.push(Location { mapping, address, lines });
    }

    fn lines(&mut self, names: Vec<Name>) -> Vec<Line> {
        let lines = names.into_iter().map(|Name { function, system_name, source_file, line }| {
            let mut texts = [function, system_name, source_file];
            for text in texts.iter_mut().filter(|_| self.lease.room.has_used(12)) {
                *text = text[..text.floor_char_boundary(SHORT_NAME_BYTES)].to_owned();
            }
            let bytes =
                size_of::<Function>() * 2 + texts.iter().map(String::capacity).sum::<usize>();
            let [name, system_name, source_file] = texts;
            let (function, is_new) =
                self.functions.insert_full(Function { name, system_name, source_file });
            self.lease.grow(size_of::<Line>() + if is_new { bytes } else { 0 });
            Line { function: function as u32, line }
        });
        lines.collect()
    }
}

/// Sorts them too, since a wait is counted when it ends.
fn from_start(mut moments: Vec<Moment>, start: SystemTime) -> Vec<Moment> {
    let start = clock::time_of(start).unwrap_or_else(clock::now).since(Time::ZERO);
    moments.iter_mut().for_each(|moment| moment.time = moment.time.saturating_sub(start));
    moments.sort_by_key(|moment| moment.time);
    moments
}

fn labels(counts: &Counts, thread: Thread, measure: &Measure) -> Arc<[Label]> {
    let text = |name: usize| LabelValue::Text(String::from_utf8_lossy(&counts.names[name]).into());
    let placement = &counts.placements[thread.placement];
    let labels = [
        (label::PID, thread.ids.map(|(pid, _)| LabelValue::Number(pid.into()))),
        (label::TID, thread.ids.map(|(_, tid)| LabelValue::Number(tid.into()))),
        (label::PROCESS, Some(text(thread.process_name))),
        (label::THREAD, Some(text(thread.thread_name))),
        (
            label::CGROUP,
            Some(placement.cgroup.clone()).filter(|path| !path.is_empty()).map(LabelValue::Text),
        ),
        (label::CONTAINER_ID, placement.container_id.clone().map(LabelValue::Text)),
        (label::CONTAINER, placement.container.name.clone().map(LabelValue::Text)),
        (label::IMAGE, placement.container.image.clone().map(LabelValue::Text)),
        (label::SIGN, thread.is_negative.then(|| LabelValue::Text("negative".to_owned()))),
    ];
    let kind = measure
        .label(thread.trigger)
        .map(|(key, text)| (key, Some(LabelValue::Text(text.to_owned()))));
    let mut labels: Vec<_> = (labels.into_iter().chain(kind))
        .filter_map(|(key, value)| Some(Label { key: key.to_owned(), value: value? }))
        .collect();
    let texts = String::from_utf8_lossy(thread.go_labels.map_or(&[], |at| &counts.names[at]));
    let mut texts = texts.split('\0');
    while let Some((key, value)) = texts.next().zip(texts.next()) {
        // With the prefix, no program can displace a label of ours.
        let key = format!("go_{}", key.replace(|it: char| !it.is_ascii_alphanumeric(), "_"));
        if !value.is_empty() && labels.iter().all(|it| it.key != key) {
            labels.push(Label { key, value: LabelValue::Text(value.to_owned()) });
        }
    }
    labels.into()
}
