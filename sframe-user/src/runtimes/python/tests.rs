//! Hostile memory and tables.

use fastrand::Rng;
use sframe_common::stop::Stop;

use super::{lines::Table, offsets::Offsets};
use crate::runtimes::noise::{self, BASE, Noise};

#[test]
fn any_memory_is_read_in_bounded_time() {
    for version in Offsets::versions() {
        let mut python = Offsets::of(version).unwrap().reader();
        (python.layout.runtime.address, python.layout.code_type.address) = (BASE, BASE);
        let stops = noise::assert_withstands(&python, version, |seed| Noise::new(seed, &[]));
        assert!(stops.contains(&Stop::BadScriptFrame), "{version}");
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
