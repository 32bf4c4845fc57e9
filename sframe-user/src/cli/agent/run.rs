//! `sframe agent`: profile until told to stop, and offer each interval to the store and its readers.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;

use crate::{
    agent::{
        collection::{self, Agent, Budget, Labeller, Plan},
        kubernetes::{self, Pods},
        push::{self, Pusher},
        serve::{self, Gauges, Server},
        store::{self, Retention, Roller, Store},
    },
    cli::{
        progress,
        scope::Target,
        session::{self, Session},
        summary,
    },
    sampler::kernel::{CpuCount, Frames, Settings, support},
    sys::memory,
};

/// Nothing here is urgent, and each wake-up costs CPU time.
const TICK: Duration = Duration::from_secs(1);
/// For the last profiles to be pushed. Kubernetes kills 30 s after its SIGTERM.
const FLUSH_TIME: Duration = Duration::from_secs(5);

pub struct Options {
    pub target: Target,
    pub frequency: u32,
    pub interval: Duration,
    pub duration: Option<Duration>,
    pub store: Option<PathBuf>,
    pub store_age: Duration,
    pub store_bytes: u64,
    pub serve: Option<serve::Options>,
    pub push: Vec<push::Backend>,
    pub labels: Vec<(String, String)>,
    pub memory_limit: u64,
    pub kubernetes: Option<kubernetes::Options>,
    pub table_bytes: Option<u32>,
    pub force: bool,
    pub off_cpu: bool,
    pub go_labels: Vec<String>,
    pub least_privilege: bool,
    pub frames: Frames,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    memory::keep_small();
    let target = &options.target;
    if options.least_privilege {
        support::give_up_needless_admin()?;
    }
    let period = Duration::from_secs(1) / options.frequency;
    let cpu_bytes = CpuCount::here()?.bytes(collection::needs(period, options.off_cpu, false));
    let budget = Budget::new(options.memory_limit, options.table_bytes, cpu_bytes)?;
    let settings = Settings {
        scope: target.scope()?,
        table_bytes: budget.table_bytes,
        force: options.force,
        frames: options.frames,
    };
    if options.store.is_none() && options.serve.is_none() && options.push.is_empty() {
        log::warn!(
            "the profiles go nowhere: give --store, --listen, --pyroscope, --parca or --otlp"
        );
    }
    let server = options.serve.map(Server::bind).transpose()?;
    let mut session = Session::new()?.ticking(TICK);
    // The two stores share what is allowed.
    let count = 1 + u64::from(options.off_cpu);
    let retention = Retention {
        age: options.store_age,
        disk_bytes: options.store_bytes / count,
        memory_bytes: match options.store {
            Some(_) => budget.store_bytes(),
            None => budget.store_bytes().min(options.store_bytes),
        } / count,
        sum_bytes: budget.sum_bytes(),
    };
    let open = |path: Option<&Path>| Store::open(path, retention).map(Arc::new);
    let store = open(options.store.as_deref())?;
    let off_cpu_path = options.store.as_ref().map(|it| it.join(store::OFF_CPU_FOLDER));
    let off_cpu_store = options.off_cpu.then(|| open(off_cpu_path.as_deref())).transpose()?;
    let stores: Vec<_> = [&store].into_iter().chain(&off_cpu_store).cloned().collect();
    let start = |target: &push::Backend, store: &Arc<Store>| {
        Pusher::start(target.clone(), Arc::clone(store))
    };
    let pushers =
        options.push.iter().flat_map(|target| stores.iter().map(move |it| start(target, it)));
    let pushers = pushers.collect::<Result<Vec<_>>>()?;
    let cluster = options.kubernetes;
    let pods = cluster.as_ref().map(|it| Pods::watch(it, options.interval)).transpose()?;
    // In a pod, the host name is the pod's.
    let host = cluster.map_or_else(
        || rustix::system::uname().nodename().to_string_lossy().into_owned(),
        |cluster| cluster.node,
    );
    let plan = Plan {
        period,
        interval: options.interval,
        budget,
        labeller: Labeller { host, pods: pods.clone(), fixed: options.labels },
        store,
        off_cpu_store,
        go_labels: options.go_labels,
    };
    let agent = Agent::start(&settings, plan)?;
    let roller = Roller::start(stores)?;
    if let Some(server) = server {
        let push = pushers.iter().map(Pusher::gauge).collect();
        let address = server.start(Gauges { agent: agent.handle(), pods, push })?;
        progress::say(&format!("Listening on {address}"));
    }
    progress::announce(target, &format!("at {} Hz", options.frequency), options.duration);
    session.launch(target)?;

    let goes_on =
        || !(agent.has_failed() || matches!(target, Target::Pids(_)) && agent.has_no_processes());
    let status = session.run(options.duration, goes_on).await;
    let stats = agent.stop();
    session.end_command().await;
    push::flush(pushers, FLUSH_TIME);
    drop(roller);
    summary::summarise(&[], &stats?, None);
    Ok(session::exit_code(status?))
}
