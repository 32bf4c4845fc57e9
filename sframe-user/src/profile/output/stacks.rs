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
use sframe_common::time::Time;

use crate::{
    names::{Debuginfod, Namer, instrumentation},
    profile::{Kind, mark},
    sampler::{
        process::{Code, Module},
        stacks::{OwnedSample, Trigger},
    },
    sys::{clock, text::printable},
};

/// A cache of names that reaches this size starts afresh.
const MAX_CACHED: usize = 100_000;
const DOWNLOAD_POLL_PERIOD: Duration = Duration::from_millis(20);

#[derive(Serialize, PartialEq, Eq, Hash)]
struct NamedFrame {
    function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    module: String,
    address: u64,
    inlined: bool,
    kernel: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<&'static str>,
    #[serde(skip)]
    mark: &'static str,
}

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
            let language = match module.code {
                Code::Script { language, .. } => Some(language),
                _ => None,
            };
            let kernel = matches!(module.code, Code::Kernel);
            let kind =
                language.map_or(if kernel { Kind::Kernel } else { Kind::Native }, Kind::Script);
            let outermost = names.len() - 1;
            let frame = |(depth, name): (usize, crate::names::Name)| NamedFrame {
                function: printable(&name.function),
                file: (!name.source_file.is_empty()).then(|| printable(&name.source_file)),
                line: (name.line != 0).then_some(name.line),
                module: printable(&module.path.to_string_lossy()),
                address,
                inlined: depth < outermost,
                kernel,
                language: language.map(|it| it.name),
                mark: kind.mark(),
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
        probe: &str,
        value: Option<i64>,
        as_json: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let frames = self.frames(hit);
        let date = self.boot + hit.time.since(Time::ZERO);
        let hit = Hit {
            time: format!("{:.6}", Timestamp::try_from(date).unwrap_or_default()),
            process: text(&hit.process_name),
            pid: hit.pid,
            thread: text(&hit.thread_name),
            tid: hit.tid,
            probe,
            value,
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
        writeln!(out, "{time} {process} {pid}, thread {thread} {tid}: {probe}{value}")?;
        write_frames(&frames, hit.stop, out)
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
                Trigger::Counter | Trigger::Probe(_) => (2, "running, sampled"),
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
            write_frames(&frames, stop.map(|stop| stop.name()), out)?;
        }
        Ok(())
    }
}

fn write_frames(
    frames: &[Rc<[NamedFrame]>],
    stop: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    for frame in frames.iter().flat_map(|frames| frames.iter()) {
        write!(out, "    {}{}", frame.function, frame.mark)?;
        match (&frame.file, frame.line) {
            (Some(file), Some(line)) => {
                writeln!(out, "  {file}:{line}{}", if frame.inlined { " (inlined)" } else { "" })?
            }
            _ if frame.kernel => writeln!(out)?,
            _ => writeln!(out, "  ({})", frame.module)?,
        }
    }
    if let Some(stop) = stop {
        writeln!(out, "    {}", mark::incomplete(stop))?;
    }
    writeln!(out)
}
