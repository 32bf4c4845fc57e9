//! Reads a running process's code. It can hang: see [`crate::sys::patience`].

use foldhash::HashMap;

use crate::sys::foreign;

/// No read crosses a page, so each succeeds or fails as a whole.
const PIECE_BYTES: usize = 1024;
const MAX_PIECES: usize = 256;

pub struct CodeReader {
    /// The first that is still there serves.
    threads: [u32; 2],
    pieces: HashMap<u64, Option<Box<[u8; PIECE_BYTES]>>>,
}

impl CodeReader {
    pub fn new(threads: [u32; 2]) -> Self {
        Self { threads, pieces: HashMap::default() }
    }

    /// `None` if the first byte cannot be read. Later ones that cannot are zeros.
    pub fn read<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let offset = address as usize % PIECE_BYTES;
        let (start, length) = (address - offset as u64, N.min(PIECE_BYTES - offset));
        let mut bytes = [0; N];
        bytes[..length].copy_from_slice(&self.piece(start)?[offset..][..length]);
        if length < N
            && let Some(next) = self.piece(start.wrapping_add(PIECE_BYTES as u64))
        {
            bytes[length..].copy_from_slice(&next[..N - length]);
        }
        Some(bytes)
    }

    fn piece(&mut self, start: u64) -> Option<&[u8; PIECE_BYTES]> {
        if self.pieces.len() >= MAX_PIECES {
            self.pieces.clear();
        }
        let read = || self.threads.into_iter().find_map(|tid| read_piece(tid, start));
        self.pieces.entry(start).or_insert_with(read).as_deref()
    }
}

fn read_piece(tid: u32, start: u64) -> Option<Box<[u8; PIECE_BYTES]>> {
    let mut piece = Box::new([0; PIECE_BYTES]);
    (foreign::read(tid, start, &mut *piece) == PIECE_BYTES).then_some(piece)
}
