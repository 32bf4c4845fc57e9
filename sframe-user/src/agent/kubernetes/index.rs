//! The node's pods, and those that have just left it.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::pod::{ChosenLabels, Pod};
use crate::profile::label;

/// How long a deleted pod outlasts the interval in which it was last sampled.
const GRACE: Duration = Duration::from_secs(60);
pub const MAX_DELETED: usize = 1024;
/// A pod's status names two runs of a container, and an interval may have seen more.
const MAX_EARLIER_CONTAINERS: usize = 8;

pub struct Index {
    chosen: ChosenLabels,
    keep_deleted: Duration,
    /// By the UID in their cgroups.
    pods: HashMap<String, Entry>,
}

struct Entry {
    labels: Vec<(String, String)>,
    /// Ids and names, the latest first.
    containers: Vec<(String, String)>,
    deleted: Option<Instant>,
}

impl Index {
    pub fn new(chosen: ChosenLabels, interval: Duration) -> Self {
        Self { chosen, keep_deleted: interval.saturating_add(GRACE), pods: HashMap::default() }
    }

    pub fn update(&mut self, pod: &Pod) {
        let mut containers: Vec<(String, String)> =
            pod.containers().map(|(id, name)| (id.into(), name.into())).collect();
        let mut earlier = self.pods.remove(pod.uid_on_node()).map_or(vec![], |it| it.containers);
        earlier.retain(|container| !containers.contains(container));
        containers.extend(earlier.into_iter().take(MAX_EARLIER_CONTAINERS));
        let entry = Entry { labels: pod.labels(&self.chosen), containers, deleted: None };
        self.pods.insert(pod.uid_on_node().into(), entry);
    }

    pub fn delete(&mut self, pod: &Pod, now: Instant) {
        self.update(pod);
        self.delete_if(|uid| uid == pod.uid_on_node(), now);
    }

    /// After a full list, for the deletions that we did not hear of.
    pub fn delete_all_but(&mut self, listed: &HashSet<String>, now: Instant) {
        self.delete_if(|uid| !listed.contains(uid), now);
    }

    fn delete_if(&mut self, is_gone: impl Fn(&str) -> bool, now: Instant) {
        for (_, entry) in self.pods.iter_mut().filter(|(uid, _)| is_gone(uid)) {
            entry.deleted.get_or_insert(now);
        }
        let mut times: Vec<_> = self.pods.values().filter_map(|entry| entry.deleted).collect();
        times.sort_unstable();
        let newest_excess = times.iter().rev().nth(MAX_DELETED).copied();
        self.pods.retain(|_, entry| {
            entry.deleted.is_none_or(|at| now - at < self.keep_deleted && Some(at) > newest_excess)
        });
    }

    /// The pod's UID comes before the container's id: it is known sooner, and covers the sandbox.
    /// The outermost counts, since a container may name the cgroups below its own as it likes.
    pub fn labels(&self, cgroup: &str, container_id: Option<&str>) -> Vec<(String, String)> {
        let by_container = || {
            let wanted = container_id?;
            self.pods.values().find(|pod| pod.containers.iter().any(|(id, _)| id == wanted))
        };
        let by_uid = pod_uids(cgroup).find_map(|uid| self.pods.get(&uid));
        let Some(pod) = by_uid.or_else(by_container) else { return Vec::new() };
        let containers = pod.containers.iter().filter_map(|(id, name)| {
            let place = cgroup.find(id).or((container_id == Some(id)).then_some(cgroup.len()));
            Some((place?, name))
        });
        let container = containers.min().map(|(_, name)| (label::CONTAINER.into(), name.clone()));
        pod.labels.iter().cloned().chain(container).collect()
    }
}

/// From `podUID`, or from systemd's `kubepods-QOS-podUID.slice`, which has underscores for dashes.
fn pod_uids(cgroup: &str) -> impl Iterator<Item = String> {
    let names = cgroup.split(['/', ':']).map(|name| name.trim_end_matches(".slice"));
    names.filter_map(|name| Some(name.rsplit_once("pod")?.1.replace('_', "-")))
}
