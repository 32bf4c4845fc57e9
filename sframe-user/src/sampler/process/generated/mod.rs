//! One process's generated code: which function was at an address when it was sampled.

mod awaited;
pub mod history;
pub mod lines;
mod location;
mod memory;

use std::sync::Arc;

use parking_lot::Mutex;
use sframe_common::time::Time;

use self::{
    awaited::{Awaited, State},
    history::{History, Listing, MAX_FUNCTIONS},
    lines::{MAX_FILE_BYTES, Reader},
    location::MapLocation,
};
use crate::sys::{
    clock,
    patience::{self, Subject},
};

pub use self::memory::CodeReader;

/// A ticket's lowest bit tells the number of an awaited address from that of a name, plus 1.
const IS_AWAITED: u64 = 1;
const NAMELESS: u64 = 0;
const COMPARED_BYTES: usize = 32;

pub struct Generated {
    pid: u32,
    map: Mutex<Map>,
    /// That of the process that it was forked from, and when. Its map lists what both have.
    parent: Option<(Arc<Self>, Time)>,
}

#[derive(Default)]
struct Map {
    /// `None` once no more can come of it.
    source: Option<(Arc<MapLocation>, Reader)>,
    last_look: Time,
    history: History,
    awaited: Awaited,
}

impl Generated {
    /// `threads` are one of the process's, and its main one.
    pub fn of(threads: [u32; 2], parent: Option<(Arc<Self>, Time)>) -> Self {
        let find = move || threads.into_iter().find_map(MapLocation::of_thread);
        let location = patience::attempt(Subject::Process(threads[1]), find).flatten();
        let source = location.map(|location| (Arc::new(location), Reader::default()));
        // One that has listed nothing only passes on what it got.
        let parent = parent.map(|(it, time)| {
            it.parent.clone().filter(|_| it.map.lock().history.is_empty()).unwrap_or((it, time))
        });
        Self { pid: threads[1], map: Mutex::new(Map { source, ..Map::default() }), parent }
    }

    /// Stands for the function that was at `address` at `time`, and tells nothing of the address.
    pub fn ticket(&self, address: u64, time: Time) -> u64 {
        let mut map = self.map.lock();
        if map.last_look <= time {
            map.look(self.pid);
        }
        let own = map.history.at(address, time);
        match own.or_else(|| map.history.adopt(&self.inherited(address, time)?)) {
            Some(Listing::Name(number)) => (u64::from(number) + 1) << 1,
            None if map.source.is_some() => {
                map.awaited.number_of(address).map_or(NAMELESS, |number| number << 1 | IS_AWAITED)
            }
            _ => NAMELESS,
        }
    }

    /// The parent's name for an address, unless it may have listed that for code of its own.
    fn inherited(&self, address: u64, time: Time) -> Option<Vec<u8>> {
        let (parent, forked_at) = self.parent.as_ref()?;
        let mut map = parent.map.lock();
        if map.last_look <= time {
            map.look(parent.pid);
        }
        let Listing::Name(number) = map.history.at(address, time)? else { return None };
        let pids = [self.pid, parent.pid];
        let have_same_code = move || {
            let [own, theirs] =
                pids.map(|pid| CodeReader::new([pid; 2]).read::<COMPARED_BYTES>(address));
            own.is_some() && own == theirs
        };
        let is_shared = map.history.last_written() <= *forked_at + clock::file_tick()
            || patience::attempt(Subject::Process(self.pid), have_same_code)?;
        map.history.name(number).filter(|_| is_shared).map(<[u8]>::to_vec)
    }

    /// Looks for lines that name the addresses which are still waiting for one.
    pub fn catch_up(&self) {
        let mut map = self.map.lock();
        let (pid, watched) = (self.pid, map.awaited.watched());
        if map.source.is_some() && !watched.is_empty() {
            let mut code = CodeReader::new([pid; 2]);
            let read = move || watched.into_iter().map(|address| code.read(address)).collect();
            map.awaited.compare(patience::attempt(Subject::Process(pid), read).unwrap_or_default());
            map.look(pid);
        }
    }

    pub fn is_awaited(&self, ticket: u64) -> bool {
        let map = self.map.lock();
        map.source.is_some()
            && ticket & IS_AWAITED != 0
            && matches!(map.awaited.state(ticket >> 1), Some(State::Waiting { .. }))
    }

    pub fn name(&self, ticket: u64) -> Option<Vec<u8>> {
        let map = self.map.lock();
        let number = match (ticket & IS_AWAITED, ticket >> 1) {
            (0, number) => number.checked_sub(1)? as u32,
            (_, number) => match map.awaited.state(number)? {
                State::Named(number) => number,
                State::Waiting { .. } => return None,
            },
        };
        map.history.name(number).map(<[u8]>::to_vec)
    }

    /// Stops watching the ticket's address, if it still has no name.
    pub fn give_up(&self, ticket: u64) {
        if self.is_awaited(ticket) {
            self.map.lock().awaited.forget(ticket >> 1);
        }
    }
}

impl Map {
    fn look(&mut self, pid: u32) {
        let Some((location, mut reader)) = self.source.take() else { return };
        let (now, theirs) = (clock::now(), Arc::clone(&location));
        // After the process's end, whatever is written there is another's.
        let look = move || (theirs.is_running(), reader.look(&theirs), reader);
        let Some((is_running, news, reader)) = patience::attempt(Subject::Process(pid), look)
        else {
            self.history.distrust();
            return;
        };
        match news.filter(|news| self.history.add(news, self.last_look).is_some()) {
            Some(news) => {
                if !news.text.is_empty() {
                    self.awaited.answer(|address| self.history.newest(address));
                }
                self.source = is_running.then_some((location, reader));
                self.last_look = now;
            }
            None => {
                log::warn!(
                    "process {pid} has a perf map of more than {} MiB or {MAX_FUNCTIONS} functions, \
                     or beyond the memory limit; its generated code gets no more names",
                    MAX_FILE_BYTES >> 20
                );
                self.history.distrust();
            }
        }
    }
}
