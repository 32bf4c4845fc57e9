//! Sampled addresses that no line has named yet.
//!
//! A JVM lists its code only as it exits, and by then other code may be at an address. So the code
//! is watched meanwhile.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::history::{Listing, MAX_FUNCTIONS};
use crate::sys::memory::{Purpose, Reservation};

/// What an address takes, roughly.
const ENTRY_BYTES: u64 = 160;
const WATCHED_BYTES: usize = 32;
/// Compilers patch a call or two in place. More of a difference is other code.
const MAX_PATCHED_BYTES: usize = 12;

type Bytes = [u8; WATCHED_BYTES];

#[derive(Default)]
pub struct Awaited {
    /// By address: its number, and the code around it when that was first read.
    waiting: BTreeMap<u64, (u64, Option<Bytes>)>,
    /// By number. One that is missing has no name.
    states: HashMap<u64, State>,
    next_number: u64,
    reserved: usize,
    reservation: Reservation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Waiting { address: u64 },
    Named(u32),
}

impl Awaited {
    /// `None` if there is no room.
    pub fn number_of(&mut self, address: u64) -> Option<u64> {
        if let Some((number, _)) = self.waiting.get(&address) {
            return Some(*number);
        }
        if self.states.len() == self.reserved {
            let fits = self.reserved < MAX_FUNCTIONS;
            (fits && self.reservation.grow(ENTRY_BYTES, Purpose::Lines)).then_some(())?;
            self.reserved += 1;
        }
        self.next_number += 1;
        self.waiting.insert(address, (self.next_number, None));
        self.states.insert(self.next_number, State::Waiting { address });
        Some(self.next_number)
    }

    pub fn state(&self, number: u64) -> Option<State> {
        self.states.get(&number).copied()
    }

    pub fn forget(&mut self, number: u64) {
        if let Some(State::Waiting { address }) = self.states.remove(&number) {
            self.waiting.remove(&address);
        }
    }

    /// Ends the wait of each address that `listing` knows.
    pub fn answer(&mut self, listing: impl Fn(u64) -> Option<Listing>) {
        self.waiting.retain(|address, (number, _)| {
            match listing(*address) {
                None => return true,
                Some(Listing::Name(name)) => self.states.insert(*number, State::Named(name)),
                Some(Listing::Contested) => self.states.remove(number),
            };
            false
        });
    }

    /// Where the code is to be read, ascending.
    pub fn watched(&self) -> Vec<u64> {
        self.waiting.keys().map(|address| address - address % WATCHED_BYTES as u64).collect()
    }

    /// Ends the wait of each address whose code has been replaced. `code` is as `watched` asked.
    pub fn compare(&mut self, code: Vec<Option<Bytes>>) {
        let mut code = code.into_iter();
        self.waiting.retain(|_, (number, known)| {
            let Some(now) = code.next().flatten() else { return true };
            let changed = known.get_or_insert(now).iter().zip(now).filter(|(a, b)| **a != *b);
            changed.count() <= MAX_PATCHED_BYTES || self.states.remove(number).is_none()
        });
    }
}
