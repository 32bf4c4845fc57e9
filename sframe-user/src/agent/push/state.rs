//! What a pusher and its thread share.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::agent::store::Store;

#[derive(Clone, Copy, Debug, Default)]
pub struct Throughput {
    pub target: &'static str,
    pub queued_profiles: u64,
    /// As stored.
    pub queued_bytes: u64,
    pub sent_requests: u64,
    /// As sent, compressed.
    pub sent_bytes: u64,
    pub retries: u64,
    /// Those of which any part was refused, or was gone before it could be sent.
    pub dropped_profiles: u64,
}

pub(super) struct Shared {
    pub store: Arc<Store>,
    pub state: Mutex<State>,
    /// Signalled on an append, at the start of a flush and at its end.
    pub changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// The queue's part of it is filled in when it is read.
    pub status: Throughput,
    /// The id of the last entry that is finished.
    pub done: u64,
    /// Entries that have joined the queue, and are neither finished nor known to be gone. The
    /// store announces an entry after adding it, so this can be too low for a moment.
    pub expected: i64,
    pub has_news: bool,
    pub is_flushing: bool,
    pub has_ended: bool,
}

impl Shared {
    pub fn announce(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }
}
