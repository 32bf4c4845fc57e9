//! The memory from which functions are named.

use bytemuck::Zeroable as _;
use sframe_common::script::{Block, MAX_TEXT_BYTES, Memory, Span};

use crate::sys::foreign;

/// A process's memory, or copies of parts of it.
pub trait Bytes {
    /// Says how much of `into` it has filled.
    fn read(&mut self, address: u64, into: &mut [u8]) -> usize;
}

impl dyn Bytes + '_ {
    /// An unsigned number of up to 8 bytes.
    pub fn number(&mut self, address: u64, bytes: usize) -> Option<u64> {
        let mut word = [0; 8];
        (self.read(address, word.get_mut(..bytes)?) == bytes).then(|| u64::from_le_bytes(word))
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    /// So many bytes of an object's start, or none.
    pub fn block(&mut self, address: u64, bytes: u64) -> Option<Block> {
        let mut block = Block::zeroed();
        let into = bytemuck::bytes_of_mut(&mut block).get_mut(..bytes as usize)?;
        (self.read(address, into) == into.len()).then_some(block)
    }

    pub fn text(&mut self, span: Span) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes(span.address, span.bytes, MAX_TEXT_BYTES)?).into())
    }

    /// All of them or none. A length above `max_bytes` is taken for damage.
    pub fn bytes(&mut self, address: u64, length: u64, max_bytes: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (length <= max_bytes).then_some(length as usize)?];
        (bytes.is_empty() || self.read(address, &mut bytes) == bytes.len()).then_some(bytes)
    }
}

/// A copy ends with its object, and readers fetch ahead. So what is missing reads as zeros.
impl Memory for &mut dyn Bytes {
    fn copy<const N: usize>(&mut self, address: u64, bytes: u64, into: &mut [u64; N]) -> bool {
        let into: &mut [u8] = bytemuck::cast_slice_mut(into);
        into.fill(0);
        self.read(address, &mut into[..(bytes as usize).min(8 * N)]) > 0
    }
}

/// A process as it is now, through the first of these threads that is still there. It can hang: see
/// [`crate::sys::patience`].
pub struct Live(pub [u32; 2]);

impl Bytes for Live {
    fn read(&mut self, address: u64, into: &mut [u8]) -> usize {
        let mut lengths = self.0.into_iter().map(|tid| foreign::read(tid, address, into));
        lengths.find(|length| *length > 0).unwrap_or(0)
    }
}
