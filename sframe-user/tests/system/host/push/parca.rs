//! Parca cannot be had, so this takes only what a real one was seen to take, and counts as it does.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use prost::Message;
use serde_json::{Value, json};

use super::node::Node;
use super::pprof;
use super::server::{Request, Response, Server};
use super::totals::{Totals, gunzip};

fn add(totals: &mut Totals, request: &Request) {
    assert_eq!(request.line, "POST /api/profiles/writeraw HTTP/1.1");
    assert_eq!(request.headers["content-type"], "application/json");
    assert!(!request.headers.contains_key("content-encoding"));
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    assert_eq!(body, json!({"series": body["series"], "normalized": true}));
    for series in body["series"].as_array().unwrap() {
        let pairs = series["labels"]["labels"].as_array().unwrap();
        let text = |pair, key: &str| Value::as_str(Value::get(pair, key).unwrap()).unwrap();
        let labels: BTreeMap<_, _> =
            pairs.iter().map(|it| (text(it, "name"), text(it, "value"))).collect();
        assert_eq!((labels.len(), labels["__name__"]), (pairs.len(), "process_cpu"));
        assert!(
            labels.keys().all(|it| it.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_'))
        );
        let [sample] = &series["samples"].as_array().unwrap()[..] else { panic!("{series}") };
        let bytes = gunzip(&BASE64_STANDARD.decode(text(sample, "rawProfile")).unwrap());
        let mut profile = pprof::Profile::decode(&bytes[..]).unwrap();
        let is_in_order = |ids: Vec<u64>| ids.iter().copied().eq(1..=ids.len() as u64);
        assert!(is_in_order(profile.location.iter().map(|it| it.id).collect()));
        assert!(is_in_order(profile.function.iter().map(|it| it.id).collect()));
        assert!(is_in_order(profile.mapping.iter().map(|it| it.id).collect()));
        assert!(profile.string_table[0].is_empty() && profile.time_nanos > 0);
        profile.sample.iter_mut().for_each(|it| it.label.clear());
        totals.add_pprof(&profile, &labels);
    }
}

fn has_samples(request: &Request) -> bool {
    request.body.len() > 100
}

#[test]
fn three_agents_lose_nothing_to_a_gateway_whose_server_is_down() {
    let server = Server::start(|_| Response::new(502, ""));
    let start =
        |name| Node::start(&["--parca", &server.url, "--label", &format!("service={name}")]);
    let nodes = ["web", "db", "batch"].map(start);
    nodes.iter().for_each(|node| node.wait_for_warning("parca: will try again"));
    nodes[0].wait_for_intervals(2);
    assert!(!server.log().iter().any(|(request, _)| has_samples(request)));

    server.answer_with(|_| Response::new(200, "{}"));
    nodes.iter().for_each(Node::stop);
    let mut totals = Totals::default();
    server.answered(200).iter().for_each(|request| add(&mut totals, request));
    totals.assert_equals_stored(&nodes.each_ref().map(|it| &*it.store));
    assert_eq!(BTreeSet::from_iter(totals.0.keys().map(|it| &*it.service)).len(), 3);
}

#[test]
fn what_may_have_been_counted_is_never_sent_again() {
    // It counts the second and third of these, but one's answer is lost and the other's never comes.
    let mut statuses = [429, 504, 0].into_iter();
    let server = Server::start(move |request| {
        Response::new(has_samples(request).then(|| statuses.next()).flatten().unwrap_or(200), "{}")
    });
    let mut node = Node::start(&["--parca", &server.url]);
    node.process().wait_until("the request that hangs", || !server.answered(0).is_empty());
    assert!(node.process().stderr().contains("would count a repeat"));
    node.kill_and_restart();
    node.wait_for_intervals(1);
    node.stop();
    let mut totals = Totals::default();
    server.log().iter().filter(|it| it.1 != 429).for_each(|(request, _)| add(&mut totals, request));
    totals.assert_equals_stored(&[&node.store]);
}
