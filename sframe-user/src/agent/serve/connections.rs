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
    net::{TcpListener, TcpStream},
    task::{self, JoinHandle},
    time,
};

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

pub async fn serve(listener: TcpListener, router: Router) {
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
        let task = task::spawn(answer(stream, router.clone(), Arc::clone(&has_asked)));
        open.push(Connection { task, has_asked });
        // Lets it read its request before a burst of others can push it out.
        task::yield_now().await;
    }
}

async fn answer(stream: TcpStream, router: Router, has_asked: Arc<AtomicBool>) {
    let router = TowerToHyperService::new(router);
    let (Ok(theirs), Ok(ours)) = (stream.peer_addr(), stream.local_addr()) else { return };
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(Peer { theirs, ours });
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
