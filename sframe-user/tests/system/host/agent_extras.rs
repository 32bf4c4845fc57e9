//! The agent's time off the CPU, and its privileges.

use std::fs;
use std::time::Instant;

use serde_json::Value;

use crate::support::{Agent, Process, SFRAME, Scratch, command, stored, text};

/// One thread naps for 100 ms at a time, and two hand a byte to and fro as fast as they can.
const WAITS: &str = "
import os, threading, time
def relay(source, sink):
    while True:
        os.write(sink, os.read(source, 1))
a, b = os.pipe(), os.pipe()
os.write(a[1], b'x')
threading.Thread(target=relay, args=(a[0], b[1])).start()
threading.Thread(target=relay, args=(b[0], a[1])).start()
print('ready', flush=True)
while True:
    time.sleep(0.1)";

#[test]
fn waits_are_sampled_at_a_bounded_rate_and_add_up_to_their_time() {
    let (scratch, python) =
        (Scratch::new(), Process::spawn(command(&["/usr/bin/python3", "-c", WAITS])));
    python.wait_for_line("ready");
    let (store, waits, began) =
        (scratch.path("store"), scratch.path("store/off-cpu"), Instant::now());
    let options = ["--off-cpu", "-F99", "--interval=500ms", "--listen=0", "--store", &text(&store)];
    let agent = Agent::start(&[&["-p", &python.pid()], &options[..]].concat());
    agent.wait_for_samples(&waits, 25, |it| it.label("wait") == "sleep");
    let said = agent.process.stderr();
    let url = said.lines().find_map(|it| it.strip_prefix("Listening on ")).unwrap();
    let request = ureq::get(format!("{url}/api/view?type=off_cpu&by=wait")).config().proxy(None);
    let view = request.build().call().unwrap().body_mut().read_to_string().unwrap();
    assert!(view.contains("[wait: pipe]"), "{view}");
    agent.stop();

    let cpus = std::thread::available_parallelism().unwrap().get() as f64;
    let taken: u64 = stored(&waits).iter().map(|it| it.count).sum();
    assert!(taken as f64 <= cpus * (99.0 * began.elapsed().as_secs_f64() + 150.0), "{taken}");
    let report = |words: &str| -> Value {
        serde_json::from_str(&scratch.run(&format!("'{SFRAME}' report {words} --json"))).unwrap()
    };
    let naps = report("store/off-cpu --where wait=sleep");
    let share = naps["total"].as_f64().unwrap() / 1e9 / began.elapsed().as_secs_f64();
    assert!((0.3..1.3).contains(&share), "{naps}");
    let in_relay = |it: &crate::support::Stored| it.frames.iter().any(|name| name == "relay");
    assert!(stored(&waits).iter().any(|it| it.label("wait") == "pipe" && in_relay(it)));
    assert!(
        stored(&store).iter().all(|it| it.label("wait").is_empty() && it.label("state").is_empty())
    );
    let on_cpu: u64 = stored(&store).iter().map(|it| it.count).sum();
    assert_eq!(report("store")["total"], on_cpu);
}

#[test]
fn it_gives_up_the_right_to_administer_unless_the_kernel_needs_it() {
    const SYS_ADMIN: u64 = 1 << 21;
    let idle = Process::spawn(command(&["cat"]));
    let agent = Agent::start(&["-p", &idle.pid(), "--least-privilege"]);
    let level: i32 =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
    for thread in fs::read_dir(format!("/proc/{}/task", agent.process.pid())).unwrap() {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        let permitted = status.lines().find_map(|it| it.strip_prefix("CapPrm:\t")).unwrap();
        assert_eq!(u64::from_str_radix(permitted, 16).unwrap() & SYS_ADMIN != 0, level > 2);
    }
}
