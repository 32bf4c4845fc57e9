//! The endpoints.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    extract::{Query, State},
    http::{HeaderValue, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use bytes::Bytes;
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore, oneshot},
    task,
};

use super::{
    Access, Gauges, access, download, metrics,
    selection::{self, Selection},
    source::Source,
    view,
};
use crate::{
    profile::{
        output::{self, Format, html},
        query::Kept,
    },
    sys::{memory, text::printable},
};

pub const MAX_CAPTURE: Duration = Duration::from_secs(300);
/// As in Go's own endpoint.
const DEFAULT_CAPTURE: Duration = Duration::from_secs(30);
/// Of captures, and of queries: from the request until the answer's last byte is sent.
const MAX_IN_FLIGHT: usize = 4;

/// Trusted Types make the browser refuse every way of turning a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

struct Shared {
    sources: Gauges,
    captures: Arc<Semaphore>,
    queries: Arc<Semaphore>,
    /// Held while a thread works on a profile, so that only one at a time takes memory.
    turn: Arc<Mutex<()>>,
}

type Parameters = Query<Vec<(String, String)>>;

pub fn router(sources: Gauges, access: Access) -> Router {
    let places = || Arc::new(Semaphore::new(MAX_IN_FLIGHT));
    let shared = Shared { sources, captures: places(), queries: places(), turn: Arc::default() };
    let mut router = Router::new();
    let files = [("", html::PAGE), ("page.css", html::STYLE)].into_iter().chain(html::SCRIPTS);
    for (name, text) in files.chain(html::FOR_SERVER) {
        let kind = match name.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        router = router
            .route(&format!("/{name}"), get(async move || ([(header::CONTENT_TYPE, kind)], text)));
    }
    router
        .route("/api/view", get(stored_view))
        .route("/api/profile", get(stored_profile))
        .route("/debug/pprof/profile", get(capture))
        .route("/metrics", get(scrape))
        .fallback(async || {
            let paths = "/, /debug/pprof/profile, /api/profile, /metrics and /healthz";
            Refusal(StatusCode::NOT_FOUND, format!("no such path; there are {paths}"))
        })
        .layer(middleware::from_fn_with_state(access, access::guard))
        // After the guard, and so outside it: probes have no token.
        .route("/healthz", get(health))
        .layer(middleware::map_response(restrict))
        .with_state(Arc::new(shared))
}

async fn restrict(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}

async fn health(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    match shared.sources.agent.status().fault {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, format!("{fault}\n")),
    }
}

async fn scrape(State(shared): State<Arc<Shared>>) -> Result<Response, Refusal> {
    let text = metrics::encode(&shared.sources)?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
}

async fn capture(
    State(shared): State<Arc<Shared>>,
    Query(parameters): Parameters,
) -> Result<Response, Refusal> {
    // Scrapers add other parameters, which are meant for Go's runtime.
    let duration = parameters
        .iter()
        .rfind(|it| it.0 == "seconds")
        .map_or(Ok(DEFAULT_CAPTURE), |it| seconds(&it.1));
    let duration = duration.map_err(Refusal::bad_request)?;
    let filter = selection::filter(&parameters).map_err(Refusal::bad_request)?;
    let place = take_place(&shared.captures, "captures")?;
    let mut profile = shared.sources.agent.capture(duration).await?;
    let file = shared.work(move |_| {
        filter.apply(&mut profile, &mut Kept::default());
        output::encode(&profile, Format::Pprof)
    });
    Ok(attachment("profile.pb.gz", file.await?, place))
}

fn seconds(text: &str) -> Result<Duration, String> {
    let limit = MAX_CAPTURE.as_secs();
    let seconds = text.parse().ok().filter(|seconds| (1..=limit).contains(seconds));
    let advice = || format!("seconds must be a whole number from 1 to {limit}");
    seconds.map(Duration::from_secs).ok_or_else(advice)
}

async fn stored_view(
    State(shared): State<Arc<Shared>>,
    parameters: Parameters,
) -> Result<Response, Refusal> {
    let (json, place) = shared.query(parameters, view::encode).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], body(json, place)).into_response())
}

async fn stored_profile(
    State(shared): State<Arc<Shared>>,
    parameters: Parameters,
) -> Result<Response, Refusal> {
    let (file, place) = shared.query(parameters, download::encode).await?;
    let absent = || Refusal(StatusCode::NOT_FOUND, "the store has nothing in this range".into());
    let file = file.ok_or_else(absent)?;
    let step = [("sframe-step-seconds", file.step.as_secs_f64().ceil().to_string())];
    Ok((step, attachment("sframe.pb.gz", file.bytes, place)).into_response())
}

impl Shared {
    async fn query<T: Send + 'static>(
        &self,
        Query(parameters): Parameters,
        answer: fn(&Selection, Source) -> Result<T>,
    ) -> Result<(T, OwnedSemaphorePermit), Refusal> {
        let selection = Selection::parse(&parameters).map_err(Refusal::bad_request)?;
        let place = take_place(&self.queries, "queries")?;
        let store = match &self.sources.agent.off_cpu_store {
            _ if !selection.is_off_cpu => Arc::clone(&self.sources.agent.store),
            Some(store) => Arc::clone(store),
            None => {
                return Err(Refusal::bad_request("the agent was started without --off-cpu".into()));
            }
        };
        // A sum takes about four times its size while it grows and is encoded.
        let max_bytes = (self.sources.agent.status().memory_limit / 32).min(16 << 20) as usize;
        let answer = self.work(move |is_abandoned| {
            answer(&selection, Source { store: &store, is_abandoned, max_bytes })
        });
        Ok((answer.await?, place))
    }

    /// Runs a job off the runtime's thread. It can ask whether its client has gone.
    async fn work<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn Fn() -> bool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.turn).lock_owned().await;
        let (sender, receiver) = oneshot::channel();
        task::spawn_blocking(move || {
            let result = job(&|| sender.is_closed());
            memory::release_free_memory();
            drop(turn);
            _ = sender.send(result);
        });
        receiver.await?
    }
}

fn take_place(places: &Arc<Semaphore>, what: &str) -> Result<OwnedSemaphorePermit, Refusal> {
    Arc::clone(places).try_acquire_owned().map_err(|_| {
        let reason = format!("{MAX_IN_FLIGHT} {what} are under way, which is the limit");
        Refusal(StatusCode::TOO_MANY_REQUESTS, reason)
    })
}

/// Keeps the request's place for as long as a slow reader keeps its answer in memory.
fn body(bytes: Vec<u8>, place: OwnedSemaphorePermit) -> Bytes {
    struct Held {
        bytes: Vec<u8>,
        _place: OwnedSemaphorePermit,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    Bytes::from_owner(Held { bytes, _place: place })
}

fn attachment(name: &str, bytes: Vec<u8>, place: OwnedSemaphorePermit) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_DISPOSITION, disposition)], body(bytes, place)).into_response()
}

struct Refusal(StatusCode, String);

impl Refusal {
    fn bad_request(reason: String) -> Self {
        Self(StatusCode::BAD_REQUEST, reason)
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // pprof shows the text of an error only under this header.
        (self.0, [("x-go-pprof", "1")], printable(&self.1) + "\n").into_response()
    }
}
