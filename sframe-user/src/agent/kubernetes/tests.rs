use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    index::{Index, MAX_DELETED},
    pod::{ChosenLabels, Pod},
};

const UID: &str = "1b2c3d4e-0000-1111-2222-333344445555";

fn index(chosen: &[&str]) -> Index {
    let keys: Vec<_> = chosen.iter().map(|key| key.to_string()).collect();
    Index::new(ChosenLabels::new(&keys).unwrap(), Duration::from_secs(15))
}

fn pod(metadata: Value, status: Value) -> Pod {
    let mut all = json!({"name": "p-n1", "namespace": "shop", "uid": UID});
    all.as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
    serde_json::from_value(json!({"metadata": all, "status": status})).unwrap()
}

fn id(digit: char) -> String {
    digit.to_string().repeat(64)
}

fn running(name: &str, digit: char) -> Value {
    json!({"name": name, "containerID": format!("containerd://{}", id(digit))})
}

fn label(index: &Index, cgroup: &str, key: &str) -> Option<String> {
    index.labels(cgroup, None).into_iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

#[test]
fn the_pod_is_found_under_every_driver_before_its_status_has_an_id() {
    let mut index = index(&[]);
    index.update(&pod(json!({}), json!({})));
    let (id, escaped) = (id('a'), UID.replace('-', "_"));
    for cgroup in [
        format!("/kubepods/burstable/pod{UID}/{id}"),
        format!("/kubepods/pod{UID}/crio-conmon-{id}"),
        format!("/kubepods.slice/kubepods-pod{escaped}.slice/cri-containerd-{id}.scope/init"),
        format!("/kubelet.slice/kubelet-kubepods-besteffort-pod{escaped}.slice/docker-{id}.scope"),
        format!("/containerd.service/kubepods-burstable-pod{escaped}.slice:cri-containerd:{id}"),
        format!("/../../pod{UID}/{id}"),
    ] {
        assert_eq!(label(&index, &cgroup, "pod").as_deref(), Some("p-n1"), "{cgroup}");
        assert_eq!(label(&index, &cgroup, "container"), None);
    }
    for cgroup in ["", "/", "/kubepods", "/system.slice/podman.service"] {
        assert_eq!(index.labels(cgroup, Some(&id)), []);
    }
}

#[test]
fn containers_of_every_kind_and_their_earlier_runs_have_names() {
    let mut index = index(&[]);
    index.update(&pod(json!({}), json!({"containerStatuses": [running("web", '1')]})));
    let mut restarted = running("web", '3');
    restarted["lastState"] = json!({"terminated": running("", '2')});
    let status = json!({
        "containerStatuses": [restarted, {"name": "waiting", "containerID": ""}],
        "initContainerStatuses": [running("init", '4')],
        "ephemeralContainerStatuses": [running("debug", '5')],
    });
    index.update(&pod(json!({}), status));
    for (digit, name) in "12345".chars().zip(["web", "web", "web", "init", "debug"]) {
        let labels = index.labels("", Some(&id(digit)));
        assert!(labels.contains(&("container".into(), name.into())), "{name}: {labels:?}");
    }
}

#[test]
fn a_container_cannot_pass_for_another() {
    let mut index = index(&[]);
    let own = [running("mine", '1'), running("sidecar", '2')];
    index.update(&pod(json!({}), json!({"containerStatuses": own})));
    index.update(&pod(json!({"name": "other", "uid": "77"}), json!({})));
    let cgroup = format!("/kubepods/pod{UID}/{}/pod77/{}", id('1'), id('2'));
    let labels = index.labels(&cgroup, Some(&id('2')));
    assert!(labels.contains(&("pod".into(), "p-n1".into())), "{labels:?}");
    assert!(labels.contains(&("container".into(), "mine".into())), "{labels:?}");
}

#[test]
fn a_static_pod_is_found_through_its_mirror() {
    let mut index = index(&[]);
    index.update(&pod(json!({"annotations": {"kubernetes.io/config.mirror": "9f"}}), json!({})));
    assert_eq!(label(&index, "/kubepods/pod9f", "pod").as_deref(), Some("p-n1"));
}

#[test]
fn workloads_and_services() {
    let hashed = json!({"pod-template-hash": "7d9c"});
    for (kind, owner, labels, workload, service) in [
        ("ReplicaSet", "api-7d9c", hashed, "api", "api"),
        ("ReplicaSet", "by-hand", json!({"app": "a"}), "by-hand", "a"),
        ("Job", "backup-29312345", json!({"app": ""}), "backup", "backup"),
        ("Job", "migrate-2", json!({}), "migrate-2", "migrate-2"),
        ("StatefulSet", "db", json!({"app": "a", "app.kubernetes.io/name": "b"}), "db", "b"),
        ("Node", "n1", json!({}), "p", "p"),
        ("NoController", "x", json!({}), "p-n1", "p-n1"),
    ] {
        let owners = [json!({"kind": kind, "name": owner, "controller": kind != "NoController"})];
        let mut index = index(&[]);
        index.update(&pod(json!({"ownerReferences": owners, "labels": labels}), json!({})));
        let found = ["workload", "service"].map(|key| label(&index, &format!("/pod{UID}"), key));
        assert_eq!(found.map(Option::unwrap), [workload, service], "{kind} {owner}");
    }
}

#[test]
fn chosen_labels_get_safe_names_of_their_own() {
    let mut index = index(&["pod", "9.io/a-b", "absent", "pod"]);
    index.update(&pod(json!({"labels": {"pod": "x", "9.io/a-b": "y", "other": "z"}}), json!({})));
    let labels = index.labels(&format!("/pod{UID}"), None);
    let labels: Vec<_> = labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(
        labels.join(" "),
        "namespace=shop pod=p-n1 workload=p-n1 service=p-n1 label_9_io_a_b=y label_pod=x"
    );
    let clash = ChosenLabels::new(&["a.b".into(), "a/b".into()]).err().unwrap();
    assert!(clash.to_string().contains("both be called label_a_b"), "{clash}");
}

#[test]
fn deleted_pods_are_kept_briefly_and_in_bounded_number() {
    let (mut index, start) = (index(&[]), Instant::now());
    let numbered = |number: usize| pod(json!({"uid": number.to_string()}), json!({}));
    let is_known = |index: &Index, number| label(index, &format!("/pod{number}"), "pod").is_some();
    for number in 0..=MAX_DELETED {
        index.delete(&numbered(number), start + Duration::from_millis(number as u64));
    }
    assert_eq!([0, 1, MAX_DELETED].map(|number| is_known(&index, number)), [false, true, true]);

    index.update(&numbered(1));
    index.update(&numbered(2));
    let listed = ["1".to_owned()].into_iter().collect();
    index.delete_all_but(&listed, start + Duration::from_secs(100));
    assert_eq!([1, 2, 3].map(|number| is_known(&index, number)), [true, true, false]);
    index.delete_all_but(&listed, start + Duration::from_secs(200));
    assert_eq!([1, 2].map(|number| is_known(&index, number)), [true, false]);
}
