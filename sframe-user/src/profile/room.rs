//! The memory that profiles may take while they are being made.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

#[derive(Clone)]
pub struct Room {
    pub bytes: u64,
    used: Arc<AtomicU64>,
}

/// Gives its bytes back when dropped.
pub struct Lease {
    pub room: Room,
    bytes: u64,
}

impl Room {
    pub fn of(bytes: u64) -> Self {
        Self { bytes, used: Arc::default() }
    }

    /// Whether so many eighths of it are in use.
    pub fn has_used(&self, eighths: u64) -> bool {
        self.used.load(Relaxed) >= self.bytes / 8 * eighths
    }

    pub fn lease(&self) -> Lease {
        Lease { room: self.clone(), bytes: 0 }
    }
}

impl Lease {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        self.room.used.fetch_add(bytes as u64, Relaxed);
    }

    /// Leaves an empty one in its place.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, self.room.lease())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.room.used.fetch_sub(self.bytes, Relaxed);
    }
}
