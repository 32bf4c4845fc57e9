//! `sframe agent`: labels, the store, options from elsewhere, and the memory limit.

use std::fs;
use std::io::Write;
use std::path::Path;

use rustix::process::Signal;

use crate::support::{
    Agent, Cgroup, FOREVER, Process, SFRAME, Scratch, Stored, command, program, stored,
    stored_files, text,
};

const FAST: [&str; 4] = ["-F", "499", "--interval", "200ms"];

fn start(store: &Path, args: &[&str]) -> Agent {
    Agent::start(&[&FAST[..], &["--store", &text(store)], args].concat())
}

fn spins(sample: &Stored) -> bool {
    sample.frames.last().is_some_and(|leaf| leaf == "spin")
}

fn total(store: &Path, wanted: impl Fn(&Stored) -> bool) -> u64 {
    stored(store).iter().filter(|it| wanted(it)).map(|it| it.count).sum()
}

/// The samples that `sframe report` finds, and what it says on stderr.
fn report(store: &Path, args: &[&str]) -> (u64, String) {
    let process = Process::spawn(command(&[&[SFRAME, "report", &text(store)], args].concat()));
    process.assert_exits_with(0);
    let total = process.stdout().split(' ').nth(1).unwrap().replace(',', "");
    (total.parse().unwrap(), process.stderr())
}

#[test]
fn every_sample_is_stored_with_its_labels_and_can_be_queried() {
    let (scratch, parent) = (Scratch::new(), Cgroup::new());
    let (store, id) = (scratch.path("store"), "7e".repeat(32));
    let folders = ["api@1.service".to_owned(), format!("docker-{id}.scope")]
        .map(|name| Path::new(&parent.path()).join(name));
    let agent = start(&store, &["--cgroup", &parent.path(), "--label", "region=eu"]);
    let members = folders.each_ref().map(|folder| {
        fs::create_dir(folder).unwrap();
        let script = r#"echo $$ >"$1/cgroup.procs"; exec "$0" 0"#;
        Process::spawn(command(&["sh", "-c", script, &program("chain"), &text(folder)]))
    });
    for service in ["api", "chain"] {
        agent.wait_for_samples(&store, 100, |it| it.label("service") == service);
    }
    let summary = agent.stop();
    drop(members);
    folders.iter().for_each(|folder| fs::remove_dir(folder).unwrap());

    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let links: Vec<_> = (1..=40).rev().map(|n| format!("link_{n}")).collect();
    for sample in stored(&store).iter().filter(|it| spins(it)) {
        assert_eq!(sample.frames[0], "_start");
        assert!(
            sample.frames.ends_with(&[&["main".into()], &links[..], &["spin".into()]].concat())
        );
        let keys = ["host", "region", "process", "pid", "service", "unit", "container"];
        let labels = keys.map(|key| sample.label(key));
        assert_eq!(labels[..4], [&host, "eu", "chain", ""]);
        assert!(
            [["api", "api@1.service", ""], ["chain", "", &id[..12]]]
                .contains(&[labels[4], labels[5], labels[6]])
        );
    }
    // SIGTERM has stored the open interval too.
    let all = total(&store, |_| true);
    assert!(summary.replace(',', "").contains(&format!("Collected {all} samples")), "{summary}");
    let api = total(&store, |it| it.label("service") == "api");
    assert_eq!(report(&store, &["--since", "15 min ago", "--where", "service=api"]).0, api);

    let victim = stored_files(&store).remove(0);
    let (own, content) = (report(&victim, &[]).0, fs::read(&victim).unwrap());
    fs::write(&victim, &content[..content.len() / 2]).unwrap();
    let (rest, warning) = report(&store, &[]);
    assert_eq!(rest, all - own);
    assert!(warning.contains(victim.file_name().unwrap().to_str().unwrap()), "{warning}");
}

#[test]
fn a_full_disk_costs_only_its_intervals() {
    let scratch = Scratch::new();
    let target = Process::spawn(command(&[&program("chain"), FOREVER]));
    let script = scratch.script(
        r#"mkdir disk; mount -t tmpfs -o size=4m none disk; exec "$0" "$@" --store disk/s"#,
    );
    let launcher = ["unshare", "-m", "sh", "-c", &script];
    let agent = Agent::start_under(&launcher, &[&FAST[..], &["-p", &target.pid()]].concat());
    let disk = Path::new("/proc").join(agent.process.pid()).join("cwd/disk");
    let (store, filler) = (disk.join("s"), disk.join("filler"));
    agent.wait_for_samples(&store, 10, spins);

    // A file that was on its way may free a page again.
    agent.process.wait_until("a report of the full disk", || {
        let mut filler = fs::File::options().create(true).append(true).open(&filler).unwrap();
        assert!(filler.write_all(&vec![0; 4 << 20]).is_err());
        agent.process.stderr().contains("No space left on device")
    });
    let before = stored_files(&store);
    fs::remove_file(filler).unwrap();
    agent.process.wait_for_line("warning: the store takes intervals again");
    agent.process.wait_until("a new file", || stored_files(&store).len() > before.len());
    assert!(stored_files(&store).starts_with(&before));
    assert!(total(&store, spins) >= 10);
    agent.stop();
}

#[test]
fn a_restart_goes_on_in_the_same_store_and_keeps_its_size() {
    let scratch = Scratch::new();
    let (store, target) =
        (scratch.path("s"), Process::spawn(command(&[&program("chain"), FOREVER])));
    let first = start(&store, &["-p", &target.pid(), "--label", "run=1"]);
    first.wait_for_samples(&store, 1, spins);
    let rival =
        Process::spawn(command(&[SFRAME, "agent", "-p", &target.pid(), "--store", &text(&store)]));
    rival.assert_exits_with(1);
    assert!(rival.stderr().contains("another agent"));
    first.process.signal(Signal::KILL);
    drop(first);

    let second = start(&store, &["-p", &target.pid(), "--label", "run=2", "--store-size", "8K"]);
    second.process.wait_until("the first run to make room", || {
        total(&store, |it| it.label("run") == "1") == 0 && total(&store, spins) > 0
    });
    // It ends with its processes.
    drop(target);
    second.process.assert_exits_with(0);
    let bytes: u64 = stored_files(&store).iter().map(|it| it.metadata().unwrap().len()).sum();
    assert!(bytes <= 8192, "{bytes}");
}

#[test]
fn flags_outrank_the_environment_which_outranks_the_file() {
    let scratch = Scratch::new();
    let config = "store = 'from-file'\r\nfrequency = 7\r\nmemory_limit = '64Mi'\r\nall = true\r\n\
                  [label]\r\na = 'file'\r\nb = 'file'\r\nc = 3\r\n";
    fs::write(scratch.path("agent.toml"), format!("\u{feff}{config}")).unwrap();
    let said = scratch.run(&format!(
        "SFRAME_AGENT_CONFIG=agent.toml SFRAME_AGENT_FREQUENCY=499 SFRAME_AGENT_LABEL=a=env,b=env \
         '{SFRAME}' agent --label a=flag -- $P/chain 200 2>&1"
    ));
    assert!(said.contains("/chain\" at 499 Hz"), "{said}");
    let sample = stored(&scratch.path("from-file")).into_iter().find(spins).unwrap();
    assert_eq!(["a", "b", "c"].map(|key| sample.label(key)), ["flag", "env", "3"]);
}

#[test]
fn a_wrong_setting_is_named() {
    let scratch = Scratch::new();
    for (variable, file, message) in [
        ("A=", "intervall = '5s'", r#"unknown key "intervall"; did you mean "interval"?"#),
        ("A=", "[store]\nsize = 1", r#"at the key "store": give a plain value"#),
        ("A=", "memory-limit = 64", r#"at the key "memory-limit": give a size of at least"#),
        ("A=", "[label]\nstore = 'x'", r#""store" is an option"#),
        ("A=", "force = true\nstore = \"hunter2", "line 2 is not TOML"),
        ("A=", "store-age = 1\nstore_age = 2", "set twice"),
        ("SFRAME_AGENT_STOR=x", "", "SFRAME_AGENT_STOR: unknown key"),
        ("SFRAME_AGENT_FORCE=maybe", "", "SFRAME_AGENT_FORCE: give true or false"),
    ] {
        let path = text(&scratch.path("agent.toml"));
        fs::write(&path, file).unwrap();
        let words = ["env", variable, SFRAME, "agent", "--config", &path, "--", "true"];
        let agent = Process::spawn(command(&words));
        agent.assert_exits_with(2);
        let said = agent.stderr();
        assert!(said.contains(message) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn huge_files_lose_detail_and_stacks_stay_whole() {
    let scratch = Scratch::new();
    scratch.run(
        r#"truncate -s 300M zeros
           gcc -O2 -g -D_GNU_SOURCE -fno-optimize-sibling-calls -o plain $SOURCES/chain.c
           objcopy --dump-section .debug_str=strings plain; cat zeros >>strings
           objcopy --update-section .debug_str=strings plain inflated
           objcopy --compress-debug-sections=zstd inflated huge-lines
           printf '.text\n.globl filler\nfiller:\n' >name.s
           head -c 40000000 /dev/zero | tr '\0' x >>name.s; printf ': ret\n' >>name.s
           gcc -O2 -D_GNU_SOURCE -fno-optimize-sibling-calls -z noexecstack -o huge-names \
               $SOURCES/chain.c name.s"#,
    );
    let store = scratch.path("store");
    let targets = ["huge-lines", "huge-names"]
        .map(|name| Process::spawn(command(&[&text(&scratch.path(name)), FOREVER])));
    let pids = targets.each_ref().map(Process::pid).join(",");
    let agent = start(&store, &["-p", &pids, "--memory-limit", "64M"]);
    let is_whole =
        |sample: &Stored| sample.frames.len() >= 45 && !sample.frames[0].starts_with('[');
    agent.wait_for_samples(&store, 50, |it| it.label("process") == "huge-lines" && spins(it));
    agent.wait_for_samples(&store, 50, |it| {
        is_whole(it) && it.frames.last().unwrap().starts_with("huge-names+0x")
    });
    let status = fs::read_to_string(format!("/proc/{}/status", agent.process.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak: u64 = peak.trim().trim_end_matches(" kB").parse().unwrap();
    assert!(peak < 64 << 10, "{peak} KiB");
    let said = agent.stop();
    for name in ["huge-lines", "huge-names"] {
        assert!(said.contains(&format!("{name}\": its frames lose lines or names")), "{said}");
    }
}

#[test]
fn a_store_that_is_removed_is_made_anew_and_one_that_cannot_be_is_unhealthy() {
    let (scratch, target) =
        (Scratch::new(), Process::spawn(command(&[&program("chain"), FOREVER])));
    let store = scratch.path("above/store");
    let agent = start(&store, &["-p", &target.pid(), "--listen", "0"]);
    let said = agent.process.stderr();
    let url = said.lines().find_map(|it| it.strip_prefix("Listening on ")).unwrap();
    let health = || {
        let request =
            ureq::get(format!("{url}/healthz")).config().proxy(None).http_status_as_error(false);
        request.build().call().unwrap().body_mut().read_to_string().unwrap()
    };
    agent.wait_for_samples(&store, 10, spins);
    assert_eq!(health(), "ok\n");

    agent.process.signal(Signal::STOP);
    scratch.run("mv above gone; rm -r gone; touch above");
    agent.process.signal(Signal::CONT);
    agent.process.wait_until("bad health", || health() == "the store cannot be written\n");
    scratch.run("rm above");
    agent.wait_for_samples(&store, 10, spins);
    agent.process.wait_until("good health", || health() == "ok\n");
    assert!(store.join("FORMAT").exists());
}

/// Commit 3ca33bf wrote the store, and made the folded stacks from it.
#[test]
fn a_store_of_format_1_opens_whole() {
    let scratch = Scratch::new();
    let store = scratch.path("store");
    let expected = scratch
        .run("cp -r $SOURCES/../stores/format-1 store; cat $SOURCES/../stores/format-1.folded");
    let folded = |file: &str| {
        scratch.run(&format!("'{SFRAME}' report {file} -o out.folded; cat out.folded"))
    };
    assert_eq!(folded("store"), expected);

    let idle = Process::spawn(command(&["cat"]));
    let agent = Agent::start(&[
        "-p",
        &idle.pid(),
        "--store",
        &text(&store),
        "--store-age=100y",
        "--listen=0",
    ]);
    let said = agent.process.stderr();
    let url = said.lines().find_map(|it| it.strip_prefix("Listening on ")).unwrap();
    let request = ureq::get(format!("{url}/api/profile?since=2020-01-01")).config().proxy(None);
    let served = request.build().call().unwrap().body_mut().read_to_vec().unwrap();
    fs::write(scratch.path("served.pb.gz"), served).unwrap();
    assert_eq!(report(&scratch.path("served.pb.gz"), &[]).0, total(&store, |_| true));
    let pprof = text(&crate::support::provided("SFRAME_TEST_PPROF"));
    let raw = scratch.run(&format!("'{pprof}' -symbolize=none -raw served.pb.gz"));
    assert!(raw.contains("read_zero") && !raw.contains(": 0xffff"), "{raw}");
    assert!(!agent.stop().contains("warning"));
}
