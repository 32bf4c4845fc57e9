//! The few fields that we read of a pod, and the labels that follow from them. The rest, which is
//! often tens of kilobytes, is skipped in parsing.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::profile::label;

/// A CronJob names each Job for its time in minutes since 1970, which has had 8 digits since 1989.
const SCHEDULE_DIGITS: usize = 8;

#[derive(Clone, Deserialize)]
pub struct Pod {
    pub metadata: Metadata,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    uid: String,
    pub resource_version: String,
    name: String,
    namespace: String,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    owner_references: Vec<Owner>,
}

#[derive(Clone, Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    static_uid: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Owner {
    kind: String,
    name: String,
    #[serde(default)]
    controller: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
    ephemeral_container_statuses: Vec<Container>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    #[serde(rename = "containerID")]
    id: Option<String>,
    last_state: LastState,
}

#[derive(Clone, Default, Deserialize)]
struct LastState {
    terminated: Option<Terminated>,
}

#[derive(Clone, Deserialize)]
struct Terminated {
    #[serde(rename = "containerID")]
    id: Option<String>,
}

/// The keys of the pod labels to copy, by the names that they get.
pub struct ChosenLabels(BTreeMap<String, String>);

impl ChosenLabels {
    pub fn new(keys: &[String]) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for key in keys {
            // With the prefix, no pod can displace a label of ours.
            let name = format!("label_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            if let Some(other) = by_name.insert(name.clone(), key.clone()).filter(|it| it != key) {
                bail!("the pod labels {other:?} and {key:?} would both be called {name}");
            }
        }
        Ok(Self(by_name))
    }
}

impl Pod {
    /// The UID in the pod's cgroup. For a static pod, the API server has a mirror with another.
    pub fn uid_on_node(&self) -> &str {
        self.metadata.annotations.static_uid.as_ref().unwrap_or(&self.metadata.uid)
    }

    /// The id and name of each container, and of the one before it if it was restarted.
    pub fn containers(&self) -> impl Iterator<Item = (&str, &str)> {
        let status = &self.status;
        let all = (status.container_statuses.iter())
            .chain(&status.init_container_statuses)
            .chain(&status.ephemeral_container_statuses);
        all.flat_map(|container| {
            let before = container.last_state.terminated.iter().flat_map(|it| &it.id);
            let urls = container.id.iter().chain(before);
            let ids = urls.filter_map(|url| Some(url.split_once("://")?.1));
            ids.filter(|id| !id.is_empty()).map(|id| (id, &*container.name))
        })
    }

    pub fn labels(&self, chosen: &ChosenLabels) -> Vec<(String, String)> {
        let workload = self.workload();
        let service = self.label("app.kubernetes.io/name").or(self.label("app"));
        let own = [
            (label::NAMESPACE, &*self.metadata.namespace),
            (label::POD, &self.metadata.name),
            (label::WORKLOAD, workload),
            (label::SERVICE, service.unwrap_or(workload)),
        ];
        let copied = chosen.0.iter().filter_map(|(name, key)| Some((&**name, self.label(key)?)));
        own.into_iter().chain(copied).map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// An owner's own owner is told from its name, since asking would take more rights.
    fn workload(&self) -> &str {
        let pod = &self.metadata.name;
        let Some(owner) = self.metadata.owner_references.iter().find(|it| it.controller) else {
            return pod;
        };
        let without_end = |name, end| str::strip_suffix(name, end)?.strip_suffix('-');
        let is_schedule =
            |end: &str| end.len() == SCHEDULE_DIGITS && end.bytes().all(|it| it.is_ascii_digit());
        let outermost = match &*owner.kind {
            "ReplicaSet" => {
                self.label("pod-template-hash").and_then(|hash| without_end(&owner.name, hash))
            }
            "Job" => owner.name.rsplit_once('-').filter(|it| is_schedule(it.1)).map(|it| it.0),
            "Node" => without_end(pod, &owner.name).or(Some(pod)),
            _ => None,
        };
        outermost.unwrap_or(&owner.name)
    }
}
