//! How long the thread that drains the rings rests. A wake-up costs more than dozens of events.

use std::time::Duration;

/// Bounds our wake-ups on a machine that starts thousands of processes a second.
const MIN_PAUSE: Duration = Duration::from_micros(500);
/// The same, after a pass that has found only anonymous code, which a program can map without end.
const CALM_PAUSE: Duration = Duration::from_millis(4);
const MAX_DOZE: Duration = Duration::from_millis(50);
/// The smallest ring holds so many, with room to spare.
const CHANGES_A_DOZE: u32 = 600;

/// What a pass over the rings has found.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    /// Anything but mappings of anonymous code, which can wait.
    pub is_urgent: bool,
    /// Events of any process, in scope or not.
    pub changes: u32,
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
        if pass.changes > 0 && !pass.is_urgent { CALM_PAUSE } else { MIN_PAUSE }
    }

    /// Only the walker ends this one, and it knows the scope: for a sample that needs us, or a new
    /// program. That maps most of its code at its start. Later code waits for a period at most.
    pub(super) fn doze(
        self,
        pass: Pass,
        since_pass: Duration,
        since_exec: Duration,
    ) -> Option<Duration> {
        let longest = self.rare_period?.min(MAX_DOZE);
        let until_full = (since_pass * CHANGES_A_DOZE).checked_div(pass.changes)?;
        Some((since_exec / 2).clamp(longest / 16, longest).min(until_full))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doze_is_short_after_an_exec_in_a_flood_and_at_a_high_rate() {
        let ms = Duration::from_millis;
        let doze = |period: Option<u64>, changes, since_exec| {
            let pass = Pass { changes, ..Pass::default() };
            Pauses::new(period.map(ms)).doze(pass, ms(10), ms(since_exec))
        };
        assert_eq!(doze(Some(53), 70, 1000), Some(MAX_DOZE));
        assert_eq!(doze(Some(53), 70, 10), Some(ms(5)));
        assert_eq!(doze(Some(53), 6000, 1000), Some(ms(1)));
        assert_eq!(doze(Some(2), 70, 1000), Some(ms(2)));
        assert_eq!([doze(Some(53), 0, 1000), doze(None, 70, 1000)], [None; 2]);
    }
}
