//! Where a probe attaches.

use sframe_common::config::Probe;

use crate::sampler::kernel::Point;

/// One of the places of a probe. A symbol or a USDT probe can have several.
pub struct Site {
    pub point: Point,
    /// Where its value is.
    pub value: Probe,
}
