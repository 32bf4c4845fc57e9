//! What differs between the protocols.

use std::time::Duration;

use anyhow::Result;

use super::{otlp, parca, pyroscope, reply::Reply};
use crate::profile::{Profile, Sample};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Pyroscope,
    Parca,
    Otlp,
}

/// What to do with a request that has been answered.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted,
    /// The server kept some of it, so it must not be sent again. The text is the server's.
    PartlyAccepted(String),
    TooLarge,
    Retry,
    /// A gateway has lost the server, which may have had the request by then.
    Unknown,
    Refused,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pyroscope => "pyroscope",
            Self::Parca => "parca",
            Self::Otlp => "otlp",
        }
    }

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Pyroscope => "/push.v1.PusherService/Push",
            Self::Parca => "/api/profiles/writeraw",
            Self::Otlp => "/v1development/profiles",
        }
    }

    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::Pyroscope => "application/proto",
            Self::Parca => "application/json",
            Self::Otlp => "application/x-protobuf",
        }
    }

    /// The age past which the server refuses a profile.
    pub(super) fn max_age(self) -> Option<Duration> {
        (self == Self::Pyroscope).then_some(Duration::from_secs(3600))
    }

    pub(super) fn may_share_profile(self, a: &Sample, b: &Sample) -> bool {
        match self {
            Self::Pyroscope => pyroscope::is_same_series(a, b),
            Self::Parca => parca::is_same_series(a, b),
            Self::Otlp => true,
        }
    }

    /// Whether the server counts a request again that it has had before.
    pub(super) fn counts_repeats(self) -> bool {
        self == Self::Parca
    }

    /// Whether two bodies, end to end, are one request with the series of both.
    pub(super) fn joins_bodies(self) -> bool {
        self != Self::Otlp
    }

    /// The uncompressed body that holds these samples of the profile. There is at least one.
    /// `offset` is a moment of the profile that no other part has.
    pub(super) fn encode(
        self,
        profile: &Profile,
        samples: &[Sample],
        offset: Duration,
    ) -> Result<Vec<u8>> {
        match self {
            Self::Pyroscope => pyroscope::encode(profile, samples, offset),
            Self::Parca => parca::encode(profile, samples, offset),
            Self::Otlp => Ok(otlp::encode(profile, samples)),
        }
    }

    pub(super) fn judge(self, reply: &Reply) -> Verdict {
        match (self, reply.status.as_u16()) {
            (Self::Pyroscope | Self::Parca, 200..300) => Verdict::Accepted,
            (Self::Otlp, 200..300) => {
                otlp::rejection(&reply.body).map_or(Verdict::Accepted, Verdict::PartlyAccepted)
            }
            (_, 413) => Verdict::TooLarge,
            // These speak of the address or the secret, and would meet every profile alike. To
            // drop on them, as both protocols say, would let one typo empty the backlog.
            (_, 300..=399 | 401 | 403 | 404 | 405 | 407 | 408) => Verdict::Retry,
            (Self::Pyroscope, 429) if pyroscope::is_series_limit(&reply.body) => Verdict::Refused,
            (Self::Pyroscope, 429 | 500 | 502..600) => Verdict::Retry,
            (Self::Otlp, 429 | 502..=504) | (Self::Parca, 429) => Verdict::Retry,
            (Self::Parca, 502..=504) => Verdict::Unknown,
            _ => Verdict::Refused,
        }
    }

    /// The explanation in the body of an error.
    pub(super) fn complaint(self, body: &[u8]) -> String {
        let decoded = if self == Self::Otlp { otlp::status_message(body) } else { None };
        decoded.unwrap_or_else(|| String::from_utf8_lossy(body).into_owned())
    }
}
