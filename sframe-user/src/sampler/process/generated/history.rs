//! What a perf map said at each time.
//!
//! Lines have no times. All that is known is between which two looks at the file each was written.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use sframe_common::time::Time;

use super::lines::{self, News};
use crate::sys::memory::{Purpose, Reservation};

pub const MAX_FUNCTIONS: usize = 1 << 20;
/// What a function takes besides its name, roughly.
const ENTRY_BYTES: u64 = 160;

/// What some lines say of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// By its number.
    Name(u32),
    /// They give it several names, and nothing tells which held when.
    Contested,
}

/// Disjoint runs of code, by start: the end, the last line's name, and whether another had one too.
#[derive(Default)]
struct Runs(BTreeMap<u64, (u64, u32, bool)>);

/// The lines that one look has found.
struct Batch {
    runs: Runs,
    written: Range<Time>,
    starts_afresh: bool,
}

#[derive(Default)]
pub struct History {
    names: IndexSet<Box<[u8]>, RandomState>,
    /// The lines that were surely written before the latest sample.
    settled: Runs,
    later: VecDeque<Batch>,
    last_written: Time,
    /// Of `settled` and `later`, at their most so far.
    reserved_runs: usize,
    reservation: Reservation,
}

impl Runs {
    fn at(&self, address: u64) -> Option<(u32, bool)> {
        let (_, &(end, name, is_contested)) = self.0.range(..=address).next_back()?;
        (address < end).then_some((name, is_contested))
    }

    fn listing(&self, address: u64) -> Option<Listing> {
        let (name, is_contested) = self.at(address)?;
        Some(if is_contested { Listing::Contested } else { Listing::Name(name) })
    }

    /// Compilers reuse memory, so the later line wins.
    fn insert(&mut self, addresses: Range<u64>, name: u32) {
        let mut is_contested = false;
        while let Some((&start, &old)) = self.0.range(..addresses.end).next_back()
            && let (end, old_name, was_contested) = old
            && end > addresses.start
        {
            is_contested |= was_contested || old_name != name;
            self.0.remove(&start);
            if end > addresses.end {
                self.0.insert(addresses.end, old);
            }
            if start < addresses.start {
                self.0.insert(start, (addresses.start, old_name, was_contested));
            }
        }
        self.0.insert(addresses.start, (addresses.end, name, is_contested));
    }
}

impl History {
    pub fn name(&self, number: u32) -> Option<&[u8]> {
        self.names.get_index(number as usize).map(|name| &**name)
    }

    pub fn is_empty(&self) -> bool {
        self.settled.0.is_empty() && self.later.is_empty()
    }

    /// No line is newer.
    pub fn last_written(&self) -> Time {
        self.last_written
    }

    /// Numbers a name that is on no line.
    pub fn adopt(&mut self, name: &[u8]) -> Option<Listing> {
        let number = self.names.get_index_of(name).or_else(|| {
            let has_room = self.reservation.grow(ENTRY_BYTES + name.len() as u64, Purpose::Names);
            has_room.then(|| self.names.insert_full(name.into()).0)
        });
        Some(Listing::Name(number? as u32))
    }

    /// Adds lines that were written after `last_look`. `None` if they are beyond the limits.
    pub fn add(&mut self, news: &News, last_look: Time) -> Option<()> {
        let mut runs = Runs::default();
        let earlier =
            self.settled.0.len() + self.later.iter().map(|it| it.runs.0.len()).sum::<usize>();
        for (addresses, name) in lines::parse(&news.text) {
            let (number, is_new) = self.names.insert_full(name.into());
            runs.insert(addresses, number as u32);
            let more_runs = (earlier + runs.0.len()).saturating_sub(self.reserved_runs);
            self.reserved_runs += more_runs;
            let bytes = more_runs as u64 * ENTRY_BYTES + if is_new { name.len() as u64 } else { 0 };
            let fits = self.names.len().max(runs.0.len()).max(earlier / 2) <= MAX_FUNCTIONS;
            (fits && self.reservation.grow(bytes, Purpose::Names)).then_some(())?;
        }
        if news.starts_afresh || !runs.0.is_empty() {
            let written = last_look..news.written_by.max(last_look);
            self.last_written = written.end;
            self.later.push_back(Batch { runs, written, starts_afresh: news.starts_afresh });
        }
        Some(())
    }

    /// Lines that we cannot read may replace any of the others.
    pub fn distrust(&mut self) {
        (self.settled, self.later) = Default::default();
    }

    /// What the lines of the last call of `add` say, if it had any.
    pub fn newest(&self, address: u64) -> Option<Listing> {
        self.later.back()?.runs.listing(address)
    }

    /// `time` must not fall from call to call, and the file must have been looked at since. Code is
    /// often listed long after it was made, so an address without a line gets its first.
    pub fn at(&mut self, address: u64, time: Time) -> Option<Listing> {
        while let Some(batch) = self.later.pop_front_if(|batch| batch.written.end <= time) {
            if batch.starts_afresh {
                self.settled = Runs::default();
            }
            for (start, (end, name, _)) in batch.runs.0 {
                self.settled.insert(start..end, name);
            }
        }
        let mut listing = self.settled.at(address).map(|(name, _)| Listing::Name(name));
        for batch in &self.later {
            match (listing, batch.runs.listing(address)) {
                (None, first) => listing = first,
                (Some(old), Some(new)) if old != new && batch.written.start < time => {
                    return Some(Listing::Contested);
                }
                _ => {}
            }
        }
        listing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(batches: &[(Range<u64>, &str)]) -> History {
        let mut history = History::default();
        for (written, text) in batches {
            let mut news = News::default();
            (news.text, news.written_by) = (text.as_bytes().into(), Time::from_nanos(written.end));
            history.add(&news, Time::from_nanos(written.start)).unwrap();
        }
        history
    }

    fn name(history: &mut History, address: u64, time: u64) -> &str {
        match history.at(address, Time::from_nanos(time)) {
            Some(Listing::Name(number)) => str::from_utf8(history.name(number).unwrap()).unwrap(),
            Some(Listing::Contested) => "?",
            None => "",
        }
    }

    #[test]
    fn a_reused_address_has_the_name_of_its_time_or_none() {
        let mut history = history(&[(10..20, "100 10 first\n"), (30..40, "108 10 second\n")]);
        let names = [(5, "first"), (15, "first"), (30, "first"), (35, "?"), (40, "second")];
        for (time, expected) in names {
            assert_eq!(name(&mut history, 0x108, time), expected, "{time}");
            assert_eq!(name(&mut history, 0x100, time), "first");
            assert_eq!(name(&mut history, 0x118, time), "");
        }
    }

    #[test]
    fn lines_that_come_together_name_only_later_samples_if_they_disagree() {
        let mut history = history(&[(10..20, "100 10 first\n200 8 alone\n100 10 second\n")]);
        assert_eq!(name(&mut history, 0x100, 5), "?");
        assert_eq!(name(&mut history, 0x200, 5), "alone");
        assert_eq!(name(&mut history, 0x100, 20), "second");
    }
}
