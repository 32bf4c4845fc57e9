//! Keeps the cost of a file in proportion to its size. By references, a few bytes can stand for
//! billions of frames.

use anyhow::{Result, ensure};

const MAX_MEMORY: usize = 1 << 30;
/// With inlined functions.
const MAX_DEPTH: usize = 1 << 20;

pub struct Allowance {
    memory: usize,
    frames: usize,
    text: usize,
}

impl Allowance {
    /// For a file of this size, decompressed. Real ones have about a frame for each byte or two.
    pub fn for_file(bytes: usize) -> Self {
        Self {
            memory: MAX_MEMORY,
            frames: (MAX_DEPTH + 16 * bytes).min(1 << 28),
            text: (64 << 20) + 256 * bytes,
        }
    }

    pub fn keep(&mut self, bytes: usize) -> Result<()> {
        ensure!(spend(&mut self.memory, bytes), "it would take more than 1 GiB of memory");
        Ok(())
    }

    /// For each distinct stack.
    pub fn stack(&mut self, frames: usize) -> Result<()> {
        ensure!(frames <= MAX_DEPTH, "a stack has more than {MAX_DEPTH} frames");
        ensure!(spend(&mut self.frames, frames), "its stacks have too many frames for its size");
        Ok(())
    }

    /// For each use of a name or a label.
    pub fn text(&mut self, bytes: usize) -> Result<()> {
        ensure!(spend(&mut self.text, bytes), "its names add up to too much for its size");
        Ok(())
    }
}

fn spend(left: &mut usize, amount: usize) -> bool {
    left.checked_sub(amount).inspect(|rest| *left = *rest).is_some()
}
