//! Says which host and service a sample belongs to.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use crate::{
    agent::kubernetes::Pods,
    profile::{Label, LabelValue, Profile, Sample, label},
};

/// As `docker ps` shows it.
const SHORT_ID_DIGITS: usize = 12;

pub struct Labeller {
    pub host: String,
    pub pods: Option<Pods>,
    /// The user's, which outrank all others.
    pub fixed: Vec<(String, String)>,
}

impl Labeller {
    pub fn label(&self, profile: &mut Profile) {
        let Profile { samples, locations, mappings, .. } = profile;
        let mut known = HashMap::default();
        for sample in samples {
            let root = sample.locations.last().and_then(|at| locations[*at as usize].mapping);
            let is_kernel = root.is_some_and(|mapping| mappings[mapping as usize].is_kernel());
            let labels = known.entry((Arc::clone(&sample.labels), is_kernel));
            sample.labels = Arc::clone(labels.or_insert_with(|| self.labels(sample, is_kernel)));
        }
    }

    /// `is_kernel`: the stack has no user frames.
    fn labels(&self, sample: &Sample, is_kernel: bool) -> Arc<[Label]> {
        let cgroup = sample.text_label(label::CGROUP).unwrap_or_default();
        let container_id = sample.text_label(label::CONTAINER_ID);
        let container = sample.text_label(label::CONTAINER);
        let unit = unit(cgroup).filter(|_| container_id.or(container).is_none());
        let service = (unit.and_then(service_of))
            // Kernel threads' names are legion.
            .or((is_kernel && cgroup.len() <= 1).then_some("kernel"))
            .or(sample.text_label(label::PROCESS));
        let derived = [
            (label::HOST, Some(&*self.host)),
            (label::SERVICE, service),
            (label::UNIT, unit),
            (label::CONTAINER, container.or(container_id.and_then(|id| id.get(..SHORT_ID_DIGITS)))),
        ];

        // Later ones replace earlier ones.
        let mut labels = BTreeMap::new();
        labels.extend(sample.labels.iter().map(|it| (it.key.clone(), it.value.clone())));
        let derived = derived.into_iter().filter_map(|(key, it)| Some((key.into(), it?.into())));
        let of_pod = self.pods.iter().flat_map(|pods| pods.labels(cgroup, container_id));
        let texts = derived.chain(of_pod).chain(self.fixed.iter().cloned());
        labels.extend(texts.map(|(key, text): (String, String)| (key, LabelValue::Text(text))));
        labels.into_iter().map(|(key, value)| Label { key, value }).collect()
    }
}

/// The innermost systemd unit on a cgroup's path.
fn unit(cgroup: &str) -> Option<&str> {
    cgroup.rsplit('/').find(|part| part.ends_with(".service") || part.ends_with(".scope"))
}

/// A template's instances are one service. A scope, such as a login session, is none.
fn service_of(unit: &str) -> Option<&str> {
    unit.strip_suffix(".service")?.split('@').next().filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn services_come_from_the_innermost_unit() {
        for (cgroup, service) in [
            ("/system.slice/nginx.service", Some("nginx")),
            (
                "/system.slice/system-postgresql.slice/postgresql@15-main.service",
                Some("postgresql"),
            ),
            ("/system.slice/udev.service/workers", Some("udev")),
            ("/user.slice/user@1000.service/app.slice/sync.service", Some("sync")),
            ("/user.slice/user@1000.service/app.slice/terminal-7.scope", None),
            ("/", None),
        ] {
            assert_eq!(unit(cgroup).and_then(service_of), service, "{cgroup}");
        }
    }
}
