//! What is asserted of a recording. A stack may be incomplete, for an expected reason and under a
//! cap. None may be wrong.

use super::{Profile, Stack};

/// Fewer samples than this would say little about a share.
const ENOUGH_SAMPLES: u64 = 100;
/// Userspace finishes the walks until the kernel has their tables.
const COLD_SAMPLES: u64 = 60;

/// Why stacks may be incomplete, and how many of them.
#[derive(Clone, Copy, Debug)]
pub struct Excuse {
    pub reasons: &'static [&'static str],
    pub percent: u64,
}

/// Other tests make us lose events and copies, and pages come and go. It adds to any other excuse,
/// within that one's cap.
pub const BUSY_MACHINE: Excuse = Excuse {
    reasons: &["stack_copy_short", "stack_unreadable", "stale_mapping", "unknown_mapping"],
    percent: 1,
};
/// Until the kernel has the tables, userspace has a copy of one stack alone, and of only so much.
pub const COLD_COPIES: Excuse = Excuse { reasons: &["stack_copy_short"], percent: 20 };
/// Real programs have start-up code and assembly that nothing describes.
pub const UNTABLED_CODE: Excuse =
    Excuse { reasons: &["no_unwind_info", "unsupported_rule", "bad_return_address"], percent: 1 };

impl Excuse {
    fn covers(&self, stack: &Stack) -> bool {
        stack.stop.as_deref().is_some_and(|stop| self.reasons.contains(&stop))
    }
}

impl Profile {
    /// For brief processes and ever new code, where the kernel often lacks a table.
    pub fn cold(mut self) -> Self {
        self.is_warm = false;
        self
    }

    /// The samples in the pattern's leaf are complete and match it. A leaf takes no walking, so a bad
    /// walk cannot hide among the samples left out: start-up, exit and other programs.
    #[track_caller]
    pub fn assert_chain(&self, pattern: &str) {
        self.assert_chain_but(BUSY_MACHINE, pattern);
    }

    #[track_caller]
    pub fn assert_chain_but(&self, excuse: Excuse, pattern: &str) {
        self.assert_chain_among(excuse, pattern, |_| true);
    }

    /// Among the threads of this name.
    #[track_caller]
    pub fn assert_chain_in(&self, comm: &str, pattern: &str) {
        self.assert_chain_among(BUSY_MACHINE, pattern, |stack| stack.comm == comm);
    }

    #[track_caller]
    fn assert_chain_among(&self, excuse: Excuse, pattern: &str, among: impl Fn(&Stack) -> bool) {
        let leaf = pattern.rsplit(';').next().unwrap();
        let among = |stack: &Stack| among(stack) && stack.spins_in(leaf);
        let wrong = format!("a stack that is not {pattern}");
        self.assert_none(&wrong, |stack| among(stack) && !stack.agrees_with(pattern));
        self.assert_complete(excuse, among);
    }

    #[track_caller]
    pub fn assert_complete(&self, excuse: Excuse, among: impl Fn(&Stack) -> bool) {
        self.assert_all_but(excuse, "complete", among, |stack| stack.stop.is_none());
    }

    #[track_caller]
    pub fn assert_all(
        &self,
        what: &str,
        among: impl Fn(&Stack) -> bool,
        good: impl Fn(&Stack) -> bool,
    ) {
        self.assert_all_but(BUSY_MACHINE, what, among, good);
    }

    /// There are enough samples `among` these, and each is `good` or has the excuse.
    #[track_caller]
    pub fn assert_all_but(
        &self,
        excuse: Excuse,
        what: &str,
        among: impl Fn(&Stack) -> bool,
        good: impl Fn(&Stack) -> bool,
    ) {
        let total = self.count(&among);
        let too_few = format!("only {total} samples could be: {what}");
        assert!(total >= ENOUGH_SAMPLES, "{too_few}\n{}", self.commonest(|_| true));
        let is_bad = |stack: &Stack| among(stack) && !good(stack);
        let is_unexcused = |stack: &Stack| is_bad(stack) && !excuse.covers(stack);
        let wrong = format!("a stack without an excuse that is not: {what}");
        self.assert_none(&wrong, |stack| is_unexcused(stack) && !BUSY_MACHINE.covers(stack));
        for (bad, cap) in [(self.count(is_bad), excuse), (self.count(is_unexcused), BUSY_MACHINE)] {
            let over = format!("{bad} of {total} are not: {what}, which is over {cap:?}");
            assert!(bad * 100 <= total * cap.percent, "{over}\n{}", self.commonest(is_bad));
        }
        let stats = &self.stats;
        assert!(
            !self.is_warm || stats.finished_in_userspace <= COLD_SAMPLES + stats.samples / 10,
            "userspace did the kernel's work: {stats:?}"
        );
    }

    #[track_caller]
    pub fn assert_none(&self, what: &str, bad: impl Fn(&Stack) -> bool) {
        assert!(self.count(&bad) == 0, "found {what}\n{}", self.commonest(&bad));
    }

    fn commonest(&self, select: impl Fn(&Stack) -> bool) -> String {
        let stacks = self.stacks.iter().filter(|stack| select(stack)).take(8);
        let stacks: String = stacks.map(|stack| format!("{stack}\n")).collect();
        format!("The commonest stacks:\n{stacks}{:?}\n{}", self.stats, self.stderr)
    }
}
