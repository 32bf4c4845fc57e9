//! Opens newly mapped files while the thread that needs them is busy. By the time that it gets to
//! them, a brief process may be gone, with its container or its deleted file.

use std::{
    fs::File,
    sync::{Arc, mpsc::Receiver},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use super::locate;
use crate::{
    sampler::kernel::events::{FileName, Mapped},
    sys::{file, patience},
};

/// Each takes a descriptor.
const MAX_FILES: usize = 256;
const KEEP_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Rescued(Arc<Mutex<HashMap<FileName, (File, Instant)>>>);

impl Rescued {
    /// Runs until `mappings` ends.
    pub fn collect(&self, mappings: Receiver<(u32, Mapped)>, is_in_scope: impl Fn(u32) -> bool) {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_files = MAX_FILES.min((limit / 4) as usize);
        for (pid, mapped) in mappings {
            let is_wanted = {
                let files = self.0.lock();
                files.len() < max_files && !files.contains_key(&mapped.file)
            };
            if is_wanted
                && is_in_scope(pid)
                && let (name, subject) = (mapped.file.clone(), mapped.file.subject())
                && let Some(Some(handle)) =
                    patience::attempt(subject, move || locate::handle(&mapped, &[mapped.tid, pid]))
            {
                self.0.lock().insert(name, (handle, Instant::now()));
            }
        }
    }

    /// A handle of the file.
    pub(super) fn take(&self, mapped: &Mapped) -> Option<File> {
        let (handle, _) = self.0.lock().remove(&mapped.file)?;
        locate::has_what_was_mapped(&file::status(&handle).ok()?, mapped).then_some(handle)
    }

    pub(super) fn close_old(&self) {
        self.0.lock().retain(|_, (_, opened)| opened.elapsed() < KEEP_FOR);
    }
}
