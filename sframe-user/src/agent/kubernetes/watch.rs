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

/// A page is held whole while it is parsed.
const PAGE_SIZE: &str = "50";
const WATCH_TIME: Duration = Duration::from_secs(120);
/// The server ends each watch on time, so a connection that outlasts it by this much is dead.
const GRACE: Duration = Duration::from_secs(15);
/// The status of a watch that would start before what the server remembers.
const GONE: u16 = 410;

pub struct Known {
    pub index: Index,
    pub is_connected: bool,
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    items: Option<Vec<Pod>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(rename = "continue")]
    next: String,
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

    /// Returns the version that the list is of.
    fn list(&self, client: &Client) -> Result<String> {
        let (mut listed, mut next) = (HashSet::default(), String::new());
        loop {
            let query =
                [("fieldSelector", &*self.selector), ("limit", PAGE_SIZE), ("continue", &next)];
            let page: Page = serde_json::from_reader(client.get_pods(&query)?)?;
            let index = &mut self.known.lock().index;
            for pod in page.items.iter().flatten() {
                index.update(pod);
                listed.insert(pod.uid_on_node().to_owned());
            }
            next = page.metadata.next;
            if next.is_empty() {
                index.delete_all_but(&listed, Instant::now());
                return Ok(page.metadata.resource_version);
            }
        }
    }

    fn note(&mut self, error: &anyhow::Error) {
        let refusal = error.downcast_ref::<Refusal>();
        let is_garbled = error
            .downcast_ref::<serde_json::Error>()
            .is_some_and(|it| it.is_data() || it.is_syntax());
        // After a broken connection we resume, which spares a returning server a list per node.
        if refusal.is_some() || is_garbled {
            self.version = None;
        }
        if refusal.is_some_and(|refusal| refusal.code == GONE) {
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
