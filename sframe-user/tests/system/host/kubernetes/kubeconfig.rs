//! Each way in which a kubeconfig proves who we are, judged by a real server.

use std::fs;

use super::cluster::{ADMIN_TOKEN, Cluster, PORT};
use crate::support::{Agent, Cgroup, Scratch, text};

#[test]
fn tokens_certificates_and_plugins_are_accepted_and_a_stranger_is_not() {
    let cluster = Cluster::start();
    let (files, scope): (&Scratch, _) = (&cluster.files, Cgroup::new());
    files.run(&format!("echo {ADMIN_TOKEN} >token"));
    let data = |name| files.run(&format!("base64 -w0 {name}"));
    let by_file = "certificate-authority: server.crt";
    let by_data = format!("certificate-authority-data: {}", data("server.crt"));
    let by_name = format!("{by_file}, tls-server-name: api.invalid");
    let plugin = format!(
        r#"exec: {{command: sh, env: [{{name: T, value: {ADMIN_TOKEN}}}],
            args: [-c, 'echo "{{\"status\": {{\"token\": \"$T\"}}}}"']}}"#
    );
    let own = format!(
        "client-certificate-data: {}, client-key-data: {}",
        data("client.crt"),
        data("client.key")
    );
    for (trust, user, complaint) in [
        (by_file, "tokenFile: token", None),
        (&by_data, &own, None),
        (&by_name, "client-certificate: client.crt, client-key: client.key", None),
        ("insecure-skip-tls-verify: true", &plugin, None),
        (by_file, "token: wrong", Some("Unauthorized")),
        (by_file, "tokenFile: token, as: nobody", Some("forbidden")),
        ("certificate-authority: client.crt", "tokenFile: token", Some("certificate")),
    ] {
        let config = format!(
            "\u{feff}current-context: it\r\ncontexts:\r\n- name: it\r\n  context: {{cluster: a, user: b}}
clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:{PORT}/', {trust}}}}}]
users: [{{name: b, user: {{{user}}}}}]"
        );
        fs::write(files.path("config"), config).unwrap();
        let path = text(&files.path("config"));
        let options = ["--kubernetes-node=n1", "--kubeconfig", &path, "--listen=7071"];
        let agent = Agent::start(&[&options[..], &["--cgroup", &scope.path()]].concat());
        agent.process.wait_until(user, || match complaint {
            Some(complaint) => agent.process.stderr().contains(complaint),
            None => {
                let mut answer = ureq::get("http://127.0.0.1:7071/metrics").call().unwrap();
                answer.body_mut().read_to_string().unwrap().contains("kubernetes_connected 1")
            }
        });
        assert_eq!(agent.stop().contains("cannot watch"), complaint.is_some(), "{user}");
    }
}
