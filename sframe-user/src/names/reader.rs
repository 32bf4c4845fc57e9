//! DWARF sections as gimli reads them, shared and kept alive.

use std::ops::Deref;

use bytes::Bytes;
use gimli::{EndianReader, NativeEndian};

pub(super) type Reader = EndianReader<NativeEndian, Data>;

#[derive(Clone, Debug, Default)]
pub(super) struct Data(pub Bytes);

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: `Bytes` points to memory outside itself, which stays where it is.
unsafe impl gimli::StableDeref for Data {}
// SAFETY: its clones point to the same memory, and keep it alive.
unsafe impl gimli::CloneStableDeref for Data {}
