//! Tells which pod a sample comes from, by a watch on one node's pods.

mod index;
mod pod;
#[cfg(test)]
mod tests;
mod watch;

use std::{
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result, ensure};
use kube::{Client, Config, config::Kubeconfig};
use parking_lot::Mutex;

use self::{index::Index, pod::ChosenLabels};
use crate::{http, user::with_own_rights};

#[derive(Clone, Debug)]
pub struct Options {
    pub node: String,
    /// `None` for the service account of the pod that we run in.
    pub kubeconfig: Option<PathBuf>,
    /// The keys of the pod labels to copy.
    pub pod_labels: Vec<String>,
}

#[derive(Clone)]
pub struct Pods(Arc<Mutex<Known>>);

struct Known {
    index: Index,
    is_connected: bool,
}

impl Pods {
    /// Starts the watch. Only bad options fail, never an absent server.
    /// Samples are labelled up to `interval` after they were taken.
    pub fn watch(options: &Options, interval: Duration) -> Result<Self> {
        let index = Index::new(ChosenLabels::new(&options.pod_labels)?, interval);
        let pods = Self(Arc::new(Mutex::new(Known { index, is_connected: false })));
        let (options, theirs, (tell, outcome)) = (options.clone(), pods.clone(), mpsc::channel());
        let watch = async move {
            let client = client(&options).map_err(|error| tell.send(Err(error))).ok()?;
            tell.send(Ok(())).ok()?;
            watch::run(client, options.node, theirs).await;
            Some(())
        };
        // On a thread of its own, since it keeps reading the files that the kubeconfig names.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = thread::Builder::new().name("sframe-pods".into());
        with_own_rights(|| thread.spawn(move || runtime.block_on(watch)))?;
        outcome.recv()?.map(|()| pods)
    }

    /// Empty for what is in no known pod.
    pub fn labels(&self, cgroup: &str, container_id: Option<&str>) -> Vec<(String, String)> {
        self.0.lock().index.labels(cgroup, container_id)
    }

    /// Whether changes to pods are reaching us.
    pub fn is_connected(&self) -> bool {
        self.0.lock().is_connected
    }
}

fn client(options: &Options) -> Result<Client> {
    let mut config = match &options.kubeconfig {
        Some(path) => Kubeconfig::read_from(path)
            .and_then(Config::try_from)
            .with_context(|| format!("cannot use the kubeconfig {path:?}"))?,
        None => Config::incluster()
            .context("--kubernetes-node needs a pod's service account, or --kubeconfig FILE")?,
    };
    let user = &config.auth_info;
    let has_secret = user.token.is_some()
        || user.token_file.is_some()
        || user.password.is_some()
        || user.exec.is_some()
        || user.auth_provider.is_some();
    ensure!(
        !has_secret || !http::is_exposed(&config.cluster_url),
        "over http://, the network could read the kubeconfig's credentials: use https://"
    );
    // The watch retries by itself, and reports the outage meanwhile.
    config.default_retry = false;
    config.read_timeout = Some(watch::LONGEST_SILENCE);
    Client::try_from(config).context("cannot make a client for the Kubernetes API server")
}
