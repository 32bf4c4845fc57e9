//! A real OpenTelemetry Collector, which writes what it receives to a file.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::totals::Totals;
use crate::support::{Process, Scratch, command, provided, text};

pub struct Collector {
    address: SocketAddr,
    process: Process,
    scratch: Scratch,
}

impl Collector {
    pub fn start() -> Self {
        let (address, scratch) = (free_address(), Scratch::new());
        let configuration = json!({
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": address.to_string()}}}},
            "exporters": {"file": {"path": scratch.path("received.json"), "append": true}},
            "service": {"pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}}},
        });
        fs::write(scratch.path("config.yaml"), configuration.to_string()).unwrap();
        Self { address, process: launch(&scratch, address), scratch }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn stop(&self) {
        self.process.signal(Signal::TERM);
        self.process.assert_exits_with(0);
    }

    pub fn restart(&mut self) {
        self.process = launch(&self.scratch, self.address);
    }

    /// Everything, once it has stopped. Until then the newest may be missing.
    pub fn received(&self) -> Totals {
        let mut totals = Totals::default();
        let lines = fs::read_to_string(self.scratch.path("received.json")).unwrap_or_default();
        for line in lines.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            add_request(&mut totals, &serde_json::from_str(line).unwrap());
        }
        totals
    }
}

/// On a loopback address of its own, no other test can take the port while it is down.
pub fn free_address() -> SocketAddr {
    let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

fn launch(scratch: &Scratch, address: SocketAddr) -> Process {
    let process = Process::spawn(command(&[
        &text(&provided("SFRAME_TEST_COLLECTOR")),
        "--feature-gates=service.profilesSupport",
        &format!("--config=file:{}", text(&scratch.path("config.yaml"))),
    ]));
    process.wait_until("the Collector to listen", || TcpStream::connect(address).is_ok());
    process
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn add_request(totals: &mut Totals, request: &Value) {
    // JSON leaves out an index of 0.
    let entry = |table: &str, index: &Value| {
        &request["dictionary"][table][index.as_u64().unwrap_or(0) as usize]
    };
    for resource in list(&request["resourceProfiles"]) {
        // The Collector moves attributes' text into the string table.
        let attribute = |key: &str| {
            let mut attributes = list(&resource["resource"]["attributes"]).iter();
            let found = attributes.find(|it| entry("stringTable", &it["keyStrindex"]) == key);
            let value = &found.expect(key)["value"]["stringValueStrindex"];
            entry("stringTable", value).as_str().unwrap()
        };
        let profiles = list(&resource["scopeProfiles"]).iter().flat_map(|it| list(&it["profiles"]));
        for sample in profiles.flat_map(|it| list(&it["samples"])) {
            let frames = list(&entry("stackTable", &sample["stackIndex"])["locationIndices"])
                .iter()
                .flat_map(|at| list(&entry("locationTable", at)["lines"]))
                .map(|line| entry("functionTable", &line["functionIndex"]))
                .map(|it| entry("stringTable", &it["nameStrindex"]).as_str().unwrap().to_owned());
            let count = sample["values"][0].as_str().unwrap().parse().unwrap();
            let (pod, service) = (attribute("k8s.pod.name"), attribute("service.name"));
            totals.add(pod, service, frames.collect(), count);
        }
    }
}
