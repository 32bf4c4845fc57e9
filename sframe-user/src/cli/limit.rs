//! Shares out the `--memory-limit` of `record`, `trace` and `top`.

use crate::{profile::Room, sampler::kernel::Buffers, sys::memory};

#[derive(Clone, Copy)]
pub struct MemoryLimit(pub u64);

impl MemoryLimit {
    pub const MIN: u64 = 128 << 20;

    /// Bounds what is read from files, and gives the room for stacks. Writing those as a flame graph
    /// or a timeline takes several times as much.
    pub(super) fn impose(self) -> Room {
        memory::allow(self.0 / 2);
        Room::of(self.0 / 16)
    }

    pub(super) fn buffers(self) -> Buffers {
        Buffers {
            are_samples_rare: false,
            max_ring_bytes: self.0 / 16,
            queue_bytes: (self.0 / 8) as usize,
            script_bytes: (self.0 / 16) as usize,
        }
    }
}
