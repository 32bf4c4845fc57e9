//! An HTTP server on loopback that answers as a test says.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use super::totals::{Totals, gunzip};

#[derive(Clone)]
pub struct Request {
    pub time: Instant,
    /// Such as `POST /path HTTP/1.1`.
    pub line: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// Decompressed.
    pub body: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Response {
    /// With 0 there is no answer, and the connection stays open.
    pub status: u16,
    pub header: Option<String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: &str) -> Self {
        Self { status, header: None, body: body.into() }
    }
}

type Handler = Box<dyn FnMut(&Request) -> Response + Send>;

struct State {
    handler: Handler,
    log: Vec<(Request, u16)>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start(handler: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        Self::listen("127.0.0.1", None, Box::new(handler))
    }

    /// With `clients`, it takes only those whose certificates that CA has signed.
    pub fn start_tls(
        host: &str,
        [certificate, key]: [&Path; 2],
        clients: Option<&Path>,
        handler: impl FnMut(&Request) -> Response + Send + 'static,
    ) -> Self {
        #[allow(deprecated, reason = "it is the provider that sframe is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = clients.map_or(WebPkiClientVerifier::no_client_auth(), |ca| {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file(ca).unwrap()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap()
        });
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(
                vec![CertificateDer::from_pem_file(certificate).unwrap()],
                PrivateKeyDer::from_pem_file(key).unwrap(),
            );
        Self::listen(host, Some(Arc::new(config.unwrap())), Box::new(handler))
    }

    fn listen(host: &str, tls: Option<Arc<ServerConfig>>, handler: Handler) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { handler, log: Vec::new() }));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (tls, state) = (tls.clone(), Arc::clone(&shared));
                thread::spawn(move || match tls.map(|it| ServerConnection::new(it).unwrap()) {
                    Some(connection) => serve(StreamOwned::new(connection, socket), &state),
                    None => serve(socket, &state),
                });
            }
        });
        Self { url, state }
    }

    pub fn answer_with(&self, handler: impl FnMut(&Request) -> Response + Send + 'static) {
        self.state.lock().handler = Box::new(handler);
    }

    /// Each request, with the status of its answer.
    pub fn log(&self) -> Vec<(Request, u16)> {
        self.state.lock().log.clone()
    }

    pub fn answered(&self, status: u16) -> Vec<Request> {
        self.log().into_iter().filter(|it| it.1 == status).map(|it| it.0).collect()
    }

    pub fn accepted_otlp(&self) -> Totals {
        let mut totals = Totals::default();
        self.answered(200).iter().for_each(|request| totals.add_otlp(&request.body));
        totals
    }
}

pub fn accept(_: &Request) -> Response {
    Response::new(200, "")
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(request) = read_request(&mut stream)? {
        let mut state = state.lock();
        let Response { status, header, body } = (state.handler)(&request);
        state.log.push((request, status));
        drop(state);
        if status != 0 {
            let header = header.map(|line| line + "\r\n").unwrap_or_default();
            let length = body.len();
            let head = format!("HTTP/1.1 {status} -\r\n{header}Content-Length: {length}\r\n\r\n");
            stream.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
            stream.get_mut().flush()?;
        }
    }
    Ok(())
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut lines = stream.by_ref().lines();
    let Some(line) = lines.next().transpose()? else { return Ok(None) };
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = lines.next().transpose()?.unwrap_or_default().split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut body)?;
    if headers.get("content-encoding").is_some_and(|it| it == "gzip") {
        body = gunzip(&body);
    }
    Ok(Some(Request { time: Instant::now(), line, headers, body }))
}
