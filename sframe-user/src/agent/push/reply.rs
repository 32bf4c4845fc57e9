//! A server's answer.

use std::time::Duration;

use ureq::http::StatusCode;

use super::credentials::Secrets;
use crate::sys::text::printable;

const MAX_QUOTED_BYTES: usize = 300;

pub struct Reply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
    /// Of the request, compressed.
    pub sent_bytes: u64,
    pub secrets: Secrets,
}

impl Reply {
    /// The server's words, fit for a log.
    pub fn quote(&self, words: &str) -> String {
        let words = self.secrets.redact(words);
        let mut words = printable(&words.split_whitespace().collect::<Vec<_>>().join(" "));
        words.truncate(words.floor_char_boundary(MAX_QUOTED_BYTES));
        words
    }
}
