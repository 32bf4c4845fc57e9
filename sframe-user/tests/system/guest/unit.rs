//! The package's own unit, in a guest whose first process is systemd.

use std::fs;
use std::path::Path;

use super::require_guest;
use crate::support::{Process, Scratch, chain, command, provided, stored};

/// It has namespaces and a root of its own, which only its user can read.
const CONTAINER: &str = "mkdir -p root; cp $P/chain-static-pie root/chain; chown -R 4242 root; chmod 700 root root/chain
    exec systemd-run --quiet --unit=shop --uid=4242 -p RootDirectory=$PWD/root -p PrivateNetwork=yes \
        -p PrivateIPC=yes -p PrivateUsers=yes -p Nice=19 /chain 0";

#[test]
fn stores_whole_stacks_of_another_users_container_at_every_level() {
    require_guest();
    let (scratch, store) = (Scratch::new(), Path::new("/var/lib/sframe"));
    scratch
        .run(&format!("dpkg-deb -x {:?} /; systemctl daemon-reload", provided("SFRAME_TEST_DEB")));
    scratch
        .run("echo 'shop:x:4242:4242::/:/bin/false' >>/etc/passwd; echo shop:x:4242: >>/etc/group");
    scratch.run(CONTAINER);
    let links = chain().split_once(";main;").unwrap().1.to_owned();
    for (paranoid, hardening) in [(3, 0), (2, 2), (4, 2)] {
        scratch.run(&format!(
            "sysctl -w kernel.perf_event_paranoid={paranoid} net.core.bpf_jit_harden={hardening}
             rm -rf /var/lib/private/sframe; systemctl start sframe"
        ));
        let pid = scratch.run("systemctl show --value -p MainPID sframe");
        let journal = Process::spawn(command(&[
            "journalctl",
            "-f",
            "-o",
            "cat",
            &format!("_PID={}", pid.trim()),
        ]));
        let status = || fs::read_to_string(format!("/proc/{}/status", pid.trim()));
        journal.wait_until("an interval with the container's samples", || {
            assert!(status().is_ok(), "{}", scratch.run("journalctl -u sframe"));
            stored(store).iter().any(|it| it.label("service") == "shop")
        });
        let status = status().unwrap();
        let field =
            |name: &str| status.lines().find_map(|it| it.strip_prefix(name)).unwrap().trim();
        let has_admin = u64::from_str_radix(field("CapPrm:"), 16).unwrap() & 1 << 21 != 0;
        assert!(has_admin == (paranoid > 2) && !field("Uid:").starts_with('0'), "{status}");
        scratch.run("systemctl stop sframe; ! systemctl is-failed sframe");

        let (mut whole, mut all) = (0, 0);
        for sample in stored(store).iter().filter(|it| it.label("service") == "shop") {
            let is_whole = sample.frames[0] == "_start" && sample.frames.join(";").contains(&links);
            (whole, all) = (whole + u64::from(is_whole) * sample.count, all + sample.count);
        }
        assert!(
            all >= 20 && whole == all,
            "{whole} of {all} at level {paranoid}: {}",
            journal.stdout()
        );
        assert!(!journal.stdout().contains("warning"), "{}", journal.stdout());
    }
}
