//! Chooses waits by chance, at a bounded rate and without bias.
//!
//! A wait's length is not known when its stack can be walked. So a thread's chance follows how long
//! its waits have been, and a wait that is chosen with the odds 1 to N counts N times.

/// Threads that wait longer than this are as likely as any.
const MAX_NANOS: u64 = 1_000_000_000;
const MIN_THRESHOLD: u64 = 1 << 10;

/// One CPU's.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Lottery {
    /// A thread whose waits take so many nanoseconds is sure to be chosen. It rises with each sample,
    /// and falls as much with each period.
    threshold: u64,
    lowered_at: u64,
}

impl Lottery {
    /// The wait's weight, or 0 if it is not chosen.
    #[inline(always)]
    pub fn draw(&mut self, usual_nanos: u64, now: u64, period: u64, random: u32) -> u64 {
        let periods = now.wrapping_sub(self.lowered_at) / (period | 1);
        self.lowered_at = self.lowered_at.wrapping_add(periods.wrapping_mul(period | 1));
        self.threshold = match periods {
            0..8 => self.threshold / (8 + periods) * 8 + self.threshold % 8,
            _ => self.threshold >> (periods / 8).min(63),
        }
        .max(MIN_THRESHOLD);
        let odds = self.threshold / (usual_nanos.min(MAX_NANOS) | 1) + 1;
        if (u64::from(random) * odds.min(u32::MAX as u64)) >> 32 != 0 {
            return 0;
        }
        self.threshold = self.threshold.saturating_add(self.threshold / 8);
        odds.min(u32::MAX as u64)
    }
}
