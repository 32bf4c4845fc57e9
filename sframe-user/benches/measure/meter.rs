//! The kernel's own account of a process's BPF programs and memory.

use std::{collections::BTreeMap, fs, time::Duration};

use anyhow::{Context as _, Result};

pub const MEBIBYTE: f64 = 1048576.0;

const PERF_EVENT_PROGRAM: &str = "prog_type:\t7\n";

/// The sum of a field over a process's distinct BPF objects whose descriptions contain `kind`.
fn sum_over_objects(pid: u32, kind: &str, id_key: &str, key: &str) -> Result<u64> {
    let mut by_id = BTreeMap::new();
    for descriptor in fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten() {
        let info = fs::read_to_string(descriptor.path()).unwrap_or_default();
        let field =
            |key| info.lines().find_map(|it| it.strip_prefix(key)?.trim().parse::<u64>().ok());
        by_id.extend(field(id_key).zip(field(key)).filter(|_| info.contains(kind)));
    }
    Ok(by_id.values().sum())
}

/// What a process's programs for perf events have done so far.
pub struct Ticks {
    pub count: u64,
    pub nanoseconds: u64,
}

pub fn ticks(pid: u32) -> Result<Ticks> {
    let sum = |key| sum_over_objects(pid, PERF_EVENT_PROGRAM, "prog_id:", key);
    Ok(Ticks { count: sum("run_cnt:")?, nanoseconds: sum("run_time_ns:")? })
}

pub fn run_time_of_programs(pid: u32) -> Result<Duration> {
    sum_over_objects(pid, "prog_type:", "prog_id:", "run_time_ns:").map(Duration::from_nanos)
}

pub fn map_bytes(pid: u32) -> Result<u64> {
    sum_over_objects(pid, "map_type:", "map_id:", "memlock:")
}

/// Heap and stacks.
pub fn anonymous_mebibytes(pid: u32) -> Result<f64> {
    status_mebibytes(pid, "RssAnon:")
}

pub fn status_mebibytes(pid: u32, key: &'static str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let size = status.lines().find_map(|line| line.strip_prefix(key)).context(key)?;
    Ok(size.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}
