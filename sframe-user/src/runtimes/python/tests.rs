//! Hostile memory and tables. System tests compare real ones with what Python says.

use bytemuck::Zeroable as _;
use fastrand::Rng;
use sframe_common::{
    script::{self, Entry, MAX_ENTRIES, MAX_STEPS, Reading},
    stop::Stop,
};

use super::{lines::Table, offsets::Offsets};
use crate::runtimes::{Bytes, Called, Reader as _};

const BASE: u64 = 0x100_0000;
const WORDS: usize = 2048;
/// The most that one step reads: a frame, its code, its copy, and three objects twice.
const READS_A_STEP: u64 = 9;

struct Noise {
    words: Vec<u64>,
    reads: u64,
}

impl Noise {
    /// Mostly pointers to few places, so that chains are long and have cycles.
    fn new(random: &mut Rng) -> Self {
        let places = random.u64(1..12);
        let word = |_| match random.u8(..40) {
            0..6 => 0,
            6 => random.u64(..),
            7 => u64::MAX - random.u64(..64),
            8..16 => BASE,
            _ => BASE + 256 * random.u64(..places),
        };
        Self { words: (0..WORDS).map(word).collect(), reads: 0 }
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

#[test]
fn any_memory_is_read_in_bounded_time() {
    let mut entries = Box::new([Entry::zeroed(); MAX_ENTRIES]);
    for version in Offsets::versions() {
        let (mut frames, mut stops) = (0, Vec::new());
        for seed in 0..600 {
            let mut python = Offsets::of(version).unwrap().reader();
            (python.layout.runtime.address, python.layout.code_type.address) = (BASE, BASE);
            let (mut noise, mut reading) =
                (Noise::new(&mut Rng::with_seed(seed)), Reading::zeroed());
            python.describe(0, &mut reading.subject.description);
            reading.subject.thread_pointer = BASE + 2048;
            let section =
                script::read_all(&mut reading, &mut (&mut noise as &mut dyn Bytes), &mut entries);
            assert!(noise.reads <= READS_A_STEP * u64::from(MAX_STEPS), "{version}, seed {seed}");
            stops.extend(section.status.stop());
            for entry in
                entries[..section.entries.into()].iter().filter(|it| !it.is_anchor()).take(4)
            {
                frames += 1;
                let name = python
                    .function(0, Called { entry: *entry, owner: 0 }, &mut noise)
                    .map(|it| it.name);
                assert!(name.is_none_or(|it| it.chars().count() <= 4096));
                let other = Entry::frame(entry.address(), entry.guard ^ 8, 0);
                assert_eq!(
                    python.function(0, Called { entry: other, owner: 0 }, &mut noise),
                    None,
                    "{version}, seed {seed}"
                );
            }
        }
        assert!(frames > 0 && stops.contains(&Stop::BadScriptFrame), "{version}: {frames}");
    }
}

#[test]
fn a_cut_table_gives_the_right_line_or_none() {
    let line = |rows: &[(i32, u32)], at| rows.iter().rfind(|row| row.0 <= at).unwrap().1;
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let bytes: Vec<u8> = (0..random.usize(..60)).map(|_| random.u8(..)).collect();
        for table in [Table::Steps, Table::Ranges, Table::Locations] {
            let whole = table.decode(&bytes, 1000, false);
            let cut = table.decode(&bytes[..random.usize(..=bytes.len())], 1000, true);
            assert!(whole.is_sorted_by(|left, right| left.0 < right.0), "seed {seed}");
            for position in whole.iter().chain(&cut).map(|row| row.0) {
                assert!([0, line(&whole, position)].contains(&line(&cut, position)), "seed {seed}");
            }
        }
    }
}
