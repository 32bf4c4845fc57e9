//! Copies of stacks. They can hold secrets, so nothing here has `Debug`.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use sframe_common::record::{CHUNK_BYTES, Handover};

/// The pool forgets its dead chunks once they outnumber the live ones by this many.
const MAX_DEAD_CHUNKS: usize = 1024;

/// The part of a stack that the kernel could not walk.
#[derive(Clone)]
pub struct StackCopy {
    pub handover: Handover,
    /// By ascending address.
    pub chunks: Vec<(u64, Arc<StackChunk>)>,
}

pub struct StackChunk {
    /// Boxed, so that a weak reference does not keep them.
    pub bytes: Box<[u8; CHUNK_BYTES]>,
    _alive: Arc<()>,
}

/// A stack's outer frames seldom change between samples, so copies that wait together share them.
#[derive(Default)]
pub struct ChunkPool {
    /// By PID and address.
    latest: HashMap<(u32, u64), Weak<StackChunk>>,
    /// Each chunk holds one reference, so this counts them on whatever thread they are dropped.
    alive: Arc<()>,
}

impl ChunkPool {
    pub fn share(&mut self, pid: u32, address: u64, bytes: &[u8; CHUNK_BYTES]) -> Arc<StackChunk> {
        if self.latest.len() > 2 * self.chunks() + MAX_DEAD_CHUNKS {
            self.latest.retain(|_, chunk| chunk.strong_count() > 0);
            self.latest.shrink_to_fit();
        }
        let latest = self.latest.entry((pid, address)).or_default();
        latest.upgrade().filter(|chunk| *chunk.bytes == *bytes).unwrap_or_else(|| {
            let chunk =
                Arc::new(StackChunk { bytes: Box::new(*bytes), _alive: Arc::clone(&self.alive) });
            *latest = Arc::downgrade(&chunk);
            chunk
        })
    }

    /// Roughly the memory that the live chunks take.
    pub fn bytes(&self) -> usize {
        self.chunks() * (CHUNK_BYTES + 128)
    }

    fn chunks(&self) -> usize {
        Arc::strong_count(&self.alive) - 1
    }
}
