//! A user frame, while its stack is being finished and checked.

use sframe_common::{
    frame::FrameWord,
    rule::Source,
    script::{Entry, reader, v8},
};

use crate::sampler::kernel::events::RawSample;

#[derive(Clone, Copy)]
pub struct Walked {
    pub word: FrameWord,
    /// 0 where the kernel has read no runtime.
    pub sp: u64,
    /// What it runs, if it is a JIT compiler's frame.
    pub entry: Entry,
    /// Whether we have walked it, rather than the kernel.
    pub is_late: bool,
}

/// Those of a sample, leaf first. `reader` is the one whose entries count.
pub fn of(raw: &RawSample, reader: u32) -> impl Iterator<Item = Walked> {
    let (mut pointers, mut entries) = (raw.stack_pointers(), raw.own_entries());
    let has_entry = move |word: FrameWord| match reader {
        reader::HOTSPOT => word.source_code() == Source::Runtime as u8,
        reader::V8 => v8::is_linked(word),
        _ => false,
    };
    raw.user_frames().take_while(|word| *word != v8::UNWALKED).map(move |word| {
        let entry = entries.next().filter(|_| has_entry(word));
        let sp = pointers.next().unwrap_or(0);
        Walked { word, sp, entry: entry.unwrap_or(Entry::NONE), is_late: false }
    })
}

/// The addresses of the records that the kernel has followed beyond those, and their entries.
pub fn beyond(raw: &RawSample) -> Vec<(u64, Entry)> {
    let all = raw.user_frames().zip(raw.stack_pointers().zip(raw.own_entries()));
    all.filter_map(|(word, found)| (word == v8::UNWALKED).then_some(found)).collect()
}
