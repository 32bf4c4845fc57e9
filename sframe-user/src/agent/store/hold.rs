//! Keeps the files that a reader has listed from being removed for a roll-up that it has not seen.
//!
//! It is a lock on the file that tells the format, which is never replaced.

use std::{
    fs::{File, TryLockError},
    thread,
    time::{Duration, Instant},
};

/// Anyone who can read a store can hold it, and must not fill the disk that way.
pub const MAX_HOLD: Duration = Duration::from_secs(3600);
/// Removals take a moment, unless the agent has been stopped among them. Then none goes on either.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(5);

pub struct Hold {
    _locked: Option<File>,
}

impl Hold {
    pub fn for_reading(format: Option<File>) -> Self {
        let began = Instant::now();
        let is_busy = |file: &File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        while format.as_ref().is_some_and(is_busy) && began.elapsed() < PATIENCE {
            thread::sleep(PAUSE);
        }
        Self { _locked: format }
    }

    /// `None` while there is a reader.
    pub fn for_removing(format: Option<File>) -> Option<Self> {
        let is_busy = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        (!format.as_ref().is_some_and(is_busy)).then_some(Self { _locked: format })
    }
}
