//! What the kernel and profiled programs tell the sampler.

use std::io::Write as _;

use sframe_common::{record::Chunk, time::Time};

use super::input::file;
use crate::sampler::{
    kernel::events::{Assembler, Change, Event, parse_sideband},
    process::generated::{
        history::{History, Listing},
        lines::{self, Reader},
    },
};

/// Each costs the same as the one before.
const MAX_FUNCTIONS: usize = 256;

/// The text of a perf map, which is read once when half written and once when whole.
pub fn perf_map(input: &[u8]) {
    let (first, second) = input.split_at(input.len() / 2);
    let (mut file, mut reader, mut history) = (file(first), Reader::default(), History::default());
    for rest in [second, &[]] {
        history.add(&reader.read(&file).expect("a small file"), Time::ZERO).expect("few functions");
        file.write_all(rest).expect("memory for the input");
    }

    let lines: Vec<_> = lines::parse(input).collect();
    for (code, _) in lines.iter().take(MAX_FUNCTIONS) {
        for address in [code.start.wrapping_sub(1), code.start, code.end - 1, code.end] {
            let latest = lines.iter().rfind(|(code, _)| code.contains(&address));
            let found = history.at(address, Time::NEVER).map(|listing| match listing {
                Listing::Name(number) => history.name(number).expect("a listed name"),
                Listing::Contested => panic!("every line is older than the sample"),
            });
            assert_eq!(found, latest.map(|(_, name)| *name));
        }
    }
}

/// perf's records, and the same bytes as the walker's: each after a byte of flags and its length.
pub fn events(mut input: &[u8]) {
    const KEEP_CHUNKS: u8 = 1;
    const PAD: u8 = 2;
    for timed in parse_sideband(input) {
        let Event::Change { pid, change } = timed.event else { continue };
        assert!(pid as i32 > 0);
        if let Change::Mapped(mapped) = change {
            assert!(mapped.addresses.start <= mapped.addresses.end);
        }
    }

    let mut assembler = Assembler::default();
    while let [flags, length, rest @ ..] = input {
        let (record, rest) = rest.split_at(rest.len().min((*length).into()));
        input = rest;
        let mut record = record.to_vec();
        if flags & PAD != 0 {
            record.resize(size_of::<Chunk>(), 0);
        }
        let Some(sample) = assembler.add(&record, flags & KEEP_CHUNKS != 0) else { continue };
        let frames = sample.kernel_frames().count() + sample.user_frames().count();
        let words = (record.len() - size_of_val(&sample.header)) / 8;
        let entries =
            sample.script().map(|(_, it)| 2 + 2 * it.count() + sample.stack_pointers().count());
        assert!(entries.map_or(frames == words, |more| frames + more <= words));
        // One thread's stack must never be walked as another's.
        assert!(sample.copy.is_none_or(|copy| copy.handover.origin == sample.header.origin));
    }
}
