//! TLS, authentication, and keeping secrets secret.

use std::fs;

use super::node::Node;
use super::server::{Request, Response, Server, accept};
use crate::support::{Process, SFRAME, Scratch, command, text};

pub const MAKE_CERTIFICATES: &str = r#"
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -subj /CN=ours -keyout ca.key -out ca.pem
$new -subj /CN=other -keyout other.key -out other.pem
$new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
    -addext subjectAltName=IP:127.0.0.1,IP:10.9.9.9 -addext basicConstraints=CA:FALSE
for it in ca other; do
    $new -subj /CN=agent -keyout agent-$it.key -out agent-$it.pem -CA $it.pem -CAkey $it.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
done"#;

/// Refuses any other `Authorization`, and quotes all that it was sent.
fn require(authorization: &'static str) -> impl Fn(&Request) -> Response {
    move |request| match &request.headers["authorization"] {
        sent if sent == authorization => accept(request),
        _ => Response::new(401, &format!("{:?}", request.headers)),
    }
}

fn replace(scratch: &Scratch, name: &str, content: &[u8]) -> String {
    fs::write(scratch.path("new"), content).unwrap();
    fs::rename(scratch.path("new"), scratch.path(name)).unwrap();
    text(&scratch.path(name))
}

#[test]
fn a_wrong_ca_and_a_stale_token_hold_the_backlog_until_they_are_replaced() {
    let scratch = Scratch::new();
    scratch.run(MAKE_CERTIFICATES);
    let (certificate, key) = (scratch.path("server.pem"), scratch.path("server.key"));
    let server =
        Server::start_tls("127.0.0.1", [&certificate, &key], None, require("Bearer fresh-s3cret"));
    let trust = |name| replace(&scratch, "trusted.pem", &fs::read(scratch.path(name)).unwrap());
    let node = Node::start(&[
        "--verbose",
        &format!("--otlp={}", server.url),
        &format!("--otlp-ca-file={}", trust("other.pem")),
        &format!("--otlp-token-file={}", replace(&scratch, "token", b"stale-s3cret\n")),
        &format!("--otlp-headers-file={}", replace(&scratch, "more", b"X-Key: k-s3cret\r\n")),
    ]);
    node.wait_for_warning("UnknownIssuer");
    assert!(server.log().is_empty());

    trust("ca.pem");
    node.wait_for_warning("401 Unauthorized");
    replace(&scratch, "token", b"fresh-s3cret\r\n");
    node.process().wait_until("a profile", || !server.answered(200).is_empty());
    node.stop();

    server.accepted_otlp().assert_equals_stored(&[&node.store]);
    assert_eq!(server.answered(200)[0].headers["x-key"], "k-s3cret");
    let logs = node.process().stdout() + &node.process().stderr();
    assert!(logs.contains("Bearer ***") && !logs.contains("s3cret"), "{logs}");
}

#[test]
fn a_password_is_sent_to_the_named_server_alone() {
    let (scratch, elsewhere) = (Scratch::new(), Server::start(accept));
    let header = Some(format!("Location: {}/", elsewhere.url));
    let server =
        Server::start(move |_| Response { header: header.clone(), ..Response::new(302, "") });
    let node = Node::start(&[
        &format!("--pyroscope={}/prefix/", server.url),
        "--pyroscope-user=Aladdin",
        &format!("--pyroscope-password-file={}", replace(&scratch, "password", b"open sesame\n")),
    ]);
    node.wait_for_warning("302 Found");
    // The example in RFC 7617.
    server.answer_with(require("Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="));
    node.process().wait_until("a profile", || !server.answered(200).is_empty());
    node.stop();

    super::fake_pyroscope::accepted(&server).assert_equals_stored(&[&node.store]);
    assert_eq!(server.log()[0].0.line, "POST /prefix/push.v1.PusherService/Push HTTP/1.1");
    assert!(elsewhere.log().is_empty());
}

#[test]
fn bad_options_are_named_without_their_secrets() {
    let (scratch, server) = (Scratch::new(), Server::start(accept));
    scratch.run(r"echo s3cret >one; printf 's3cret\nmore\n' >two; echo >empty; mkfifo fifo");
    scratch.run(MAKE_CERTIFICATES);
    let address = server.url.trim_start_matches("http://");
    let idle = Process::spawn(command(&["cat"]));
    for (options, complaint) in [
        ("--otlp ADDRESS", "must start with http:// or https://"),
        ("--otlp http://me:s3cret@ADDRESS", "use --otlp-user and --otlp-password-file"),
        ("--pyroscope-tenant t1", "--pyroscope-tenant needs --pyroscope URL"),
        ("--otlp http://ADDRESS --otlp-user me", "need each other"),
        ("--otlp http://ADDRESS --otlp-user me --otlp-token-file one", "not both"),
        ("--otlp http://ADDRESS --otlp-token-file absent", "cannot read \"absent\""),
        ("--otlp http://ADDRESS --otlp-token-file fifo", "not a regular file"),
        ("--otlp http://ADDRESS --otlp-token-file empty", "\"empty\" is empty"),
        ("--otlp http://ADDRESS --otlp-token-file two", "more than one line"),
        ("--otlp http://ADDRESS --otlp-headers-file one", "line 1 of \"one\""),
        ("--otlp http://ADDRESS --otlp-ca-file one", "needs an https:// URL"),
        ("--otlp https://ADDRESS --otlp-ca-file one", "holds no PEM certificate"),
        ("--parca ADDRESS", "--parca: the URL must start with"),
        (
            "--parca https://ADDRESS --parca-cert-file server.pem",
            "--parca-key-file need each other",
        ),
        (
            "--otlp https://ADDRESS --otlp-cert-file server.pem --otlp-key-file one",
            "\"one\" holds no PEM key",
        ),
        (
            "--otlp https://ADDRESS --otlp-cert-file server.pem --otlp-key-file ca.key",
            "\"ca.key\" is not the key",
        ),
        (
            "--listen 0 --listen-cert-file server.pem --listen-key-file ca.key",
            "\"ca.key\" is not the key",
        ),
        (
            "--listen 0 --listen-cert-file one --listen-key-file ca.key",
            "\"one\" holds no PEM certificate",
        ),
        ("--otlp http://example.invalid", "HTTPS_PROXY is not a proxy's URL"),
    ] {
        let mut agent = command(&[SFRAME, "agent", "--store", "store", "--pid", &idle.pid()]);
        agent.args(options.replace("ADDRESS", address).split(' ')).current_dir(scratch.path(""));
        agent.env("HTTPS_PROXY", "gopher://me:s3cret@[");
        let agent = Process::spawn(agent);
        agent.wait_until("its end", || !agent.is_running());
        let stderr = agent.stderr();
        assert!(stderr.contains(complaint) && !stderr.contains("s3cret"), "{options}: {stderr}");
    }
}
