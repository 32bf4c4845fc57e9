//! What `deploy/clickhouse` holds, with a real Collector and ClickHouse's own engine.

use std::fs;
use std::net::TcpStream;

use super::collector::free_address;
use super::node::Node;
use super::totals::Totals;
use crate::support::{Process, SFRAME, Scratch, command, provided, text};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/clickhouse");

#[test]
fn three_agents_totals_come_back_by_service_even_after_a_repeat() {
    let scratch = Scratch::new();
    let script = "touch lose-an-answer; PYTHONPATH=$SFRAME_TEST_CHDB exec /usr/bin/python3 $SOURCES/python/clickhouse.py";
    let engine = Process::spawn(command(&["sh", "-c", &scratch.script(script)]));
    engine.wait_for_line("http://");
    let (url, address) = (engine.stdout().trim().to_owned(), free_address());
    let mut collector = command(&[
        &text(&provided("SFRAME_TEST_COLLECTOR")),
        "--feature-gates=service.profilesSupport",
    ]);
    collector.arg(format!("--config=file:{DEPLOY}/collector.yaml"));
    collector
        .env("OTLP_ADDRESS", address.to_string())
        .env("CLICKHOUSE_URL", format!("{url}?compress=none"));
    let collector = Process::spawn(collector);
    collector.wait_until("the Collector to listen", || TcpStream::connect(address).is_ok());

    let services = ["batch", "db", "web"];
    let start = |name| {
        Node::start(&[&format!("--otlp=http://{address}"), &format!("--label=service={name}")])
    };
    let nodes = services.map(start);
    nodes.iter().for_each(|node| node.wait_for_intervals(2));
    nodes.iter().for_each(Node::stop);
    assert!(!scratch.path("lose-an-answer").exists());

    let ask = |name: &str| {
        let request = ureq::post(format!("{url}?param_hours=1&param_service=%25")).config();
        let query = fs::read_to_string(format!("{DEPLOY}/{name}.sql")).unwrap();
        let mut answer =
            request.proxy(None).http_status_as_error(false).build().send(query).unwrap();
        let text = answer.body_mut().read_to_string().unwrap();
        assert_eq!(answer.status(), 200, "{text}");
        text
    };
    let [_, folded, top] = ["samples", "flame", "top"].map(ask);
    let mut totals = Totals::default();
    for (stack, count) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        let (service, frames) = stack.split_once(';').unwrap();
        totals.add(
            "",
            service,
            frames.rsplit(';').map(str::to_owned).collect(),
            count.parse().unwrap(),
        );
    }
    totals.assert_equals_stored(&nodes.each_ref().map(|it| &*it.store));
    for service in services {
        let row = top.lines().find(|it| it.starts_with(service)).expect(&top);
        let [_, function, own, _] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let samples = totals.count(|key| key.service == service && key.frames[0] == function);
        assert_eq!((own.parse::<f64>().unwrap() * 499.0).round() as i64, samples, "{top}");
    }
    fs::write(scratch.path("folded"), folded).unwrap();
    scratch.run(&format!("'{SFRAME}' report - -o flame.svg <folded; grep -q link_40 flame.svg"));
}
