//! Running without root, running under sudo, and what is left afterwards.

use std::fs;

use rustix::process::Signal;

use crate::support::{FOREVER, Process, SFRAME, Scratch, command, program, text};

pub const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// A folder that any user can use, with `sframe` and `chain` in it.
pub fn open_scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!("chmod 777 .; cp '{SFRAME}' $P/chain ."));
    scratch
}

#[test]
fn the_cure_that_a_user_is_given_works() {
    let scratch = open_scratch();
    let refusal = scratch.run(&format!("! {AS_NOBODY} ./sframe record -- ./chain 1 2>&1"));
    assert_eq!(refusal.lines().count(), 1, "{refusal}");
    let cure = refusal.split('`').nth(1).unwrap().strip_prefix("sudo ").unwrap();
    scratch.run(&format!("{cure}; {AS_NOBODY} ./sframe doctor"));
    scratch.assert_records_chain(&format!("{AS_NOBODY} ./sframe"));
    scratch.assert_brief_wait_ends_in_its_kind(&format!("{AS_NOBODY} ./sframe"));

    // Whether these capabilities allow a uprobe depends on the kernel, and doctor must know.
    let run = |words| scratch.run(&format!("{AS_NOBODY} ./sframe {words} 2>&1 || true"));
    let expected = if run("doctor").contains("has no uprobes") {
        "uprobes need root, or CAP_SYS_ADMIN"
    } else {
        "link_40"
    };
    let traced = run("trace uprobe:./chain:spin -- ./chain 1");
    assert!(traced.contains(expected), "{traced}");
}

#[test]
fn under_sudo_the_command_and_the_files_are_the_users() {
    let scratch = open_scratch();
    let sudo = "SUDO_UID=65534 SUDO_GID=65534 SUDO_COMMAND='/usr/bin/sframe record'";
    let who = "sh -c 'echo $(id -u) $(id -G) $USER $(grep CapPrm /proc/self/status | cut -f2)'";
    let said = scratch.run(&format!(
        "{sudo} ./sframe record -o a.svg --stats a.json -- {who}
         {sudo} ./sframe agent --store store -- true
         stat -c %u:%g a.svg a.json store store/* | sort -u
         {sudo} ./sframe record --as-root -- id -u
         {sudo} SUDO_COMMAND=/bin/bash ./sframe record -- id -u"
    ));
    assert_eq!(said, "65534 65534 nobody 0000000000000000\n65534:65534\n0\n0\n");
    scratch.assert_records_chain(&format!("{sudo} ./sframe"));
    let refusal = scratch.run(&format!("! {sudo} ./sframe record -- chain 2>&1"));
    assert!(refusal.contains(r#"`sudo env PATH="$PATH" sframe"#), "{refusal}");
}

#[test]
fn sigkill_leaves_nothing_in_the_kernel() {
    let scratch = open_scratch();
    let chain = text(&scratch.path("chain"));
    let target = Process::spawn(command(&[&chain, FOREVER]));
    let probes = ["main", "spin"].map(|name| format!("uprobe:{chain}:{name}"));
    let tracer =
        Process::spawn(command(&[SFRAME, "trace", &probes[0], &probes[1], "-p", &target.pid()]));
    tracer.wait_for_line("Sampling");

    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", tracer.pid())).unwrap().flatten();
    let info: String = descriptors.flat_map(|it| fs::read_to_string(it.path())).collect();
    let ids = |key| -> Vec<u32> {
        info.lines().filter_map(|line| line.strip_prefix(key)?.trim().parse().ok()).collect()
    };
    let (maps, programs) = (ids("map_id:"), ids("prog_id:"));
    let left = || {
        let list = "unshare -m sh -c 'mount -t tracefs none /mnt; cat /mnt/uprobe_events'";
        [
            scratch.run(list).contains(&format!("_{}/probe", tracer.pid())),
            maps.iter().any(|id| aya::maps::MapInfo::from_id(*id).is_ok()),
            aya::programs::loaded_programs().flatten().any(|it| programs.contains(&it.id())),
        ]
    };
    assert_eq!(left(), [true; 3]);
    tracer.signal_group(Signal::KILL);
    target.wait_until("the kernel to have nothing of sframe's", || left() == [false; 3]);
    assert_eq!(fs::read(&chain).unwrap(), fs::read(program("chain")).unwrap());
}
