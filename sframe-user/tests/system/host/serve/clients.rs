//! Google's pprof and Prometheus read the endpoints.

use std::fs;

use serde_json::{Value, json};

use super::{Served, TOKEN, client, rest_of_line};
use crate::support::{Process, SFRAME, Scratch, command, provided, text};

/// The frames of each stack in `pprof -traces`, leaf first, and its samples.
fn traces(served: &Served, options: &[&str], path: &str) -> Vec<(Vec<String>, u64)> {
    let mut pprof = command(&[&text(&provided("SFRAME_TEST_PPROF"))]);
    pprof.args(["-traces", "-sample_index=samples"]).args(options).arg(served.url(path));
    pprof.env("PPROF_TMPDIR", served.scratch.path(""));
    let listing = Process::output(pprof);
    let stacks = listing.split("-----------+").skip(1).filter_map(|trace| {
        let is_label = |line: &&str| line.contains(":  ");
        let mut lines = trace.lines().skip(1).filter(|line| !is_label(line)).map(str::trim);
        let (samples, leaf) = lines.next()?.split_once(' ').unwrap();
        let frames = [leaf.trim()].into_iter().chain(lines).map(str::to_owned).collect();
        Some((frames, samples.parse().unwrap()))
    });
    stacks.collect()
}

#[test]
fn pprof_captures_whole_stacks_with_the_token_as_its_password() {
    let served = Served::start(Some(TOKEN));
    let _chain = served.spawn("exec $P/chain 0");
    let links = (1..=40).map(|n| format!("link_{n}"));
    let expected: Vec<_> = ["spin".to_owned()].into_iter().chain(links).collect();
    served.agent.process.wait_until("a capture in which the program ran", || {
        let mut stacks = traces(&served, &["-seconds=1"], "/debug/pprof/profile");
        stacks.retain(|(frames, _)| frames[0] == "spin");
        for (frames, _) in &stacks {
            assert!(
                frames.starts_with(&expected) && frames.last().unwrap() == "_start",
                "{frames:?}"
            );
        }
        !stacks.is_empty()
    });
    assert_eq!(traces(&served, &[], "/debug/pprof/profile?seconds=1&where=process=other"), []);
}

#[test]
fn pprof_counts_in_a_download_what_the_page_shows() {
    let served = Served::start(None);
    served.scratch.run("cp $P/chain api; cp $P/chain db");
    served.spawn("./api 400; ./db 400").assert_exits_with(0);
    served.wait_until_stored();
    let totals = ["", "where=process=api", "where=process=api&where=process=db"].map(|query| {
        let stacks = traces(&served, &[], &format!("/api/profile?{query}"));
        let samples: u64 = stacks.iter().map(|(_, samples)| samples).sum();
        assert_eq!(served.view(query)["samples"], samples, "{query}");
        samples
    });
    assert!(0 < totals[1] && totals[1] < totals[2] && totals[2] <= totals[0], "{totals:?}");
}

#[test]
fn prometheus_scrapes_the_samples_that_were_stored() {
    let served = Served::start(Some(TOKEN));
    let scratch = &served.scratch;
    let job = json!({
        "job_name": "sframe",
        "scrape_interval": "1s",
        "authorization": {"credentials_file": scratch.path("token")},
        "static_configs": [{"targets": [served.address]}],
    });
    fs::write(scratch.path("prometheus.yml"), json!({"scrape_configs": [job]}).to_string())
        .unwrap();
    let mut prometheus = command(&[&text(&provided("SFRAME_TEST_PROMETHEUS"))]);
    prometheus.current_dir(scratch.path("")).arg("--web.listen-address=127.0.0.1:0");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let prometheus = Process::spawn(prometheus);
    let address = rest_of_line(&prometheus, r#"msg="Listening on" address="#);
    rest_of_line(&prometheus, "Server is ready");

    served.spawn("exec $P/chain 400").assert_exits_with(0);
    let samples = served.wait_until_stored()["samples"].as_u64().unwrap();
    assert!(samples > 0);
    for claim in [
        format!("sframe_samples_total == {samples}"),
        format!(
            "sum(sframe_complete_samples_total) + sum(sframe_incomplete_samples_total) == {samples}"
        ),
        r#"sframe_incomplete_samples_total{reason="too_deep"} == 0"#.to_owned(),
        "sframe_lost_samples_total == 0".to_owned(),
        "0 < process_resident_memory_bytes < sframe_memory_limit_bytes".to_owned(),
        "process_cpu_seconds_total > 0".to_owned(),
    ] {
        prometheus.wait_until(&claim, || {
            let request = client().get(format!("http://{address}/api/v1/query"));
            let answer = request.query("query", &claim).call().unwrap().into_body().into_reader();
            serde_json::from_reader::<_, Value>(answer).unwrap()["data"]["result"][0].is_object()
        });
    }
}

#[test]
fn a_short_peak_is_found_among_intervals_too_many_to_draw() {
    let scratch = Scratch::new();
    scratch.run(&format!(
        "mkdir store; echo 'sframe store 1' >store/FORMAT; echo 'a;f 1000' >quiet; seq 9 | sed 's/.*/a;f& 100000/' >busy
         for it in quiet busy; do {} report $it --sample-type cpu -o $it.pb.gz; done",
SFRAME
    ));
    let first = jiff::Timestamp::now().as_second() - 6000;
    for at in 0..5000 {
        let start = jiff::Timestamp::from_second(first + at).unwrap();
        let name = format!(
            "store/{}_1000ms_{}.pb.gz",
            start.strftime("%Y%m%dT%H%M%S%.3fZ"),
            start.as_millisecond()
        );
        let source = if at == 1235 { "busy.pb.gz" } else { "quiet.pb.gz" };
        std::fs::copy(scratch.path(source), scratch.path(&name)).unwrap();
    }
    let store = text(&scratch.path("store"));
    let view = Served::start_in(scratch, None, &["--store", &store]).view("since=2h");
    let peaks = view["peaks"].as_array().unwrap().iter().filter(|it| it["cpu"] == 900_000_000);
    assert_eq!(Vec::from_iter(peaks.map(|it| &it["start"])), [(first + 1235) * 1000]);
}
