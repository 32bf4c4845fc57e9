//! A target's thread. The store is its queue, and a bookmark there is all that it remembers.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::{
    Backend, Throughput,
    parts::{MAX_BYTES, Part, Parts},
    protocol::Verdict,
    reply::Reply,
    retry,
    state::Shared,
};
use crate::{
    agent::store::{Bookmark, Entry},
    sys::http,
};

/// A server that finds even this too large gets no smaller request.
const MIN_BYTES: usize = 4 << 10;
/// How long a server's limit is believed.
const LIMIT_LIFETIME: Duration = Duration::from_secs(3600);
/// The least time between two warnings with the same cause.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

const MAY_HAVE_IT: &str = "the server may have had them, and would count a repeat";

pub struct Worker {
    target: Backend,
    shared: Arc<Shared>,
    /// Its `parts` counts samples of the entry whose id is `done + 1`.
    bookmark: Bookmark,
    /// The id of the last entry that was counted as dropped.
    last_dropped: Option<u64>,
    failures: u32,
    /// The size to which a 413 has cut the requests, and when.
    limit: Option<(usize, Instant)>,
    has_seen_flush: bool,
    warned: HashMap<String, Instant>,
}

/// A failure that may pass.
struct Setback {
    retry_after: Option<Duration>,
}

impl Worker {
    pub fn new(target: Backend, shared: Arc<Shared>, bookmark: Bookmark) -> Self {
        Self {
            target,
            shared,
            bookmark,
            last_dropped: None,
            failures: 0,
            limit: None,
            has_seen_flush: false,
            warned: HashMap::default(),
        }
    }

    pub fn run(mut self) {
        while let Some(entry) = self.wait_for_entry() {
            self.pause(retry::jitter(entry.duration));
            while let Some(entry) = self.shared.store.first_after(self.bookmark.done) {
                if let Err(setback) = self.deliver(&entry) {
                    self.back_off(setback);
                }
            }
        }
        self.shared.announce(|state| state.has_ended = true);
    }

    /// `None` once a flush has left nothing to send.
    fn wait_for_entry(&self) -> Option<Entry> {
        let Shared { store, state, changed } = &*self.shared;
        loop {
            // Read first: what was appended before the flush began is then seen below.
            let is_flushing = state.lock().is_flushing;
            let entry = store.first_after(self.bookmark.done);
            if entry.is_some() || is_flushing {
                return entry;
            }
            let mut state = state.lock();
            changed.wait_while(&mut state, |it| !it.has_news && !it.is_flushing);
            state.has_news = false;
        }
    }

    /// Ends early if a flush begins.
    fn pause(&mut self, time: Duration) {
        let mut state = self.shared.state.lock();
        self.shared.changed.wait_while_for(&mut state, |it| !it.is_flushing, time);
        if state.is_flushing && !self.has_seen_flush {
            (self.has_seen_flush, self.failures) = (true, 0);
        }
    }

    fn back_off(&mut self, setback: Setback) {
        self.count(|status| status.retries += 1);
        // Not even a flush overrides the server's wish.
        thread::sleep(setback.retry_after.unwrap_or_default());
        let time = http::backoff(self.failures);
        self.failures = self.failures.saturating_add(1);
        if self.has_seen_flush { thread::sleep(time) } else { self.pause(time) }
    }

    /// Sends the rest of an entry. Nothing of it is held while we back off.
    fn deliver(&mut self, entry: &Entry) -> Result<(), Setback> {
        self.count_missing();
        // Ids have gaps. Closing this one ties `parts` to the entry, which may be gone by next time.
        if entry.id - 1 != self.bookmark.done {
            self.bookmark = Bookmark { done: entry.id - 1, parts: 0 };
        }
        let protocol = self.target.protocol;
        let age = entry.start.elapsed().unwrap_or_default();
        if protocol.max_age().is_some_and(|limit| age >= limit) {
            self.lose(entry, "it is over an hour old, which the server does not allow", "");
        } else if let Ok(Some(profile)) = self.shared.store.read(entry) {
            let parts = Parts::new(protocol, profile);
            loop {
                match parts.after(self.bookmark.parts as usize, self.max_bytes()) {
                    Ok(Some(part)) => self.send(entry, &part)?,
                    Ok(None) => break,
                    Err(error) => {
                        self.lose(entry, "it cannot be encoded", &format!("{error:#}"));
                        break;
                    }
                }
            }
        } else {
            self.lose(entry, "it is gone from the store, or damaged", "");
        }
        self.bookmark = Bookmark { done: entry.id, parts: 0 };
        self.save_bookmark();
        let mut state = self.shared.state.lock();
        (state.done, state.expected) = (entry.id, state.expected - 1);
        Ok(())
    }

    /// Counts the entries that left the store before their turn.
    fn count_missing(&mut self) {
        let expected = self.shared.state.lock().expected;
        let missing = expected - self.shared.store.total_after(self.bookmark.done).0 as i64;
        if missing > 0 {
            self.shared.state.lock().expected -= missing;
            self.count(|status| status.dropped_profiles += missing as u64);
            self.warn("profiles left the store before they were sent", &missing.to_string());
        }
    }

    fn post(&mut self, body: &[u8]) -> Result<Reply, Setback> {
        self.target.post(body).map_err(|error| {
            self.warn("cannot send, and will try again", &format!("{error:#}"));
            Setback { retry_after: None }
        })
    }

    fn put_off(&mut self, reply: &Reply) -> Setback {
        let complaint = reply.quote(&self.target.protocol.complaint(&reply.body));
        self.warn(&format!("will try again: the server answered {}", reply.status), &complaint);
        Setback { retry_after: reply.retry_after }
    }

    /// For a server that counts repeats. An empty request shows that it is there, so that an outage
    /// costs nothing. The part then counts as sent before it is, in case we are killed meanwhile.
    fn post_once(&mut self, entry: &Entry, part: &Part) -> Result<Option<Reply>, Setback> {
        let (protocol, reply) = (self.target.protocol, self.post(&[])?);
        if matches!(protocol.judge(&reply), Verdict::Retry | Verdict::Unknown) {
            return Err(self.put_off(&reply));
        }
        let parts = self.bookmark.parts.saturating_add(part.samples as u32);
        let store = &self.shared.store;
        if !store.set_bookmark(protocol.name(), Bookmark { parts, ..self.bookmark })
            && store.has_file(entry)
        {
            self.save_bookmark();
            return Err(Setback { retry_after: None });
        }
        let outcome = self.target.post(&part.body);
        let is_surely_unsent = match &outcome {
            Ok(reply) => matches!(protocol.judge(reply), Verdict::Retry | Verdict::TooLarge),
            Err(error) => http::has_not_connected(error),
        };
        if is_surely_unsent {
            self.save_bookmark();
        }
        match outcome {
            Ok(reply) => Ok(Some(reply)),
            Err(_) if is_surely_unsent => Err(Setback { retry_after: None }),
            Err(error) => {
                self.lose(entry, MAY_HAVE_IT, &format!("{error:#}"));
                Ok(None)
            }
        }
    }

    fn send(&mut self, entry: &Entry, part: &Part) -> Result<(), Setback> {
        let protocol = self.target.protocol;
        let reply = match protocol.counts_repeats() {
            true => self.post_once(entry, part)?,
            false => Some(self.post(&part.body)?),
        };
        let Some(reply) = reply else {
            self.pass(part);
            return Ok(());
        };
        let answer = format!("the server answered {}", reply.status);
        let complaint = || reply.quote(&protocol.complaint(&reply.body));
        match protocol.judge(&reply) {
            Verdict::Retry => return Err(self.put_off(&reply)),
            Verdict::Unknown => self.lose(entry, MAY_HAVE_IT, &answer),
            Verdict::TooLarge if part.samples > 1 && part.body.len() > MIN_BYTES => {
                self.limit = Some((MIN_BYTES.max(part.body.len() / 2), Instant::now()));
                self.count(|status| status.retries += 1);
                return Ok(());
            }
            Verdict::TooLarge | Verdict::Refused => self.lose(entry, &answer, &complaint()),
            Verdict::PartlyAccepted(reason) => {
                self.count_sent(&reply);
                self.lose(entry, "the server rejected some of it", &reply.quote(&reason));
            }
            Verdict::Accepted => self.count_sent(&reply),
        }
        self.pass(part);
        Ok(())
    }

    fn pass(&mut self, part: &Part) {
        self.failures = 0;
        self.bookmark.parts = self.bookmark.parts.saturating_add(part.samples as u32);
        if !part.is_last {
            self.save_bookmark();
        }
    }

    fn max_bytes(&self) -> usize {
        let limit = self.limit.filter(|(_, since)| since.elapsed() < LIMIT_LIFETIME);
        limit.map_or(MAX_BYTES, |(bytes, _)| bytes)
    }

    fn save_bookmark(&self) {
        self.shared.store.set_bookmark(self.target.protocol.name(), self.bookmark);
    }

    fn count(&self, change: impl FnOnce(&mut Throughput)) {
        change(&mut self.shared.state.lock().status);
    }

    fn count_sent(&self, reply: &Reply) {
        self.count(|status| {
            status.sent_requests += 1;
            status.sent_bytes += reply.sent_bytes;
        });
    }

    fn lose(&mut self, entry: &Entry, cause: &str, detail: &str) {
        if self.last_dropped.replace(entry.id) != Some(entry.id) {
            self.count(|status| status.dropped_profiles += 1);
        }
        self.warn(&format!("dropped samples of a profile: {cause}"), detail);
    }

    fn warn(&mut self, cause: &str, detail: &str) {
        if self.warned.get(cause).is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            self.warned.insert(cause.to_owned(), Instant::now());
            let separator = if detail.is_empty() { "" } else { ": " };
            log::warn!("{}: {cause}{separator}{detail}", self.target.protocol.name());
        }
    }
}
