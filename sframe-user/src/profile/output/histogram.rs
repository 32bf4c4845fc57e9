//! The times of calls, for people.

use std::{
    io::{self, Write},
    time::Duration,
};

use indicatif::HumanCount;

use crate::{profile::Latency, sys::duration};

const BAR_WIDTH: u64 = 40;

pub fn time(nanos: u64) -> String {
    duration::round(Duration::from_nanos(nanos))
}

/// As in `1 call` and `1,200 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub fn write(latency: &Latency, out: &mut impl Write) -> io::Result<()> {
    let Latency { probe, calls, histogram, .. } = latency;
    writeln!(out, "{probe}: {}, {} in all", counted(*calls, "call"), time(latency.total_ns))?;
    if *calls > 0 {
        let [p50, p90, p99, p999, max] =
            [latency.p50_ns, latency.p90_ns, latency.p99_ns, latency.p999_ns, latency.max_ns]
                .map(time);
        let mean = duration::round(latency.mean());
        writeln!(out, "    mean {mean}  p50 {p50}  p90 {p90}  p99 {p99}  p99.9 {p999}  max {max}")?;
    }
    let most = histogram.iter().map(|bar| bar.calls).max().unwrap_or(0);
    let width = HumanCount(most).to_string().len();
    for bar in histogram {
        let (from, to, calls) =
            (time(bar.from_ns), time(bar.to_ns), HumanCount(bar.calls).to_string());
        let drawn = "#".repeat((bar.calls * BAR_WIDTH).div_ceil(most) as usize);
        writeln!(
            out,
            "{}",
            format!("    {from:>6} to {to:>6}  {calls:>width$}  {drawn}").trim_end()
        )?;
    }
    if latency.never_returned > 0 {
        let calls = counted(latency.never_returned, "more call");
        writeln!(out, "    {calls} left by an exception, a jump or an exit, and had no time")?;
    }
    if let Some(oldest) = &latency.oldest_open {
        let (calls, age) = (counted(latency.open, "more call"), time(oldest.age_ns));
        writeln!(
            out,
            "    {calls} still open, the oldest for {age}: see thread {} in `sframe stack -p {}`",
            oldest.tid, oldest.pid
        )?;
    }
    writeln!(out)
}
