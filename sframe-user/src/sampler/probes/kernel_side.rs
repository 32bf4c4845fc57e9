//! Tracepoints and kprobes.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use sframe_common::config::Probe;

use super::{Site, arguments, suggest::not_found};
use crate::sampler::kernel::{Point, Tracefs};

pub fn tracepoint(group: &str, name: &str, argument: Option<usize>) -> Result<Site> {
    let (tracefs, event) = (Tracefs::open()?, format!("{group}/{name}"));
    let Ok(id) = tracefs.id(&event) else {
        let events = tracefs.read("available_events")?;
        return Err(not_found(
            "tracepoint",
            &format!("{group}:{name}"),
            events.lines().map(str::to_owned),
        ));
    };
    let value = match argument {
        Some(argument) => {
            arguments::of_tracepoint(&tracefs.read(&format!("events/{event}/format"))?, argument)?
        }
        None => Probe::default(),
    };
    Ok(Site { point: Point::Tracepoint { id }, value })
}

pub fn kprobe(function: &str, argument: Option<usize>) -> Result<Site> {
    let has_kprobes = Path::new("/sys/bus/event_source/devices/kprobe").exists();
    ensure!(has_kprobes, "this kernel has no kprobes (CONFIG_KPROBE_EVENTS): try a tracepoint");
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let functions = symbols.lines().filter_map(|line| {
        let mut fields = line.split_whitespace().skip(1);
        fields.next().filter(|kind| "tTwW".contains(kind)).and(fields.next())
    });
    if !symbols.is_empty() && !functions.clone().any(|name| name == function) {
        return Err(not_found("kernel function", function, functions.map(str::to_owned)));
    }
    Ok(Site {
        point: Point::Kernel { function: function.to_owned() },
        value: arguments::of_function(argument)?,
    })
}
