//! Names the intake's locations, and makes a profile of its counts.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::{Duration, SystemTime},
};

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexSet;

use super::{
    Function, Intake, Label, LabelValue, Line, Location, Mapping, Measure, Moment, Profile, Sample,
    intake::{Counts, Message, Thread},
    label, mappings, mark,
};
use crate::{
    names::{Debuginfod, Detail, Name, Namer, instrumentation},
    process::{Code, Module},
    stacks::Trigger,
};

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
    counts: Counts,
    measure: Measure,
}

impl Recorder {
    pub fn new() -> (Intake, Self) {
        let (sender, intake) = mpsc::channel();
        let recorder = Self {
            intake,
            namer: Namer::default(),
            locations: Vec::new(),
            unnamed: Vec::new(),
            functions: IndexSet::default(),
            mappings: IndexSet::default(),
            known_mappings: HashMap::default(),
            counts: Counts::default(),
            measure: Measure::default(),
        };
        (Intake::new(sender), recorder)
    }

    /// Names the addresses that have come in since the last call, and lets go of their files.
    pub fn name_new_locations(&mut self) {
        // Collected first, so that a busy intake cannot keep us here.
        for message in self.intake.try_iter().collect::<Vec<_>>() {
            self.take(message);
        }
        self.name_unnamed(false);
        self.namer.forget_unused();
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
        for (location, module) in std::mem::take(&mut self.unnamed) {
            let address = self.locations[location].address;
            if self.namer.expects_better(&module, address) && !is_last_chance {
                self.unnamed.push((location, module));
            } else {
                let names = self.namer.name(&module, address);
                self.locations[location].lines = self.lines(names);
            }
        }
    }

    /// Waits until the intake is dropped.
    pub fn finish(mut self, timing: Timing) -> Profile {
        while let Ok(message) = self.intake.recv() {
            self.take(message);
        }
        self.name_unnamed(true);
        let (period, period_type) = self.measure.period(timing.period);
        let mut profile = Profile {
            start: timing.start,
            duration: timing.duration,
            period,
            period_type,
            sample_types: self.measure.sample_types(),
            samples: self.samples(),
            timeline: self.counts.timeline.map(|moments| from_start(moments, timing.start)),
            locations: self.locations,
            functions: self.functions.into_iter().collect(),
            mappings: self.mappings.into_iter().collect(),
        };
        mappings::put_main_program_first(&mut profile);
        profile
    }

    /// As `finish`, but `next` takes this recorder's place, and the symbols that it has read.
    pub fn hand_over(&mut self, mut next: Self, timing: Timing) -> Profile {
        while let Ok(message) = self.intake.recv() {
            self.take(message);
        }
        self.name_unnamed(true);
        self.namer.forget_unused();
        std::mem::swap(&mut self.namer, &mut next.namer);
        std::mem::replace(self, next).finish(timing)
    }

    fn samples(&self) -> Vec<Sample> {
        let (counts, values) = (&self.counts, self.measure.sample_types().len());
        let kernel_function = |location: &u32| {
            let Location { mapping, lines, .. } = &self.locations[*location as usize];
            let line = lines.first().filter(|_| {
                mapping.is_some_and(|mapping| self.mappings[mapping as usize].is_kernel())
            })?;
            Some(&*self.functions[line.function as usize].name)
        };
        let mut labels_of = HashMap::default();
        let samples = counts.by_thread_and_stack.iter().map(|(&(thread, stack), totals)| {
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
            Message::Done(counts) => self.counts = *counts,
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
            let function = Function { name: function, system_name, source_file };
            Line { function: self.functions.insert_full(function).0 as u32, line }
        });
        lines.collect()
    }
}

/// Sorts them too, since a wait is counted when it ends.
fn from_start(mut moments: Vec<Moment>, start: SystemTime) -> Vec<Moment> {
    let now = Duration::from_nanos(crate::kernel::now());
    let start = now.saturating_sub(start.elapsed().unwrap_or_default());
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
    ];
    let kind = measure
        .label(thread.trigger)
        .map(|(key, text)| (key, Some(LabelValue::Text(text.to_owned()))));
    labels
        .into_iter()
        .chain(kind)
        .filter_map(|(key, value)| Some(Label { key: key.to_owned(), value: value? }))
        .collect()
}
