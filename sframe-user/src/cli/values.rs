//! Arguments that subcommands share, and the spellings of their values.

use std::{path::PathBuf, time::Duration};

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::{
    profile::output::Format,
    sampler::{
        kernel::{self, MAX_TABLE_BYTES, MIN_TABLE_BYTES},
        process,
    },
};

pub fn pid(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().ok().filter(|pid| *pid > 0).ok_or("give a process id, such as 1234")
}

/// Those of one PID, or of one name.
#[derive(Clone)]
pub struct Processes(pub Vec<u32>);

pub fn processes(text: &str) -> Result<Processes, &'static str> {
    let name = text.trim();
    if name.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
        return pid(name).map(|pid| Processes(vec![pid]));
    }
    let pids = Some(process::processes_called(name)).filter(|pids| !pids.is_empty());
    pids.map(Processes)
        .ok_or("no running process has that name; give a name or a process id, such as 1234")
}

pub fn frequency(text: &str) -> Result<u32, String> {
    let limit = kernel::max_frequency();
    text.parse().ok().filter(|hertz| (1..=limit).contains(hertz)).ok_or_else(|| {
        format!("give a rate from 1 to {limit} Hz, the limit in kernel.perf_event_max_sample_rate")
    })
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    crate::sys::duration::parse(text)
        .filter(|duration| !duration.is_zero())
        .ok_or("give a time above 0, such as 10, 500ms, 30s or 5m")
}

pub fn duration_or_zero(text: &str) -> Result<Duration, &'static str> {
    if text.trim_end_matches(char::is_alphabetic) == "0" {
        Ok(Duration::ZERO)
    } else {
        duration(text)
    }
}

pub fn size(text: &str) -> Option<u64> {
    // Kubernetes writes 256Mi.
    parse_size::Config::new().with_binary().parse_size(text.trim().trim_end_matches('i')).ok()
}

pub fn size_of_at_least(least: u64) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| {
        (size(text).filter(|bytes| *bytes >= least))
            .ok_or_else(|| format!("give a size of at least {}M, such as 256M", least >> 20))
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    let (key, value) = pair.ok_or("give a label and its value, such as service=api")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub fn table_bytes(text: &str) -> Result<u32, String> {
    let bytes = size(text).and_then(|bytes| bytes.try_into().ok());
    bytes.filter(|bytes| (MIN_TABLE_BYTES..=MAX_TABLE_BYTES).contains(bytes)).ok_or_else(|| {
        format!("give a size from {}M to {}G", MIN_TABLE_BYTES >> 20, MAX_TABLE_BYTES >> 30)
    })
}

pub fn output() -> impl TypedValueParser<Value = (PathBuf, Format)> {
    PathBufValueParser::new().try_map(|path| Format::of_path(&path).map(|format| (path, format)))
}

/// For what has no sample times.
pub fn output_of_totals() -> impl TypedValueParser<Value = (PathBuf, Format)> {
    output().try_map(|(path, format)| match format {
        Format::Timeline => {
            Err("only `record`, `trace` and `latency` write timelines: use .pb.gz, .folded, .svg or .html")
        }
        _ => Ok((path, format)),
    })
}

/// Keys are held to what every backend takes.
pub fn fixed_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = label(text)?;
    let (key, value) = (key.trim(), value.trim());
    let is_name = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if !is_name {
        return Err(format!(
            "the key {key:?} must start with a letter, and have only letters, digits and _"
        ));
    }
    if value.is_empty() {
        return Err(format!("the label {key} has no value"));
    }
    Ok((key.to_owned(), value.to_owned()))
}
