//! The Firefox Profiler's processed format: every sample, with its time and its thread.

use std::{io::Write, time::Duration};

use anyhow::{Context as _, Result};
use foldhash::HashMap;
use fxprof_processed_profile::{
    self as firefox, CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo,
    ProcessHandle, StackHandle, ThreadHandle, Timestamp, WeightType,
};

use crate::{
    profile::{Kind, Moment, Profile, Sample, label},
    runtimes::LANGUAGES,
    sys::text::printable,
};

/// The viewer needs one, even where no timer took the samples.
const NOMINAL_INTERVAL: Duration = Duration::from_millis(1);

struct Writer<'a> {
    profile: &'a Profile,
    out: firefox::Profile,
    categories: HashMap<Kind, CategoryHandle>,
    processes: HashMap<u32, ProcessHandle>,
    threads: HashMap<(u32, u32), ThreadHandle>,
}

pub fn write(profile: &Profile, file: &mut dyn Write) -> Result<()> {
    let moments = profile.timeline.as_ref().context(
        "only `sframe record` and `sframe trace` have the samples' times that a .json timeline needs",
    )?;
    let is_timed = profile.period_type.unit == "nanoseconds" && profile.period > 1;
    let interval =
        if is_timed { Duration::from_nanos(profile.period as u64) } else { NOMINAL_INTERVAL };
    let mut out = firefox::Profile::new("sframe", profile.start.into(), interval.into());
    out.set_symbolicated(true);
    let categories =
        [Kind::Native, Kind::Kernel].into_iter().chain(LANGUAGES.iter().map(|it| Kind::Script(it)));
    let categories = categories.map(|kind| {
        let (name, colour) = match kind {
            Kind::Native => ("User", CategoryColor::Yellow),
            Kind::Kernel => ("Kernel", CategoryColor::Orange),
            Kind::Script(language) => (language.name, CategoryColor::Green),
        };
        (kind, out.add_category(name, colour))
    });
    let categories = categories.collect();
    let (processes, threads) = Default::default();
    let mut writer = Writer { profile, out, categories, processes, threads };

    let mut known = vec![None; profile.samples.len()];
    let mut owed_nanoseconds = HashMap::<_, i64>::default();
    for &Moment { time, sample: index, value } in moments {
        let (sample, time) = (&profile.samples[index as usize], timestamp(time));
        let (thread, stack) =
            *known[index as usize].get_or_insert_with(|| writer.place(sample, time));
        let is_running =
            profile.period_type.name == "cpu" || sample.text_label("state") == Some("running");
        let weight = if profile.shows_time() {
            // Weights are whole milliseconds. What is rounded off goes to the stack's next sample.
            let owed = owed_nanoseconds.entry(index).or_default();
            *owed = owed.saturating_add(value);
            std::mem::replace(owed, *owed % 1_000_000) / 1_000_000
        } else if profile.sample_types[0].name == "hits" {
            profile.period
        } else if profile.sample_types.len() > 1 {
            1
        } else {
            value.saturating_abs()
        };
        let cpu = if is_running { CpuDelta::from_nanos(value as u64) } else { CpuDelta::ZERO };
        writer.out.add_sample(thread, time, stack, cpu, weight.try_into().unwrap_or(i32::MAX));
    }
    Ok(serde_json::to_writer(file, &writer.out)?)
}

fn timestamp(since_start: Duration) -> Timestamp {
    Timestamp::from_nanos_since_reference(since_start.as_nanos() as u64)
}

impl Writer<'_> {
    fn place(&mut self, sample: &Sample, time: Timestamp) -> (ThreadHandle, Option<StackHandle>) {
        let Self { profile, out, .. } = self;
        let id = |key| sample.number_label(key).unwrap_or(0) as u32;
        let name = |key| printable(sample.text_label(key).unwrap_or_default());
        let (pid, tid) = (id(label::PID), id(label::TID));
        let process = *self.processes.entry(pid).or_insert_with(|| out.add_process("", pid, time));
        let thread = *(self.threads.entry((pid, tid)))
            .or_insert_with(|| out.add_thread(process, tid, time, pid == tid));
        // The name after an exec replaces the one before it.
        out.set_process_name(process, &name(label::PROCESS));
        out.set_thread_name(thread, &name(label::THREAD));
        if profile.shows_time() {
            out.set_thread_samples_weight_type(thread, WeightType::TracingMs);
        }

        let frames: Vec<_> = (profile.frames(sample).rev())
            .map(|frame| FrameInfo {
                frame: Frame::Label(
                    out.intern_string(&printable(&frame.function.title(frame.kind))),
                ),
                category_pair: self.categories[&frame.kind].into(),
                flags: FrameFlags::empty(),
            })
            .collect();
        (thread, out.intern_stack_frames(thread, frames.into_iter()))
    }
}
