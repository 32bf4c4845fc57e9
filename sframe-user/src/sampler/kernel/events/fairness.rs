//! Decides whose events are dropped while too many wait: first those of the process that makes most.

use foldhash::HashMap;

pub struct Fairness {
    /// With this many bytes waiting, everything is dropped.
    budget: usize,
    /// What each process has added since half of the budget was used.
    added: HashMap<u32, usize>,
}

impl Fairness {
    pub fn new(budget: usize) -> Self {
        Self { budget, added: HashMap::default() }
    }

    pub fn admits(&mut self, pid: u32, bytes: usize, waiting: usize) -> bool {
        if waiting < self.budget / 2 {
            if !self.added.is_empty() {
                self.added = HashMap::default();
            }
            return true;
        }
        let fits = waiting < self.budget && !self.has_had_its_share(pid);
        if fits {
            *self.added.entry(pid).or_default() += bytes;
        }
        fits
    }

    /// A sample without its copy of the stack still counts, so copies go sooner.
    pub fn admits_copy(&self, pid: u32, waiting: usize) -> bool {
        waiting < self.budget / 3 * 2 && !self.has_had_its_share(pid)
    }

    fn has_had_its_share(&self, pid: u32) -> bool {
        self.added.get(&pid).is_some_and(|added| *added >= self.budget / 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_sheds_its_own_events_and_no_others() {
        let (mut fairness, mut waiting, mut admitted) = (Fairness::new(100_000), 0, [0; 2]);
        for turn in 0..10_000 {
            let pid = usize::from(turn % 100 == 0);
            if fairness.admits(pid as u32, 100, waiting) {
                (waiting, admitted[pid]) = (waiting + 100, admitted[pid] + 1);
            }
        }
        assert!(admitted[0] < 800 && admitted[1] == 100, "{admitted:?}");
        assert!(fairness.admits(0, 100, 0) && !fairness.admits(2, 100, 100_000));
    }
}
