//! Cuts a profile into requests.
//!
//! The samples are put in an order that depends on the profile alone, and each request holds a run
//! of them. So the number sent says where to resume, whatever size the requests had.

use std::{mem, sync::Arc};

use anyhow::Result;

use super::{Protocol, identity::origin};
use crate::profile::{Profile, Sample, label};

/// Uncompressed. It is half of Pyroscope's burst, above which a request is never let in.
pub const MAX_BYTES: usize = 1 << 20;
/// Pyroscope's limit for a profile.
const MAX_SAMPLES: usize = 16_000;

pub struct Parts {
    protocol: Protocol,
    /// Without its samples.
    tables: Profile,
    samples: Vec<Sample>,
}

pub struct Part {
    pub samples: usize,
    pub is_last: bool,
    pub body: Vec<u8>,
}

impl Parts {
    pub fn new(protocol: Protocol, mut profile: Profile) -> Self {
        let mut samples = mem::take(&mut profile.samples);
        samples.sort_by(|a, b| {
            if Arc::ptr_eq(&a.labels, &b.labels) {
                return std::cmp::Ordering::Equal;
            }
            let process = |sample| Sample::text_label(sample, label::PROCESS);
            origin(a).cmp(origin(b)).then_with(|| process(a).cmp(&process(b)))
        });
        Self { protocol, tables: profile, samples }
    }

    /// The request that follows `sent` samples. Only a single sample can exceed `max_bytes`.
    pub fn after(&self, sent: usize, max_bytes: usize) -> Result<Option<Part>> {
        let Some(mut part) = self.piece(sent, max_bytes)? else { return Ok(None) };
        // Pyroscope takes up to 500 ms to answer, so a request has as many series as fit.
        while self.protocol.joins_bodies()
            && self.begins_series(sent + part.samples)
            && let Some(next) = self.piece(sent + part.samples, max_bytes)?
            && part.body.len() + next.body.len() <= max_bytes
        {
            part.body.extend(next.body);
            (part.samples, part.is_last) = (part.samples + next.samples, next.is_last);
        }
        Ok(Some(part))
    }

    fn begins_series(&self, at: usize) -> bool {
        self.samples
            .get(at)
            .is_some_and(|it| !self.protocol.may_share_profile(&self.samples[at - 1], it))
    }

    /// One profile's worth. It depends on nothing but the arguments, so a repeat is the same.
    fn piece(&self, sent: usize, max_bytes: usize) -> Result<Option<Part>> {
        let rest = self.samples.get(sent..).unwrap_or_default();
        let Some(first) = rest.first() else { return Ok(None) };
        let fits = |sample: &&Sample| self.protocol.may_share_profile(first, sample);
        let mut samples = rest.iter().take(MAX_SAMPLES).take_while(fits).count();
        let offset = self.tables.duration.mul_f64(sent as f64 / self.samples.len() as f64);
        loop {
            let body = self.protocol.encode(&self.tables, &rest[..samples], offset)?;
            if body.len() <= max_bytes || samples == 1 {
                return Ok(Some(Part { samples, is_last: samples == rest.len(), body }));
            }
            // Fewer samples share less of the tables, so aim below the limit.
            samples = (samples * max_bytes / body.len() * 3 / 4).max(1);
        }
    }
}
