//! A target's thread, as the rest of the agent sees it.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use parking_lot::{Condvar, Mutex};

use super::{
    Backend,
    state::{Shared, State, Throughput},
    worker::Worker,
};
use crate::{agent::store::Store, sys::user::with_own_rights};

/// Sends whatever the store holds or gains, oldest first.
pub struct Pusher(Gauge);

#[derive(Clone)]
pub struct Gauge(Arc<Shared>);

impl Pusher {
    pub fn start(target: Backend, store: Arc<Store>) -> Result<Self> {
        let name = target.protocol.name();
        let bookmark = store.follow(name);
        let status = Throughput { target: name, ..Throughput::default() };
        let expected = store.total_after(bookmark.done).0 as i64;
        let state = Mutex::new(State { status, done: bookmark.done, expected, ..State::default() });
        let shared = Arc::new(Shared { store, state, changed: Condvar::new() });
        let listener = Arc::downgrade(&shared);
        shared.store.subscribe(move || {
            if let Some(shared) = listener.upgrade() {
                shared.announce(|it| (it.has_news, it.expected) = (true, it.expected + 1));
            }
        });
        let worker = Worker::new(target, Arc::clone(&shared), bookmark);
        // It reads the secrets' files anew for each request.
        let thread = with_own_rights(|| {
            thread::Builder::new().name(format!("push-{name}")).spawn(|| worker.run())
        });
        thread.context("cannot start a thread")?;
        Ok(Self(Gauge(shared)))
    }

    pub fn gauge(&self) -> Gauge {
        self.0.clone()
    }
}

/// Sends what is queued without the usual waits. A thread that is not done in time is left behind,
/// so the process should exit next.
pub fn flush(pushers: Vec<Pusher>, time_limit: Duration) {
    let deadline = Instant::now() + time_limit;
    for Pusher(Gauge(shared)) in &pushers {
        shared.announce(|state| state.is_flushing = true);
    }
    for Pusher(gauge) in &pushers {
        let Gauge(shared) = gauge;
        shared.changed.wait_while_until(&mut shared.state.lock(), |it| !it.has_ended, deadline);
        let Throughput { target, queued_profiles, .. } = gauge.read();
        if queued_profiles > 0 {
            log::warn!("{target}: stopping with unsent profiles: {queued_profiles}");
        }
    }
}

impl Gauge {
    pub fn read(&self) -> Throughput {
        let State { status, done, .. } = *self.0.state.lock();
        let (queued_profiles, queued_bytes) = self.0.store.total_after(done);
        Throughput { queued_profiles, queued_bytes, ..status }
    }
}
