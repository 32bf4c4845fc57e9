//! Parses the walker's records, and joins each copy of a stack with its sample.

use std::{mem::offset_of, time::Duration};

use bytemuck::Pod;
use bytes::BytesMut;
use foldhash::HashMap;
use sframe_common::{
    probe::Fields,
    record::{CHUNK_BYTES, Chunk, ExcerptHeader, Handover, Origin, Resumed, SampleHeader, kind},
};

use super::{ChunkPool, Excerpt, RawSample, StackCopy};

/// A copy whose sample has not come after this long is of a lost sample.
const PATIENCE: Duration = Duration::from_secs(1);
const FRAME_BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Assembler {
    /// Samples share allocations from here.
    frames: BytesMut,
    copies: HashMap<Origin, Partial>,
    /// By thread, whose next sample is theirs unless that is lost.
    fields: HashMap<u32, (Origin, Box<[u8]>)>,
    pool: ChunkPool,
}

struct Partial {
    copy: Box<StackCopy>,
    /// The first chunk that found no room. None is kept after it: a hole means unreadable memory.
    cut_at: Option<u64>,
}

impl Default for Partial {
    fn default() -> Self {
        let copy = StackCopy { handover: bytemuck::Zeroable::zeroed(), chunks: Vec::new() };
        Self { copy: Box::new(copy), cut_at: None }
    }
}

fn read<T: Pod>(record: &[u8], offset: usize) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(record.get(offset..offset + size_of::<T>())?))
}

pub fn resumed(record: &[u8]) -> Option<Resumed> {
    record.first().filter(|first| **first == kind::RESUMED).and_then(|_| read(record, 0))
}

pub fn excerpt(record: &[u8]) -> Option<Excerpt> {
    let header = record.first().filter(|it| **it == kind::EXCERPT).and_then(|_| read(record, 0))?;
    Some(Excerpt { header, bytes: record[size_of::<ExcerptHeader>()..].into() })
}

/// The process whose stack a record is a piece of, if it is one.
pub fn pid(record: &[u8]) -> Option<u32> {
    let origin = read::<Origin>(record, offset_of!(Chunk, origin))?;
    (record[0] == kind::CHUNK).then_some(origin.pid)
}

impl Assembler {
    /// Gives a sample once its last record is in. Chunks are dropped unless `keep_chunks`.
    pub fn add(&mut self, record: &[u8], keep_chunks: bool) -> Option<RawSample> {
        match *record.first()? {
            kind::SAMPLE | kind::SCRIPTED_SAMPLE => return self.sample(record),
            kind::CHUNK => {
                let bytes = record.get(offset_of!(Chunk, bytes)..)?.first_chunk::<CHUNK_BYTES>()?;
                let origin: Origin = read(record, offset_of!(Chunk, origin))?;
                let address = read(record, offset_of!(Chunk, address))?;
                let Partial { copy, cut_at } = self.copies.entry(origin).or_default();
                if keep_chunks && cut_at.is_none() {
                    copy.chunks.push((address, self.pool.share(origin.pid, address, bytes)));
                } else {
                    cut_at.get_or_insert(address);
                }
            }
            kind::HANDOVER => {
                let handover: Handover = read(record, 0)?;
                let Partial { copy, cut_at } = self.copies.entry(handover.origin).or_default();
                copy.handover = handover;
                if let Some(cut) = *cut_at {
                    let [[start, end], [second, top]] = &mut copy.handover.copied;
                    (*end, *top) =
                        if (*start..*end).contains(&cut) { (cut, *second) } else { (*end, cut) };
                }
                // A stack for signals may lie above the thread's own, or within it.
                copy.chunks.sort_by_key(|(address, _)| *address);
            }
            kind::FIELDS => {
                let origin: Origin = read(record, offset_of!(Fields, origin))?;
                let fields = record.get(offset_of!(Fields, values)..)?;
                self.fields.insert(origin.tid, (origin, fields.into()));
            }
            _ => {}
        }
        None
    }

    /// What the chunks of all copies take, wherever those are now.
    pub fn chunk_bytes(&self) -> usize {
        self.pool.bytes()
    }

    fn sample(&mut self, record: &[u8]) -> Option<RawSample> {
        let header: SampleHeader = read(record, 0)?;
        let frames = &record[size_of::<SampleHeader>()..];
        if self.frames.capacity() < frames.len() {
            self.frames.reserve(FRAME_BUFFER_BYTES);
        }
        self.frames.extend_from_slice(frames);
        let mut copy = None;
        if !self.copies.is_empty() {
            copy = self
                .copies
                .remove(&header.origin)
                .map(|partial| partial.copy)
                .filter(|copy| copy.handover.origin == header.origin);
            self.copies.retain(|origin, _| header.origin.time.since(origin.time) < PATIENCE);
        }
        let mut fields = Box::default();
        if !self.fields.is_empty() {
            let found = self.fields.remove(&header.origin.tid).filter(|it| it.0 == header.origin);
            fields = found.map(|(_, fields)| fields).unwrap_or_default();
            self.fields.retain(|_, (origin, _)| header.origin.time.since(origin.time) < PATIENCE);
        }
        Some(RawSample { header, frames: self.frames.split().freeze(), copy, fields })
    }
}
