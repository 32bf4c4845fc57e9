//! Tracepoints and kprobes.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Result, ensure};
use sframe_common::probe::space;

use super::{
    arguments::{self, Convention},
    found::{Found, Kind},
    suggest::select,
};
use crate::sampler::kernel::{Point, Tracefs};

/// `pattern` is for `GROUP:NAME`.
pub fn tracepoints(pattern: &str) -> Result<Vec<Found>> {
    let tracefs = Tracefs::open()?;
    let events = tracefs.read("available_events")?;
    let selected = select("tracepoint", pattern, events.lines())?;
    selected.into_iter().map(|event| tracepoint(&tracefs, event)).collect()
}

pub fn tracepoint(tracefs: &Tracefs, event: &str) -> Result<Found> {
    let folder = event.replace(':', "/");
    let format = tracefs.read(&format!("events/{folder}/format"))?;
    let fields = arguments::of_tracepoint(&format, event.starts_with("syscalls:"));
    let point = Point::Tracepoint { id: tracefs.id(&folder)? };
    Ok(Found::new(&format!("tracepoint:{event}"), fields, Kind::Point(point)))
}

pub fn kprobes(pattern: &str) -> Result<Vec<Found>> {
    let has_kprobes = Path::new("/sys/bus/event_source/devices/kprobe").exists();
    ensure!(has_kprobes, "this kernel has no kprobes (CONFIG_KPROBE_EVENTS): try a tracepoint");
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let functions = symbols.lines().filter_map(|line| {
        let mut fields = line.split_whitespace().skip(1);
        fields.next().filter(|kind| "tTwW".contains(kind)).and(fields.next())
    });
    // These are the padding before a function, and parts that are only jumped to.
    let functions = functions.filter(|name| !name.starts_with("__pfx_") && !name.contains(".cold"));
    let selected = match &*symbols {
        "" => BTreeSet::from([pattern]),
        _ => select("kernel function", pattern, functions)?,
    };
    let found = |name: &str| {
        let kind = Kind::KernelFunction(name.to_owned());
        Found::new(&format!("kprobe:{name}"), Convention::C.fields(space::ANY), kind)
    };
    Ok(selected.into_iter().map(found).collect())
}
