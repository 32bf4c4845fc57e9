//! A store, as one request reads it.

use std::{ops::Range, time::SystemTime};

use crate::{
    agent::store::{OwnFiles, Reading, Store},
    profile::roll::Fineness,
};

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub store: &'a Store,
    pub is_abandoned: &'a dyn Fn() -> bool,
    /// For what is made of the samples.
    pub max_bytes: usize,
}

impl<'a> Source<'a> {
    pub fn read(self, range: &Range<SystemTime>, fineness: Fineness) -> Reading<OwnFiles<'a>> {
        self.store.query(range, fineness, self.is_abandoned)
    }

    /// From when to when the store has anything.
    pub fn stored(self) -> Option<[SystemTime; 2]> {
        let entries = self.store.entries();
        Some([entries.iter().map(|it| it.start).min()?, entries.iter().map(|it| it.end()).max()?])
    }
}
