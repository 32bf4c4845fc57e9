//! The agent's own figures, for Prometheus.

use anyhow::Result;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use rustix::time::{ClockId, clock_gettime};
use sframe_common::{rule::Source, stop::Stop};

use crate::{
    agent::{collection::Handle, kubernetes::Pods, push},
    sampler::stacks::Stats,
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The parts of the agent that the server reads.
pub struct Gauges {
    pub agent: Handle,
    pub pods: Option<Pods>,
    pub push: Vec<push::Gauge>,
}

pub fn encode(sources: &Gauges) -> Result<String> {
    let status = sources.agent.status();
    let mut all = Metrics(Registry::default());
    all.sampling(&status.stats);

    all.counter("sframe_intervals", "Intervals finished", status.intervals);
    let store = &sources.agent.store;
    all.counter("sframe_store_failed_writes", "Intervals not stored", status.failed_writes);
    all.counter("sframe_store_damaged_files", "Stored files found damaged", store.damaged());
    all.pushing(&sources.push);

    all.gauge("sframe_healthy", "1 while samples reach the store", status.fault.is_none().into());
    if let Some(pods) = &sources.pods {
        let is_up = pods.is_connected().into();
        all.gauge("sframe_kubernetes_connected", "1 while the watch on pods is up", is_up);
    }
    all.gauge("sframe_memory_limit_bytes", "The value of --memory-limit", status.memory_limit);
    all.gauge("sframe_shed_level", "Detail shed to fit the limit; 0 is none", status.shed as u64);
    all.gauge("process_resident_memory_bytes", "Resident memory", status.resident_bytes);
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    let cpu = ConstCounter::new(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9);
    all.0.register("process_cpu_seconds", "The agent's own CPU time", cpu);

    let mut page = String::new();
    text::encode(&mut page, &all.0)?;
    Ok(page)
}

/// Filled anew for each scrape, so that nothing is kept up to date in between.
struct Metrics(Registry);

type OneLabel = [(&'static str, &'static str); 1];

impl Metrics {
    fn sampling(&mut self, stats: &Stats) {
        self.counter("sframe_samples", "Samples taken", stats.samples);
        self.counter("sframe_complete_samples", "Samples with a whole stack", stats.complete);
        // Every reason is there from the start, or `increase` would miss its first samples.
        let stops = Stop::ALL.iter().map(|stop| stop.name());
        let stops = stops.map(|name| (name, stats.stops.get(name).copied().unwrap_or(0)));
        self.counters("sframe_incomplete_samples", "Samples cut short", "reason", stops);
        self.counter("sframe_lost_samples", "Samples lost to a full buffer", stats.lost);
        let finished = stats.finished_in_userspace;
        self.counter("sframe_userspace_walks", "Walks that the kernel handed over", finished);
        let frames = Source::ALL.map(|source| (source.name(), stats.frames.from(source)));
        self.counters("sframe_frames", "User frames, by their rule's origin", "source", frames);
        let (resynchronisations, untracked) = (stats.resynchronisations, stats.untracked_processes);
        self.counter("sframe_resynchronisations", "Losses of process events", resynchronisations);
        self.counter("sframe_untracked_processes", "Processes with no room in a map", untracked);
        self.counter("sframe_evicted_pages", "Pages of unwind rows evicted", stats.evicted_pages);
        self.gauge("sframe_table_bytes", "Unwind rows in the kernel", stats.table_bytes);
        self.gauge("sframe_map_bytes", "Memory of the BPF maps", stats.map_bytes);
    }

    fn pushing(&mut self, gauges: &[push::Gauge]) {
        const KEY: &str = "target";
        let targets: Vec<_> = gauges.iter().map(push::Gauge::read).collect();
        let each =
            |of: fn(&push::Throughput) -> u64| targets.iter().map(move |it| (it.target, of(it)));
        let (profiles, bytes) = (each(|it| it.queued_profiles), each(|it| it.queued_bytes));
        self.gauges("sframe_push_queued_profiles", "Profiles not yet sent", KEY, profiles);
        self.gauges("sframe_push_queued_bytes", "Their size in the store", KEY, bytes);
        let (requests, bytes) = (each(|it| it.sent_requests), each(|it| it.sent_bytes));
        self.counters("sframe_push_requests", "Requests accepted", KEY, requests);
        self.counters("sframe_push_sent_bytes", "Their compressed bodies", KEY, bytes);
        let (retries, dropped) = (each(|it| it.retries), each(|it| it.dropped_profiles));
        self.counters("sframe_push_retries", "Attempts to be repeated", KEY, retries);
        self.counters("sframe_push_dropped_profiles", "Profiles not sent whole", KEY, dropped);
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstGauge::new(value as i64));
    }

    fn counters(
        &mut self,
        name: &str,
        help: &str,
        key: &'static str,
        values: impl IntoIterator<Item = (&'static str, u64)>,
    ) {
        let family = Family::<OneLabel, Counter>::default();
        for (label, value) in values {
            family.get_or_create(&[(key, label)]).inc_by(value);
        }
        self.0.register(name, help, family);
    }

    fn gauges(
        &mut self,
        name: &str,
        help: &str,
        key: &'static str,
        values: impl IntoIterator<Item = (&'static str, u64)>,
    ) {
        let family = Family::<OneLabel, Gauge>::default();
        for (label, value) in values {
            family.get_or_create(&[(key, label)]).inc_by(value as i64);
        }
        self.0.register(name, help, family);
    }
}
