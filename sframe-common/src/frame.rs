//! A user frame, as a record holds it.

use bytemuck::{Pod, Zeroable};

use crate::{address::CodeAddress, rule::Source, stop::Stop};

/// A user frame: an address inside its instruction, under the source of its rule or a [`Guess`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct FrameWord(u64);

impl FrameWord {
    const ADDRESS_BITS: u32 = 56;
    /// The tags of guesses of no bytes. Those of sources come before them.
    const FIRST_INTERRUPTED: u8 = 8;
    const FIRST_CALLING: u8 = 128;

    #[inline(always)]
    pub const fn new(address: CodeAddress, source_code: u8) -> Self {
        Self(address.0 | (source_code as u64) << Self::ADDRESS_BITS)
    }

    /// Refuses what cannot be the address of user code.
    #[inline(always)]
    pub(crate) const fn check(address: u64) -> Result<(), Stop> {
        if address.wrapping_sub(1) >> Self::ADDRESS_BITS == 0 {
            Ok(())
        } else {
            Err(Stop::BadReturnAddress)
        }
    }

    #[inline(always)]
    pub const fn address(self) -> CodeAddress {
        CodeAddress(self.0 & ((1 << Self::ADDRESS_BITS) - 1))
    }

    /// The same frame, after a frame pointer step that has moved SP by `bytes`.
    #[inline(always)]
    pub fn guessed(self, bytes: u64, was_interrupted: bool) -> Self {
        let first = if was_interrupted { Self::FIRST_INTERRUPTED } else { Self::FIRST_CALLING };
        Self::new(self.address(), first + (bytes.min(Guess::MAX_BYTES) / 8) as u8)
    }

    pub fn guess(self) -> Option<Guess> {
        let is_interrupted = self.tag() < Self::FIRST_CALLING;
        let first = if is_interrupted { Self::FIRST_INTERRUPTED } else { Self::FIRST_CALLING };
        Some(Guess { bytes: u64::from(self.tag().checked_sub(first)?) * 8, is_interrupted })
    }

    #[inline(always)]
    pub const fn source_code(self) -> u8 {
        if self.tag() < Self::FIRST_INTERRUPTED { self.tag() } else { Source::FramePointer as u8 }
    }

    #[inline(always)]
    const fn tag(self) -> u8 {
        (self.0 >> Self::ADDRESS_BITS) as u8
    }
}

/// A step by frame pointer, which userspace checks against the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guess {
    /// From the frame's SP to just past the return address that was taken, up to `MAX_BYTES`.
    pub bytes: u64,
    pub is_interrupted: bool,
}

impl Guess {
    pub const MAX_BYTES: u64 = 119 * 8;
}
