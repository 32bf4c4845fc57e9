//! Where the queue reads from.

use std::ops::Deref;

use aya::maps::{MapData, RingBuf};

use super::cpus::Cpus;

pub trait Rings {
    /// Gives each CPU's side-band records, and whether its ring was so full that some may be lost.
    fn read_sideband(&mut self, take: impl FnMut(&[u8], bool));

    /// The walker's oldest record.
    fn next_record(&mut self) -> Option<impl Deref<Target = [u8]>>;
}

pub struct KernelRings {
    pub cpus: Cpus,
    pub records: RingBuf<MapData>,
}

impl Rings for KernelRings {
    fn read_sideband(&mut self, mut take: impl FnMut(&[u8], bool)) {
        let mut records = Vec::new();
        for ring in self.cpus.rings() {
            records.clear();
            let overflowed = ring.drain(&mut records);
            take(&records, overflowed);
        }
    }

    fn next_record(&mut self) -> Option<impl Deref<Target = [u8]>> {
        self.records.next()
    }
}
