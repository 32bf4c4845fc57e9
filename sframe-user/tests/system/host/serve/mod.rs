//! The agent's HTTP server, against real clients.

mod browser;
mod clients;
mod explorer;
mod guards;
mod page;

use std::time::Duration;

use serde_json::Value;

use crate::support::{Agent, Cgroup, Process, Scratch, text};

const TOKEN: &str = "sesame-0123456789";

/// An agent that watches an empty cgroup, and listens on loopback.
struct Served {
    agent: Agent,
    address: String,
    scratch: Scratch,
    cgroup: Cgroup,
}

impl Served {
    fn start(token: Option<&str>) -> Self {
        Self::start_in(Scratch::new(), token, &[])
    }

    fn start_in(scratch: Scratch, token: Option<&str>, options: &[&str]) -> Self {
        let cgroup = Cgroup::new();
        let (scope, token_file) = (cgroup.path(), text(&scratch.path("token")));
        let mut arguments = vec!["--cgroup", &scope, "--listen", "0"];
        arguments.extend(["--interval", "1s", "--frequency", "199"]);
        arguments.extend(options);
        if let Some(token) = token {
            std::fs::write(&token_file, format!("{token}\n")).unwrap();
            arguments.extend(["--listen-token-file", &token_file]);
        }
        let agent = Agent::start(&arguments);
        let address = rest_of_line(&agent.process, "Listening on http://");
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        Self { agent, address, scratch, cgroup }
    }

    /// Runs a script where the agent sees it.
    fn spawn(&self, script: &str) -> Process {
        let script = format!("echo $$ >'{}/cgroup.procs'; {script}", self.cgroup.path());
        Process::spawn(crate::support::command(&["sh", "-c", &self.scratch.script(&script)]))
    }

    fn url(&self, path: &str) -> String {
        format!("http://anyone:{TOKEN}@{}{path}", self.address)
    }

    /// The status and the body.
    fn get_with(&self, path: &str, headers: &[(&str, &str)]) -> (u16, String) {
        let mut request = client().get(format!("http://{}{path}", self.address));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let mut response = request.call().unwrap();
        let body = response.body_mut().read_to_vec().unwrap();
        (response.status().as_u16(), String::from_utf8_lossy(&body).into_owned())
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.get_with(path, &[("Authorization", &format!("Bearer {TOKEN}"))])
    }

    fn view(&self, query: &str) -> Value {
        let (status, body) = self.get(&format!("/api/view?{query}"));
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Waits until the store has all that has run, and returns the view of it.
    fn wait_until_stored(&self) -> Value {
        let now = self.view("")["until"].as_u64();
        self.agent.process.wait_until("an interval that began after the work", || {
            let view = self.view("");
            view["intervals"]
                .as_array()
                .unwrap()
                .last()
                .is_some_and(|it| it["start"].as_u64() > now)
        });
        self.view("")
    }
}

fn client() -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(Duration::from_secs(180))).build().into()
}

/// Waits for a whole line that has `marker`, and returns what follows that.
fn rest_of_line(process: &Process, marker: &str) -> String {
    let find = || {
        let logs = process.stdout() + &process.stderr();
        Some(logs.split_once(marker)?.1.split_once('\n')?.0.to_owned())
    };
    process.wait_until(marker, || find().is_some());
    find().unwrap()
}
