//! Lists a node's pods, then follows their changes, through any outage.

use std::{
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use foldhash::HashSet;
use parking_lot::Mutex;
use serde::Deserialize;

use super::{
    client::{Client, Refusal},
    index::Index,
    kubeconfig::Kubeconfig,
    pod::Pod,
};
use crate::sys::http;

const WATCH_TIME: Duration = Duration::from_secs(120);
/// The server ends each watch on time, so a connection that outlasts it by this much is dead.
const GRACE: Duration = Duration::from_secs(15);

pub struct Known {
    pub index: Index,
    pub is_connected: bool,
}

#[derive(Deserialize)]
struct PodList {
    metadata: ListMetadata,
    items: Option<Vec<Pod>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Event {
    #[serde(alias = "MODIFIED")]
    Added(Pod),
    Deleted(Pod),
    Bookmark(Pod),
    Error(Refusal),
}

pub struct Watch {
    kubeconfig: Option<PathBuf>,
    selector: String,
    known: Arc<Mutex<Known>>,
    /// Where to resume. Without one, we list.
    version: Option<String>,
    has_warned: bool,
}

impl Watch {
    pub fn new(node: &str, kubeconfig: Option<PathBuf>, known: Arc<Mutex<Known>>) -> Self {
        let selector = format!("spec.nodeName={node}");
        Self { kubeconfig, selector, known, version: None, has_warned: false }
    }

    pub fn client(&self) -> Result<Client> {
        let client = |config: Kubeconfig| Client::new(&config, WATCH_TIME + GRACE);
        match &self.kubeconfig {
            Some(path) => (Kubeconfig::read(path).and_then(client))
                .with_context(|| format!("cannot use the kubeconfig {path:?}")),
            None => (Kubeconfig::of_own_pod().and_then(client))
                .context("--kubernetes-node needs a pod's service account, or --kubeconfig FILE"),
        }
    }

    pub fn run(mut self) -> ! {
        let mut brief_watches = 0;
        loop {
            let started = Instant::now();
            if let Err(error) = self.follow() {
                self.note(&error);
            }
            brief_watches = if started.elapsed() < WATCH_TIME / 2 { brief_watches + 1 } else { 0 };
            thread::sleep(http::backoff(brief_watches));
        }
    }

    fn follow(&mut self) -> Result<()> {
        let client = self.client()?;
        let version = self.version.clone().map_or_else(|| self.list(&client), Ok)?;
        let events = client.get_pods(&[
            ("fieldSelector", &self.selector),
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &WATCH_TIME.as_secs().to_string()),
            ("resourceVersion", self.version.insert(version)),
        ])?;
        self.known.lock().is_connected = true;
        if std::mem::take(&mut self.has_warned) {
            log::warn!("the watch on this node's pods has resumed");
        }
        for event in serde_json::Deserializer::from_reader(events).into_iter() {
            let (event, index) = (event?, &mut self.known.lock().index);
            match &event {
                Event::Added(pod) => index.update(pod),
                Event::Deleted(pod) => index.delete(pod, Instant::now()),
                Event::Bookmark(_) | Event::Error(_) => {}
            }
            self.version = Some(match event {
                Event::Added(pod) | Event::Deleted(pod) | Event::Bookmark(pod) => {
                    pod.metadata.resource_version
                }
                Event::Error(refusal) => return Err(refusal.into()),
            });
        }
        Ok(())
    }

    /// Returns the version that the list is of. Version 0 has it come from the server's cache, which
    /// knows pods by node, where etcd would have to go through those of the whole cluster.
    fn list(&self, client: &Client) -> Result<String> {
        let query = [("fieldSelector", &*self.selector), ("resourceVersion", "0")];
        let list: PodList = serde_json::from_reader(client.get_pods(&query)?)?;
        let (index, pods) = (&mut self.known.lock().index, list.items.unwrap_or_default());
        pods.iter().for_each(|pod| index.update(pod));
        let listed: HashSet<_> = pods.iter().map(|pod| pod.uid_on_node().to_owned()).collect();
        index.delete_all_but(&listed, Instant::now());
        Ok(list.metadata.resource_version)
    }

    fn note(&mut self, error: &anyhow::Error) {
        // After any other failure we resume, which spares a struggling server a list from each node.
        if error.downcast_ref::<Refusal>().is_some_and(Refusal::is_about_the_version) {
            self.version = None;
            return;
        }
        self.known.lock().is_connected = false;
        if !std::mem::replace(&mut self.has_warned, true) {
            log::warn!(
                "cannot watch this node's pods: {:?}; \
                 profiling goes on, but new pods have no labels meanwhile",
                format!("{error:#}")
            );
        }
    }
}
