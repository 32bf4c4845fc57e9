//! The fake Pyroscope accepts Grafana's client, refuses what breaks a limit, and accepts us.

use prost::Message;

use super::fake_pyroscope::{self, LabelPair, PushRequest, Series, accepted, answer};
use super::node::Node;
use super::pprof;
use super::server::{Request, Response, Server};
use crate::support::{FOREVER, Process, Scratch, command, program, provided, stored_files};

const GRAFANAS_CLIENT: &str = "
import sys, pyroscope
pyroscope.configure(
    application_name='demo', server_address=sys.argv[1], tenant_id='t1', upload_interval=1)
def burn():
    while True: pass
burn()";

#[test]
fn the_fake_accepts_grafanas_client_but_not_past_a_limit() {
    let server = Server::start(answer);
    let mut python = command(&["/usr/bin/python3", "-c", GRAFANAS_CLIENT, &server.url]);
    python.env_clear().env("PYTHONPATH", provided("SFRAME_TEST_PYROSCOPE_CLIENT"));
    let client = Process::spawn(python);
    client.wait_until("a profile", || {
        for (request, status) in server.log() {
            assert_eq!(status, 200, "{}", String::from_utf8_lossy(&answer(&request).body));
        }
        accepted(&server).count(|key| key.service == "demo" && key.frames[0] == "burn") > 0
    });
    drop(client);

    let profile = |it: &Series| pprof::Profile::decode(&it.samples[0].raw_profile[..]).unwrap();
    let has_samples = |it: &Request| !profile(&fake_pyroscope::series(it)[0]).sample.is_empty();
    let good = server.answered(200).into_iter().find(has_samples).unwrap();
    let refuses = |reason: &str, spoil: &dyn Fn(&mut Vec<LabelPair>, &mut pprof::Profile)| {
        let mut series = fake_pyroscope::series(&good);
        let mut profile = profile(&series[0]);
        spoil(&mut series[0].labels, &mut profile);
        series[0].samples[0].raw_profile = profile.encode_to_vec();
        let body = PushRequest { series }.encode_to_vec();
        let answer = answer(&Request { body, ..good.clone() });
        assert_eq!((answer.status, &*String::from_utf8_lossy(&answer.body)), (400, reason));
    };
    let label = |name: &str| LabelPair { name: name.to_owned(), value: "x".to_owned() };
    refuses("duplicate label", &|labels, _| labels.push(label("__name__")));
    refuses("invalid label name a/b", &|labels, _| labels.push(label("a/b")));
    refuses("too many labels", &|labels, _| {
        labels.extend((0..30).map(|n| label(&format!("l{n}"))))
    });
    refuses("outside the ingestion window", &|_, it| it.time_nanos -= 3_601_000_000_000);
    refuses("stack too deep", &|_, it| it.sample[0].location_id = vec![it.location[0].id; 1001]);
}

#[test]
fn pyroscope_gets_what_was_stored_through_errors_that_pass() {
    let mut errors = [429, 500].into_iter();
    let server = Server::start(move |request| match errors.next() {
        Some(status) => Response::new(status, "later"),
        None => answer(request),
    });
    let mut options = vec!["--pyroscope", &server.url, "--pyroscope-tenant", "t1"];
    let labels: Vec<_> = (0..30).map(|n| format!("--label=extra_{n}=x")).collect();
    options.extend(labels.iter().map(String::as_str).chain(["--label=pod=web-0"]));
    let node = Node::running(&[&program("chain"), FOREVER], &options);
    node.process().wait_until("two profiles", || server.answered(200).len() >= 2);
    node.stop();

    let received = accepted(&server);
    received.assert_equals_stored(&[&node.store]);
    assert!(received.count(|key| key.pod == "web-0" && key.frames[0] == "spin") > 0);
    let log = server.log();
    assert!(log[..3].iter().all(|(request, _)| request.body == log[0].0.body));
    let (request, series) = (&log[2].0, fake_pyroscope::series(&log[2].0));
    assert_eq!(request.headers["x-scope-orgid"], "t1");
    assert_eq!(series[0].labels()["__name__"], "process_cpu");
}

#[test]
fn a_thousand_series_arrive_in_a_few_requests_an_interval() {
    let (server, scratch) = (Server::start(answer), Scratch::new());
    let script = scratch.script("for n in $(seq 1000); do ln -s $P/chain s$n; ./s$n 3; done");
    let options =
        ["--pyroscope", &server.url, "--pyroscope-tenant", "t1", "--", "sh", "-c", &script];
    let node = Node::scoped(&options);
    node.process().assert_exits_with(0);
    accepted(&server).assert_equals_stored(&[&node.store]);
    let requests = server.answered(200);
    let series = requests.iter().flat_map(fake_pyroscope::series).count();
    assert!(series >= 1000 && requests.len() <= 2 * stored_files(&node.store).len(), "{series}");
}
