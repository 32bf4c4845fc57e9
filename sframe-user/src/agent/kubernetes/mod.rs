//! Tells which pod a sample comes from, by a watch on one node's pods.

mod client;
mod index;
mod kubeconfig;
mod pod;
#[cfg(test)]
mod tests;
mod watch;

use std::{path::PathBuf, sync::Arc, thread, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;

use self::{
    index::Index,
    pod::ChosenLabels,
    watch::{Known, Watch},
};
use crate::sys::user::with_own_rights;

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

impl Pods {
    /// Starts the watch. Only bad options fail, never an absent server.
    /// Samples are labelled up to `interval` after they were taken.
    pub fn watch(options: &Options, interval: Duration) -> Result<Self> {
        let index = Index::new(ChosenLabels::new(&options.pod_labels)?, interval);
        let known = Arc::new(Mutex::new(Known { index, is_connected: false }));
        let watch = Watch::new(&options.node, options.kubeconfig.clone(), Arc::clone(&known));
        // The thread keeps reading the files that the kubeconfig names.
        with_own_rights(|| {
            watch.client()?;
            thread::Builder::new().name("sframe-pods".into()).spawn(|| watch.run())?;
            Ok(Self(known))
        })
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
