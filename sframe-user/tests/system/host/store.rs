//! The agent migrates and rolls up a store that commit 3ca33bf could have written.

use std::fs;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Agent, Process, SFRAME, Scratch, command, provided, stored_files, text};

const SPACING: i64 = 150;
const INTERVALS: i64 = 5 * 86_400 / SPACING;

struct Old {
    scratch: Scratch,
    /// A midnight in UTC, in seconds.
    first: i64,
    idle: Process,
}

impl Old {
    fn new() -> Self {
        let first = (Timestamp::now().as_second() / 86_400 - 5) * 86_400;
        let old = Self { scratch: Scratch::new(), first, idle: Process::spawn(command(&["cat"])) };
        old.scratch.run("cp -r $SOURCES/../stores/format-1 real");
        old.fill();
        old
    }

    /// Five days of the three real intervals, over and over.
    fn fill(&self) {
        self.scratch.run("rm -rf store; mkdir store; cp real/FORMAT store");
        let real = stored_files(&self.scratch.path("real"));
        for (at, file) in (0..INTERVALS).zip(real.iter().cycle()) {
            let start = Timestamp::from_second(self.first + at * SPACING).unwrap();
            let (date, id) = (start.strftime("%Y%m%dT%H%M%S%.3fZ"), start.as_millisecond());
            let name = format!("store/{date}_{SPACING}000ms_{id}.pb.gz");
            fs::hard_link(file, self.scratch.path(&name)).unwrap();
        }
    }

    fn agent(&self, launcher: &[&str]) -> Agent {
        let store = text(&self.scratch.path("store"));
        Agent::start_under(
            launcher,
            &["-F99", "-p", &self.idle.pid(), "--store", &store, "--listen=0"],
        )
    }

    fn names(&self) -> Vec<String> {
        let files = fs::read_dir(self.scratch.path("store")).unwrap().flatten();
        files.map(|it| it.file_name().into_string().unwrap()).collect()
    }

    fn is_migrated(&self) -> bool {
        self.names().iter().filter(|it| it.contains(&format!("_{SPACING}000ms"))).count() < 10
    }

    fn report(&self, options: &str) -> String {
        self.scratch.run(&format!("TZ=UTC '{SFRAME}' report store {options}"))
    }

    /// By label and stack.
    fn totals(&self) -> String {
        self.report("--by thread -n 0 | tail -n +2") + &self.report("-o out.folded; cat out.folded")
    }
}

#[test]
fn a_migrated_store_gives_the_same_answers_and_says_how_fine_it_is() {
    let old = Old::new();
    let at = |seconds| old.first + 86_400 + seconds;
    let range = format!("--since @{} --until @{}", at(3 * 3600), at(3 * 3600 + 600));
    let pprof = format!(
        "'{}' -symbolize=none -top store/*.pb.gz | grep %",
        text(&provided("SFRAME_TEST_PPROF"))
    );
    let answers = || {
        let steps = format!("--over-time 1h --until @{} --focus link_3 --json", at(3 * 86_400));
        [
            old.totals(),
            old.report(&range),
            old.report(&steps),
            old.scratch.run(&format!("{pprof} | tail -n +3")),
        ]
    };
    let before = answers();
    let agent = old.agent(&[]);
    agent.process.wait_until("the migration", || {
        // Each of these may meet a roll-up halfway.
        assert_eq!(old.totals(), before[0]);
        old.is_migrated()
    });

    let url = agent
        .process
        .stderr()
        .lines()
        .find_map(|it| it.strip_prefix("Listening on "))
        .unwrap()
        .to_owned();
    let get =
        |path: &str| ureq::get(format!("{url}{path}")).config().proxy(None).build().call().unwrap();
    let mut served = get("/api/profile?since=30d");
    assert_eq!(served.headers()["sframe-step-seconds"], "300");
    fs::write(old.scratch.path("served.pb.gz"), served.body_mut().read_to_vec().unwrap()).unwrap();
    let view: Value =
        serde_json::from_reader(get("/api/view?since=30d").into_body().into_reader()).unwrap();
    agent.stop();

    assert_eq!(answers(), before);
    assert!(old.names().len() < 30, "{:?}", old.names());
    assert_eq!(old.scratch.run("cat store/FORMAT"), "sframe store 2\n");
    let total = |input: &str| {
        let json = old.scratch.run(&format!("'{SFRAME}' report {input} --sample-type cpu --json"));
        serde_json::from_str::<Value>(&json).unwrap()["total"].as_u64().unwrap()
    };
    let charted =
        view["intervals"].as_array().unwrap().iter().map(|it| it["cpu"].as_u64().unwrap());
    assert_eq!(
        [total("served.pb.gz"), view["total"].as_u64().unwrap(), charted.sum()],
        [total("store"); 3]
    );
    assert_eq!(view["coarsest_step"], 300_000);
    let said =
        old.report(&format!("--since @{} --until @{} 2>&1", at(3 * 3600 + 60), at(3 * 3600 + 90)));
    let line = said.lines().find(|it| it.contains("steps of up to 5m")).expect(&said);
    assert!(line.contains("03:00:00 UTC to") && line.ends_with("03:05:00 UTC"), "{line}");
}

#[test]
fn kills_during_a_migration_change_no_total() {
    let kills = std::env::var("SFRAME_TEST_KILLS").map_or(8, |it| it.parse().unwrap());
    let (old, mut random) = (Old::new(), fastrand::Rng::with_seed(1));
    let (before, mut interrupted) = (old.totals(), 0);
    while interrupted < kills {
        let (names, agent) = (old.names(), old.agent(&[]));
        // Half come as soon as a file appears or goes, and the others at any time.
        let deadline = Instant::now()
            + Duration::from_millis(if random.bool() { 2000 } else { random.u64(..60) });
        while Instant::now() < deadline && old.names().len() == names.len() {}
        agent.process.signal(Signal::KILL);
        agent.process.wait_until("its end", || !agent.process.is_running());
        assert_eq!(old.totals(), before, "after {interrupted} kills");
        match old.is_migrated() {
            true => old.fill(),
            false => interrupted += 1,
        }
    }
    let agent = old.agent(&[]);
    agent.process.wait_until("the migration", || old.is_migrated());
    agent.stop();
    assert_eq!(old.totals(), before);
}

#[test]
fn a_full_disk_leaves_the_old_files_as_they_are() {
    let old = Old::new();
    let before = old.totals();
    // Only this namespace sees the small disk, which the agent fills with its first roll-up.
    let script = old.scratch.script(&format!(
        "mv store whole; mkdir store; mount -t tmpfs -o size=64m none store; cp -a whole/. store
         cat /dev/zero >store/filler 2>/dev/null || true
         '{SFRAME}' agent -F99 -p {} --store store 2>said & agent=$!
         until grep -q 'stay as they are' said; do kill -0 $agent; sleep 0.05; done
         kill $agent; wait $agent; rm store/filler; cp -a store after",
        old.idle.pid()
    ));
    Process::output(command(&["unshare", "-m", "sh", "-c", &script]));
    old.scratch
        .run("cat said >&2; grep -q 'No space left' said; rmdir store; mv after store; diff -r -x FORMAT store whole >&2");
    assert_eq!(old.totals(), before);
}

/// Commit 3bf65ee wrote it. The folded stacks are of its intervals before they were rolled up.
#[test]
fn a_store_of_format_2_opens_whole() {
    let scratch = Scratch::new();
    let expected = scratch
        .run("cp -r $SOURCES/../stores/format-2 store; cat $SOURCES/../stores/format-2.folded");
    let report = |options: &str| scratch.run(&format!("'{SFRAME}' report store {options}"));
    assert_eq!(report("-o out.folded; cat out.folded"), expected);
    let one_interval = report("--since 2027-01-01T04:10:00.6Z --until 2027-01-01T04:11:00Z");
    assert!(one_interval.starts_with("Total: 31 samples in 0.5 s\n"), "{one_interval}");
}
