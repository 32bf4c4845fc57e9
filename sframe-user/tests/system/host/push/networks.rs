//! Client certificates, a real proxy, and TLS on the listener.

use super::node::Node;
use super::secrets::MAKE_CERTIFICATES;
use super::server::{Server, accept};
use crate::support::{Agent, FOREVER, Process, Scratch, command, program, stored_files, text};

fn strict_server(scratch: &Scratch, host: &str) -> Server {
    scratch.run(MAKE_CERTIFICATES);
    let [certificate, key, ca] = ["server.pem", "server.key", "ca.pem"].map(|it| scratch.path(it));
    Server::start_tls(host, [&certificate, &key], Some(&ca), accept)
}

fn files(scratch: &Scratch, own: &str) -> [String; 3] {
    [("ca", "ca.pem".to_owned()), ("cert", format!("{own}.pem")), ("key", format!("{own}.key"))]
        .map(|(option, name)| format!("--otlp-{option}-file={}", text(&scratch.path(&name))))
}

#[test]
fn a_refused_certificate_holds_the_backlog_until_it_is_renewed() {
    let scratch = Scratch::new();
    let (server, [ca, certificate, key]) =
        (strict_server(&scratch, "127.0.0.1"), files(&scratch, "agent-other"));
    let node = Node::start(&["--otlp", &server.url, &ca, &certificate, &key]);
    node.wait_for_warning("otlp: cannot send");
    assert!(server.log().is_empty());
    scratch.run("mv agent-ca.pem agent-other.pem; mv agent-ca.key agent-other.key");
    node.process().wait_until("a profile", || !server.answered(200).is_empty());
    node.stop();
    server.accepted_otlp().assert_equals_stored(&[&node.store]);
}

/// In a network namespace of its own, where the server has an address that is not loopback's.
#[test]
fn through_a_proxy_with_a_password_and_past_it() {
    std::thread::spawn(in_a_namespace).join().unwrap();
}

fn in_a_namespace() {
    // SAFETY: only this thread and what it starts get the new namespace.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0);
    let scratch = Scratch::new();
    scratch.run("ip link set lo up; ip address add 10.9.9.9/32 dev lo");
    let server = strict_server(&scratch, "10.9.9.9");
    let settings = "Port 3128\nListen 127.0.0.1\nBasicAuth agent sesame\nLogLevel Connect";
    std::fs::write(scratch.path("proxy.conf"), settings).unwrap();
    let proxy = Process::spawn(command(&[
        "sh",
        "-c",
        &scratch.script("exec stdbuf -oL tinyproxy -d -c proxy.conf"),
    ]));
    proxy.wait_until("it to listen", || std::net::TcpStream::connect("127.0.0.1:3128").is_ok());

    let (workload, store) =
        (Process::spawn(command(&[&program("chain"), FOREVER])), scratch.path("store"));
    let [ca, certificate, key] = files(&scratch, "agent-ca");
    let start = |variables: &[&str]| {
        let options = [
            "-p",
            &workload.pid(),
            "--interval=300ms",
            "--store",
            &text(&store),
            "--otlp",
            &server.url,
        ];
        let launcher = [&["env", "-i"], variables].concat();
        Agent::start_under(&launcher, &[&options[..], &[&ca, &certificate, &key]].concat())
    };
    let refused = start(&["HTTPS_PROXY=http://agent:wrong@127.0.0.1:3128"]);
    refused.process.wait_until("a refusal", || refused.process.stderr().contains("cannot send"));
    refused.process.signal(rustix::process::Signal::KILL);
    refused.process.wait_until("its end", || !refused.process.is_running());
    assert!(server.log().is_empty() && !refused.process.stderr().contains("wrong"));

    for variables in [
        &["HTTPS_PROXY=http://agent:sesame@127.0.0.1:3128"][..],
        &["HTTPS_PROXY=http://agent:wrong@127.0.0.1:3128", "NO_PROXY=10.9.9.9"],
    ] {
        let (stored, agent) = (stored_files(&store).len(), start(variables));
        agent.process.wait_until("the backlog and more", || server.log().len() > stored);
        agent.stop();
        server.accepted_otlp().assert_equals_stored(&[&store]);
    }
    assert!(proxy.stdout().contains("CONNECT 10.9.9.9:"), "{}", proxy.stdout());
}

#[test]
fn the_listener_speaks_tls_and_takes_a_renewed_certificate() {
    let (scratch, idle) = (Scratch::new(), Process::spawn(command(&["cat"])));
    scratch.run(MAKE_CERTIFICATES);
    let [certificate, key] = [("cert", "pem"), ("key", "key")].map(|(option, end)| {
        format!("--listen-{option}-file={}", text(&scratch.path(&format!("agent-other.{end}"))))
    });
    let agent = Agent::start(&["-p", &idle.pid(), "--listen=0", &certificate, &key]);
    let said = agent.process.stderr();
    let address = said.lines().find_map(|it| it.strip_prefix("Listening on https://")).unwrap();
    let get = |ca: &str| {
        scratch.run(&format!(
            "printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' |
             openssl s_client -quiet -verify_return_error -CAfile {ca}.pem -connect {address} 2>&1 || true"
        ))
    };
    assert!(get("other").contains("sframe_healthy 1") && !get("ca").contains("sframe_healthy"));
    assert!(
        ureq::get(format!("http://{address}/healthz")).config().proxy(None).build().call().is_err()
    );
    scratch.run("mv agent-ca.pem agent-other.pem; mv agent-ca.key agent-other.key");
    agent.process.wait_until("the new certificate", || get("ca").contains("sframe_healthy 1"));
}
