//! The capabilities in `deploy/` are enough, and none is spare.

use std::fs;
use std::os::unix::fs::chown;

use super::cluster::tool;
use super::{CHART, count, is_whole_chain};
use crate::support::{
    Agent, Cgroup, Container, FOREVER, Process, SFRAME, Scratch, Stored, command, program, stored,
    text,
};

const UNIT: &str = include_str!("../../../../../deploy/sframe.service");
const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/agent.toml");

/// Another user's containers.
struct Node {
    private: Container,
    deleted: Container,
    in_kernel: Container,
    cgroup: Cgroup,
}

impl Node {
    fn start() -> Self {
        let cgroup = Cgroup::new();
        let [private, deleted, in_kernel] = ["chain", "chain-no-pie", "read-zeros"]
            .map(|name| Container::start(&cgroup, name, &[&program(name), FOREVER]));
        deleted.process.wait_until("its program to run", || {
            let members = fs::read_to_string(deleted.cgroup() + "/cgroup.procs").unwrap();
            let mut programs =
                members.lines().flat_map(|it| fs::read_link(format!("/proc/{it}/exe")));
            programs.any(|path| path.ends_with("chain-no-pie"))
        });
        fs::remove_file(deleted.root().join("chain-no-pie")).unwrap();
        Self { private, deleted, in_kernel, cgroup }
    }

    /// Runs the agent with the sample configuration, and says what its profiles lack.
    fn losses(&self, launcher: &str, user: u32) -> Vec<&'static str> {
        let store = tempfile::tempdir().unwrap();
        let store = store.path();
        chown(store, Some(user), None).unwrap();
        let (scope, folder) = (self.cgroup.path(), text(store));
        let agent = Agent::start_under(
            &launcher.split(' ').collect::<Vec<_>>(),
            &[
                "--config",
                CONFIG,
                "-F499",
                "--interval=200ms",
                "--store",
                &folder,
                "--cgroup",
                &scope,
            ],
        );
        let is_in = |container: &Container, sample: &Stored| {
            let cgroup = sample.label("cgroup");
            sample.label("container_id") == container.id
                && cgroup.contains("/kubepods/")
                && container.cgroup().ends_with(cgroup)
        };
        for container in [&self.private, &self.deleted, &self.in_kernel] {
            agent.wait_for_samples(store, 50, |sample| is_in(container, sample));
        }
        agent.stop();

        let samples = stored(store);
        let has_kernel_names: fn(&Stored) -> bool =
            |sample| sample.frames.iter().any(|name| name == "vfs_read");
        let checks = [
            ("private files", &self.private, is_whole_chain as fn(&Stored) -> bool, 90),
            ("deleted files", &self.deleted, is_whole_chain, 90),
            ("kernel names", &self.in_kernel, has_kernel_names, 50),
        ];
        let lost = checks.into_iter().filter(|(what, container, is_good, percent)| {
            let all = count(&samples, |it| is_in(container, it));
            let good = count(&samples, |it| is_in(container, it) && is_good(it));
            assert!(good == 0 || good * 100 >= all * percent, "{what}: {good} of {all}");
            good == 0
        });
        lost.map(|(what, ..)| what).collect()
    }

    /// What the agent says as it fails to start.
    fn refusal(&self, launcher: &str) -> String {
        let mut agent = command(&launcher.split(' ').collect::<Vec<_>>());
        agent.args([SFRAME, "agent", "--cgroup", &self.cgroup.path()]);
        let agent = Process::spawn(agent);
        agent.assert_exits_with(1);
        agent.stderr()
    }
}

/// Capabilities as setpriv takes them.
fn only<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.fold("-all".to_owned(), |list, name| format!("{list},+{}", name.to_lowercase()))
}

/// One of two that no other run of the tests has.
fn unused_user(which: u32) -> u32 {
    1_000_000 + 2 * std::process::id() + which
}

/// A launcher that leaves no locked memory but the user's allowance for perf's rings.
fn as_user(user: u32, bounding: &str, ambient: &str) -> String {
    format!(
        "prlimit --memlock=0 setpriv --no-new-privs --reuid={user} --regid={user} --clear-groups \
         --pdeathsig=keep --bounding-set={bounding} --inh-caps={ambient} --ambient-caps={ambient}"
    )
}

#[test]
fn the_charts_capabilities_are_enough_and_each_is_needed() {
    let files = Scratch::new();
    let mut helm = tool("helm", &files);
    helm.args(["template", CHART, "--set=image.repository=sframe"]);
    let rendered = Process::output(helm);
    let added = rendered.lines().find_map(|line| line.trim().strip_prefix("add: ")).unwrap();
    let mut added: Vec<&str> = serde_json::from_str(added).unwrap();
    // The agent gives it up here. Only Debian's levels above 2 need it, which `guest::unit` shows.
    assert!(rendered.contains("--least-privilege"));
    added.retain(|it| *it != "SYS_ADMIN");
    let without = |name: &str| {
        let set = only(added.iter().copied().filter(|it| *it != name));
        format!("setpriv --no-new-privs --inh-caps=-all --bounding-set={set}")
    };

    let node = Node::start();
    assert_eq!(node.losses(&without(""), 0), [""; 0]);
    for name in &added {
        let lost = match *name {
            "IPC_LOCK" => {
                // A rival uses up the user's allowance for perf's rings. Other tests share root's.
                let user = unused_user(0);
                let all = only(added.iter().copied());
                let fewer = only(added.iter().copied().filter(|it| it != name));
                let [all, fewer] = [all, fewer].map(|set| as_user(user, &set, &set));
                let words: Vec<_> = fewer.split(' ').collect();
                let _rival = Agent::start_under(&words, &["--cgroup", &node.cgroup.path()]);
                let refusal = node.refusal(&fewer);
                assert!(refusal.contains("CAP_IPC_LOCK"), "{refusal}");
                assert_eq!(node.losses(&all, user), [""; 0]);
                continue;
            }
            "BPF" | "PERFMON" => {
                let refusal = node.refusal(&without(name));
                assert!(refusal.contains(&format!("CAP_{name}")), "{refusal}");
                continue;
            }
            "SYS_PTRACE" | "DAC_READ_SEARCH" => &["private files", "deleted files"][..],
            "CHECKPOINT_RESTORE" => &["deleted files"],

            "SYSLOG" => &["kernel names"],
            _ => panic!("nothing is known to need {name}"),
        };
        assert_eq!(node.losses(&without(name), 0), lost, "without {name}");
    }
}

#[test]
fn the_units_capabilities_are_enough_for_a_user_of_its_own() {
    let [ambient, bounding] = ["AmbientCapabilities=", "CapabilityBoundingSet="].map(|key| {
        let names = UNIT.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        only(names.split(' ').map(|name| name.trim_start_matches("CAP_")))
    });
    let user = unused_user(1);
    assert_eq!(Node::start().losses(&as_user(user, &bounding, &ambient), user), [""; 0]);
}

#[test]
fn systemd_finds_no_fault_in_the_unit() {
    let files = Scratch::new();
    fs::write(files.path("sframe.service"), UNIT.replace("/usr/local/bin/sframe", SFRAME)).unwrap();
    // A line that it ignores is no failure, so its words count too.
    let findings = files.run("systemd-analyze verify ./sframe.service 2>&1");
    assert!(!findings.contains("sframe.service"), "{findings}");
}
