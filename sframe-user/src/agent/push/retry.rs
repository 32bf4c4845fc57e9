//! How long to wait. Every wait is random, so that nodes which started together drift apart.

use std::time::{Duration, SystemTime};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_JITTER: Duration = Duration::from_secs(30);

/// The wait before a new profile is sent.
pub fn jitter(interval: Duration) -> Duration {
    (interval / 2).min(MAX_JITTER).mul_f64(fastrand::f64())
}

/// The header holds seconds or a date.
pub fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let wait = match value.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = SystemTime::from(jiff::fmt::rfc2822::parse(value).ok()?.timestamp());
            date.duration_since(now).unwrap_or_default()
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}
