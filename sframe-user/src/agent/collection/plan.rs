//! What the agent is to collect, and where it goes.

use std::{sync::Arc, time::Duration};

use super::{Budget, Labeller};
use crate::agent::store::Store;

pub struct Plan {
    /// Between two samples.
    pub period: Duration,
    pub interval: Duration,
    pub budget: Budget,
    pub labeller: Labeller,
    pub store: Arc<Store>,
}
