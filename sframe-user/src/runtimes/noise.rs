//! Hostile memory, for the tests of readers. System tests compare real frames with what runtimes say.

use bytemuck::Zeroable as _;
use fastrand::Rng;
use sframe_common::{
    script::{self, Entry, MAX_ENTRIES, MAX_STEPS, Reading},
    stop::Stop,
};

use super::{Bytes, Called, Reader};

pub const BASE: u64 = 0x100_0000;
pub const THREAD_POINTER: u64 = BASE + 2048;
const WORDS: usize = 2048;
/// The most that one step reads: a frame, its function, its line, and three objects thrice.
const READS_A_STEP: u64 = 12;
/// A class and a function, each cut at the limit.
const MAX_NAME_LENGTH: usize = 2 * 4096 + 2;

pub struct Noise {
    words: Vec<u64>,
    reads: u64,
}

impl Noise {
    /// Mostly pointers to few places, so that chains are long and have cycles. Some words are `marks`.
    pub fn new(seed: u64, marks: &[u64]) -> Self {
        let mut random = Rng::with_seed(seed);
        let places = random.u64(1..12);
        let word = |_| match random.u8(..40) {
            0..6 => 0,
            6 => random.u64(..),
            7 => u64::MAX - random.u64(..64),
            8..16 => random.choice(marks).map_or(BASE, |it| *it),
            _ => BASE + 256 * random.u64(..places),
        };
        Self { words: (0..WORDS).map(word).collect(), reads: 0 }
    }

    pub fn with(mut self, address: u64, words: &[u64]) -> Self {
        self.words[(address - BASE) as usize / 8..][..words.len()].copy_from_slice(words);
        self
    }
}

impl Bytes for Noise {
    fn read(&mut self, address: u64, into: &mut [u8]) -> usize {
        self.reads += 1;
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        let bytes = bytes.get(address.wrapping_sub(BASE) as usize..).unwrap_or_default();
        let length = bytes.len().min(into.len());
        into[..length].copy_from_slice(&bytes[..length]);
        length
    }
}

/// Any memory is read in bounded time, and a wrong guard gives no name. Returns the stops that were met.
#[track_caller]
pub fn assert_withstands(
    reader: &dyn Reader,
    what: &str,
    memory: impl Fn(u64) -> Noise,
) -> Vec<Stop> {
    let mut entries = Box::new([Entry::zeroed(); MAX_ENTRIES]);
    let (mut frames, mut stops) = (0, Vec::new());
    for seed in 0..600 {
        let (mut noise, mut reading) = (memory(seed), Reading::zeroed());
        reader.describe(0, &mut reading.subject.description);
        reading.subject.thread_pointer = THREAD_POINTER;
        let section =
            script::read_all(&mut reading, &mut (&mut noise as &mut dyn Bytes), &mut entries);
        assert!(noise.reads <= READS_A_STEP * u64::from(MAX_STEPS), "{what}, seed {seed}");
        stops.extend(section.status.stop());
        for &entry in entries[..section.entries.into()].iter().filter(|it| it.is_frame()).take(4) {
            frames += 1;
            let mut name = |entry| {
                reader.function(0, Called { entry, owner: 0 }, &mut noise).map(|it| it.name)
            };
            assert!(name(entry).is_none_or(|it| it.chars().count() <= MAX_NAME_LENGTH));
            assert_eq!(
                name(Entry::frame(entry.address(), entry.guard ^ 8, 0)),
                None,
                "{what}, seed {seed}"
            );
        }
    }
    assert!(frames > 0, "{what}");
    stops
}
