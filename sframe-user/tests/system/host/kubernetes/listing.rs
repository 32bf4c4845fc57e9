//! What thousands of agents would ask of one API server.

use std::fs;

use crate::host::push::server::{Response, Server};
use crate::support::{Agent, Cgroup, Scratch, text};

#[test]
fn pods_come_from_the_cache_and_again_only_after_410() {
    let mut watches = [
        Response::new(500, r#"{"code": 500}"#),
        Response::new(200, r#"{"type": "ERROR", "object": {"code": 410}}"#),
    ]
    .into_iter();
    let server = Server::start(move |request| match request.line.contains("watch=true") {
        true => watches.next().unwrap_or_else(|| Response::new(200, "")),
        false => Response::new(200, r#"{"metadata": {"resourceVersion": "7"}, "items": []}"#),
    });
    let (scratch, scope) = (Scratch::new(), Cgroup::new());
    let config = serde_json::json!({
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": server.url}}],
        "users": [{"name": "it", "user": {}}],
    });
    fs::write(scratch.path("config"), config.to_string()).unwrap();
    let config = text(&scratch.path("config"));
    let agent =
        Agent::start(&["--cgroup", &scope.path(), "--kubernetes-node=n1", "--kubeconfig", &config]);
    agent.process.wait_until("five requests", || server.log().len() >= 5);
    agent.stop();
    let asked = server.log().into_iter().take(5).map(|(request, _)| {
        let version = request.line.split_once("resourceVersion=").unwrap().1;
        (request.line.contains("watch=true"), version.chars().next().unwrap())
    });
    let (list, watch) = ((false, '0'), (true, '7'));
    assert_eq!(Vec::from_iter(asked), [list, watch, watch, list, watch]);
}
