//! How long a probe's calls took.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use sframe_common::probe::calls::{Times, start_of_bucket};

use crate::sampler::{process, stacks::Sampler};

/// `--json` writes this. Times are in nanoseconds.
#[derive(Default, Serialize)]
pub struct Latency {
    pub probe: String,
    /// Those that have returned. All else but the last three is of these.
    pub calls: u64,
    pub total_ns: u64,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub max_ns: u64,
    /// By powers of two, from the first that has calls to the last.
    pub histogram: Vec<Bar>,
    /// Calls that an exception, a `longjmp`, a jump or their thread's end has left.
    pub never_returned: u64,
    /// Calls whose thread was still there at the end.
    pub open: u64,
    pub oldest_open: Option<OpenCall>,
}

#[derive(Serialize)]
pub struct Bar {
    pub from_ns: u64,
    pub to_ns: u64,
    pub calls: u64,
}

#[derive(Serialize)]
pub struct OpenCall {
    pub pid: u32,
    pub tid: u32,
    pub age_ns: u64,
}

impl Latency {
    /// Those of a sampler that has stopped. `probes` has a name for each label.
    pub fn read_all(sampler: &Sampler, probes: &[String]) -> Result<Vec<Self>> {
        let (programs, end) = sampler.remains();
        let read = |(name, label): (&String, u32)| Ok(Self::of(name, &programs.times(label)?));
        let mut all = probes.iter().zip(0..).map(read).collect::<Result<Vec<_>>>()?;
        programs.each_open_call(|call| {
            let Some(latency) = all.get_mut(call.label as usize).filter(|_| call.since < end)
            else {
                return;
            };
            if !process::is_running(call.tid) {
                latency.never_returned += 1;
                return;
            }
            latency.open += 1;
            let age_ns = end.nanos - call.since.nanos;
            if latency.oldest_open.as_ref().is_none_or(|oldest| oldest.age_ns < age_ns) {
                latency.oldest_open = Some(OpenCall { pid: call.pid, tid: call.tid, age_ns });
            }
        })?;
        all.sort_by_key(|latency| std::cmp::Reverse(latency.total_ns));
        Ok(all)
    }

    fn of(probe: &str, times: &Times) -> Self {
        let buckets =
            times.buckets.as_flattened().iter().enumerate().filter(|(_, calls)| **calls > 0);
        let buckets: Vec<_> = buckets
            .map(|(at, calls)| (start_of_bucket(at)..start_of_bucket(at + 1), *calls))
            .collect();
        let calls: u64 = buckets.iter().map(|(_, calls)| calls).sum();
        let max_ns = buckets.last().map_or(0, |(last, _)| times.longest.max(last.start));
        let per_mille = |share: u64| {
            let mut left = (calls * share).div_ceil(1000);
            let mut has_it = |calls: u64| {
                calls >= left || {
                    left -= calls;
                    false
                }
            };
            buckets
                .iter()
                .find(|it| has_it(it.1))
                .map_or(0, |(it, _)| it.start.midpoint(it.end).min(max_ns))
        };
        let power = |nanos: u64| nanos.max(1).ilog2();
        let bar = |exponent: u32| Bar {
            from_ns: 1 << exponent,
            to_ns: 2 << exponent,
            calls: buckets
                .iter()
                .filter(|(it, _)| power(it.start) == exponent)
                .map(|it| it.1)
                .sum(),
        };
        let powers =
            buckets.first().zip(buckets.last()).map(|(a, z)| power(a.0.start)..=power(z.0.start));
        Self {
            probe: probe.to_owned(),
            calls,
            total_ns: times.total,
            p50_ns: per_mille(500),
            p90_ns: per_mille(900),
            p99_ns: per_mille(990),
            p999_ns: per_mille(999),
            max_ns,
            histogram: powers.into_iter().flatten().map(bar).collect(),
            never_returned: times.abandoned,
            ..Self::default()
        }
    }

    pub fn was_called(&self) -> bool {
        self.calls + self.never_returned + self.open > 0
    }

    pub fn mean(&self) -> Duration {
        Duration::from_nanos(self.total_ns / self.calls.max(1))
    }
}

#[cfg(test)]
mod tests {
    use sframe_common::probe::calls::bucket_of;

    use super::*;

    #[test]
    fn percentiles_are_within_a_thirtieth() {
        let mut times: Times = bytemuck::Zeroable::zeroed();
        (1..=1000)
            .for_each(|micros| times.buckets.as_flattened_mut()[bucket_of(micros * 1000)] += 1);
        times.longest = 1_000_000;
        let latency = Latency::of("", &times);
        for (found, micros) in [
            (latency.p50_ns, 500),
            (latency.p90_ns, 900),
            (latency.p99_ns, 990),
            (latency.max_ns, 1000),
        ] {
            assert!(found.abs_diff(micros * 1000) <= micros * 1000 / 30, "{found} for {micros}");
        }
        assert_eq!(latency.histogram.iter().map(|bar| bar.calls).sum::<u64>(), 1000);
        assert_eq!((latency.histogram[0].from_ns, latency.histogram.len()), (512, 11));
    }
}
