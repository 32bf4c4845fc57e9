//! Accepts connections, and bounds their number, memory and time.
//!
//! Each serves one request, so that none lies idle afterwards.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::{self, JoinHandle},
    time,
};

use tokio_rustls::TlsAcceptor;

use super::{peer::Peer, routes::MAX_CAPTURE};

const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 32 << 10;
const HEADER_TIME: Duration = Duration::from_secs(10);
const LIFETIME: Duration = MAX_CAPTURE.saturating_add(Duration::from_secs(60));
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);

struct Connection {
    task: JoinHandle<()>,
    has_asked: Arc<AtomicBool>,
}

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let mut open: Vec<Connection> = Vec::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Out of descriptors, most likely, which trying again at once would not cure.
                log::debug!("cannot accept a connection: {error}");
                time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        open.retain(|connection| !connection.task.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            // The oldest silent one makes way, or idle sockets could fail the health probe.
            let Some(silent) = open.iter().position(|it| !it.has_asked.load(Relaxed)) else {
                continue;
            };
            open.remove(silent).task.abort();
        }
        let has_asked = Arc::default();
        let task = task::spawn(greet(stream, tls.clone(), router.clone(), Arc::clone(&has_asked)));
        open.push(Connection { task, has_asked });
        // Lets it read its request before a burst of others can push it out.
        task::yield_now().await;
    }
}

async fn greet(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    has_asked: Arc<AtomicBool>,
) {
    let (Ok(theirs), Ok(ours)) = (stream.peer_addr(), stream.local_addr()) else { return };
    let peer = Peer { theirs, ours };
    let Some(tls) = tls else { return answer(stream, peer, router, has_asked).await };
    match time::timeout(HEADER_TIME, tls.accept(stream)).await {
        Ok(Ok(stream)) => answer(stream, peer, router, has_asked).await,
        Ok(Err(error)) => log::debug!("a TLS handshake failed: {error}"),
        Err(_) => {}
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    router: Router,
    has_asked: Arc<AtomicBool>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        has_asked.store(true, Relaxed);
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_buf_size(MAX_HEADER_BYTES)
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = time::timeout(LIFETIME, connection).await {
        log::debug!("an HTTP connection failed: {error}");
    }
}
