//! Single stacks, for people or as JSON lines.

use std::{
    io::{self, Write},
    rc::Rc,
    sync::Arc,
    time::{Duration, SystemTime},
};

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value as Json};
use sframe_common::time::Time;

use super::frames::{self, NamedFrame};
use crate::{
    names::{Debuginfod, Namer, instrumentation},
    profile::Kind,
    sampler::{
        probes::{Shown, Value},
        process::{Code, Module},
        stacks::{OwnedSample, Trigger},
    },
    sys::{clock, text::printable},
};

/// A cache of names that reaches this size starts afresh.
const MAX_CACHED: usize = 100_000;
const DOWNLOAD_POLL_PERIOD: Duration = Duration::from_millis(20);

#[derive(Serialize)]
struct Hit<'a> {
    time: String,
    process: String,
    pid: u32,
    thread: String,
    tid: u32,
    probe: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<i64>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    fields: Map<String, Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
    complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop: Option<&'static str>,
    frames: Vec<&'a NamedFrame>,
}

pub struct StackPrinter {
    namer: Namer,
    named: HashMap<(u64, u64), Rc<[NamedFrame]>>,
    /// When `CLOCK_MONOTONIC` was 0.
    boot: SystemTime,
}

fn text(bytes: &[u8]) -> String {
    printable(&String::from_utf8_lossy(bytes))
}

impl StackPrinter {
    pub fn new() -> Self {
        Self {
            namer: Namer::default(),
            named: HashMap::default(),
            boot: clock::date_of(Time::ZERO),
        }
    }

    /// A file's first frame then waits for its debug file.
    pub fn ask(&mut self, debuginfod: Debuginfod) {
        self.namer.ask(debuginfod);
    }

    pub fn forget_unused(&mut self) {
        self.namer.forget_unused();
        if self.named.len() >= MAX_CACHED {
            self.named.clear();
        }
    }

    fn name(&mut self, module: &Arc<Module>, address: u64) -> Rc<[NamedFrame]> {
        let named = self.named.entry((module.id, address)).or_insert_with(|| {
            while self.namer.awaits_download(module) {
                std::thread::sleep(DOWNLOAD_POLL_PERIOD);
            }
            let names = self.namer.name(module, address);
            let address = self.namer.offset(module, address);
            let kind = match module.code {
                Code::Script { language, .. } => Kind::Script(language),
                Code::Kernel => Kind::Kernel,
                _ => Kind::Native,
            };
            let (outermost, path) = (names.len() - 1, module.path.to_string_lossy());
            let frame = |(depth, name): (usize, crate::names::Name)| {
                NamedFrame::new(
                    kind,
                    [&name.function, &name.source_file, &path],
                    name.line,
                    address,
                    depth < outermost,
                )
            };
            names.into_iter().enumerate().map(frame).collect()
        });
        let named = Rc::clone(named);
        if self.namer.awaits_listing(module, address) {
            self.named.remove(&(module.id, address));
        }
        named
    }

    /// Leaf first, without the frames that only lead to our own program.
    fn frames(&mut self, sample: &OwnedSample) -> Vec<Rc<[NamedFrame]>> {
        let frames = sample.frames.iter().map(|(module, address)| self.name(module, *address));
        let mut frames: Vec<_> = frames.collect();
        let in_kernel = frames.iter().map(|frames| &frames[0]).take_while(|frame| frame.kernel);
        frames.split_off(instrumentation(in_kernel.map(|frame| &*frame.function)))
    }

    pub fn write_hit(
        &mut self,
        hit: &OwnedSample,
        (probe, shown): (&str, &[Shown]),
        value: Option<i64>,
        as_json: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let frames = self.frames(hit);
        let date = self.boot + hit.time.since(Time::ZERO);
        let fields: Vec<_> =
            shown.iter().map(|it| (&it.field.name, it.value(&hit.fields))).collect();
        let hit = Hit {
            time: format!("{:.6}", Timestamp::try_from(date).unwrap_or_default()),
            process: text(&hit.process_name),
            pid: hit.pid,
            thread: text(&hit.thread_name),
            tid: hit.tid,
            probe,
            value,
            fields: fields
                .iter()
                .filter(|_| as_json)
                .map(|(name, value)| ((*name).clone(), json(value)))
                .collect(),
            error: fields.iter().find_map(|(_, value)| value.error()),
            complete: hit.stop.is_none(),
            stop: hit.stop.map(|stop| stop.name()),
            frames: frames.iter().flat_map(|frames| frames.iter()).collect(),
        };
        if as_json {
            serde_json::to_writer(&mut *out, &hit)?;
            return writeln!(out);
        }
        let Hit { time, process, pid, thread, tid, .. } = &hit;
        let value = value.map_or(String::new(), |value| format!(" value {value}"));
        write!(out, "{time} {process} {pid}, thread {thread} {tid}: {probe}{value}")?;
        fields.iter().try_for_each(|(name, value)| write!(out, " {name}={value}"))?;
        writeln!(out)?;
        frames::write(hit.frames.into_iter(), hit.stop, out)
    }

    /// The kernel's frames only deliver the signal, and are left out.
    pub fn write_crash(
        &mut self,
        crash: &OwnedSample,
        cause: &str,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (process, thread) = (text(&crash.process_name), text(&crash.thread_name));
        writeln!(out, "{process} {} died of {cause} in thread {thread} {}:", crash.pid, crash.tid)?;
        let frames = self.frames(crash);
        let frames = frames.iter().flat_map(|frames| frames.iter()).filter(|frame| !frame.kernel);
        frames::write(frames, crash.stop.map(|stop| stop.name()), out)
    }

    /// Threads that are in one state with one stack are listed together, blocked ones first.
    pub fn write_threads<'a>(
        &mut self,
        threads: impl Iterator<Item = &'a OwnedSample>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut groups: IndexMap<_, Vec<String>, RandomState> = IndexMap::default();
        for thread in threads {
            let state = match thread.trigger {
                Trigger::Blocked => (0, "blocked"),
                Trigger::Preempted => (1, "waiting for a CPU"),
                Trigger::Running => {
                    (3, "running; no sample caught it, and its saved registers are stale")
                }
                _ => (2, "running, sampled"),
            };
            let key = (thread.pid, state, self.frames(thread), thread.stop);
            groups.entry(key).or_default().push(format!(
                "{} {}",
                text(&thread.thread_name),
                thread.tid
            ));
        }
        groups.sort_by_key(|(pid, state, ..), threads| {
            (*pid, *state, std::cmp::Reverse(threads.len()))
        });
        for ((pid, (_, state), frames, stop), threads) in groups {
            let noun = if threads.len() == 1 { "thread" } else { "threads" };
            writeln!(
                out,
                "{} {noun} of PID {pid}, {state}: {}",
                threads.len(),
                threads.join(", ")
            )?;
            frames::write(
                frames.iter().flat_map(|it| it.iter()),
                stop.map(|stop| stop.name()),
                out,
            )?;
        }
        Ok(())
    }
}

fn json(value: &Value) -> Json {
    match value {
        Value::Number { value: number, .. } if value.is_plain_number() => {
            i64::try_from(*number).map_or(Json::from(*number as u64), Json::from)
        }
        // JSON escapes only the lowest of the characters that can steer a terminal.
        Value::Text(text) => {
            let kept = |letter: char| {
                if letter < ' ' { letter.to_string() } else { printable(&letter.to_string()) }
            };
            text.chars().map(kept).collect::<String>().into()
        }
        Value::Null | Value::Unreadable => Json::Null,
        _ => value.to_string().into(),
    }
}
