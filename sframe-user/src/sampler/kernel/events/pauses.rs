//! How long the thread that drains the rings rests. A wake-up costs more than dozens of events.

use std::time::Duration;

/// Bounds our wake-ups on a machine that starts thousands of processes a second.
const MIN_PAUSE: Duration = Duration::from_micros(500);
/// The same, after a pass that has found only anonymous code, which a program can map without end.
const CALM_PAUSE: Duration = Duration::from_millis(4);
/// The rings of process events must hold what comes meanwhile.
const MAX_DOZE: Duration = Duration::from_millis(50);

/// What a pass over the rings has found.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    /// Anything but mappings of anonymous code, which can wait.
    pub is_urgent: bool,
    /// Events of any process, in scope or not.
    pub has_changes: bool,
    /// A process in scope has started a program.
    pub has_exec: bool,
}

#[derive(Clone, Copy)]
pub struct Pauses {
    rare_period: Option<Duration>,
}

impl Pauses {
    pub fn new(rare_period: Option<Duration>) -> Self {
        Self { rare_period }
    }

    /// Samples that the kernel has finished wait this long at most.
    pub(super) fn poll(self) -> Duration {
        Duration::from_millis(if self.rare_period.is_some() { 500 } else { 200 })
    }

    /// Nothing ends this one.
    pub(super) fn sleep(self, pass: Pass) -> Duration {
        if pass.has_changes && !pass.is_urgent { CALM_PAUSE } else { MIN_PAUSE }
    }

    /// Only the walker ends this one, and it knows the scope: for a sample that needs us, or a new
    /// program. That maps most of its code at its start. Later code waits for a period at most.
    pub(super) fn doze(self, pass: Pass, since_exec: Duration) -> Option<Duration> {
        let longest = self.rare_period.filter(|_| pass.has_changes)?.min(MAX_DOZE);
        Some((since_exec / 2).clamp(longest / 16, longest))
    }
}
