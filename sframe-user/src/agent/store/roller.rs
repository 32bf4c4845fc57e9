//! Rolls a store's files up as they age, which also migrates one of format 1.
//!
//! A roll-up names the intervals that it holds, and is on the disk before any of their files goes. So
//! wherever this is cut short, a reader finds each interval, and can tell if it finds one twice.

use std::{
    collections::BTreeMap,
    io::Write as _,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, TryRecvError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

use super::{
    entry::Entry,
    folder::Folder,
    hold::{Hold, MAX_HOLD},
    own::{OwnFiles, Store},
    reading::{Batch, Reading, all_time},
    window::Window,
};
use crate::sys::{memory, user::with_own_rights};

const PERIOD: Duration = Duration::from_secs(300);
/// While files wait for a reader to finish.
const SHORT_PERIOD: Duration = Duration::from_secs(1);
/// A store that is full drops a whole file. So no roll-up is made of more than this share of it.
const FILES_IN_A_FULL_STORE: u64 = 4;

/// Dropping it stops it.
pub struct Roller(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Roller {
    /// Those who push from the stores must follow them already.
    pub fn start(stores: Vec<Arc<Store>>) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            let is_stopping = || stopped.try_recv() == Err(TryRecvError::Disconnected);
            let (mut due, mut was_failing) = (Instant::now(), false);
            loop {
                if due <= Instant::now() {
                    let roll_up = |it: &Arc<Store>| it.roll_up(SystemTime::now(), &is_stopping);
                    let outcome = stores.iter().map(roll_up).fold(Ok(()), Result::and);
                    if !std::mem::replace(&mut was_failing, outcome.is_err())
                        && let Err(error) = outcome
                    {
                        log::warn!("{error:#}; old intervals stay as they are until that ends");
                    }
                    due = Instant::now() + PERIOD;
                }
                let left: usize = stores.iter().map(|it| it.remove_replaced()).sum();
                let pause = if left > 0 { SHORT_PERIOD } else { PERIOD };
                if stopped.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        };
        let thread =
            with_own_rights(|| thread::Builder::new().name("sframe-store".into()).spawn(run));
        Ok(Self(Some((stop, thread?))))
    }
}

impl Drop for Roller {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _has_panicked = thread.join();
        }
    }
}

impl Store {
    pub(super) fn roll_up(&self, now: SystemTime, is_stopping: &dyn Fn() -> bool) -> Result<()> {
        let Some(folder) = self.folder() else { return Ok(()) };
        self.remove_replaced();
        for (window, entries) in self.due(now) {
            let (files, max_bytes) = (OwnFiles::new(self, is_stopping), self.retention.sum_bytes);
            for batch in Reading::new(files, entries, all_time(), window.fineness(), max_bytes) {
                self.replace(&folder, batch, window)?;
                self.remove_replaced();
            }
            memory::release_free_memory();
        }
        Ok(())
    }

    /// The files that are to become one, oldest first.
    fn due(&self, now: SystemTime) -> Vec<(Window, Vec<Entry>)> {
        let index = self.index.lock();
        let (last, mut windows) = (index.last_followed(), BTreeMap::<_, Vec<_>>::new());
        for entry in index.entries() {
            let is_free = entry.window.is_some() || entry.id <= last && index.has_file(&entry);
            if let Some((window, number)) = Window::due(entry.start, now, self.retention.age)
                && entry.window < Some(window)
                && is_free
                && !index.doubtful.contains(&entry.rank())
            {
                windows.entry((window, number)).or_default().push(entry);
            }
        }
        let mut groups = Vec::new();
        for ((window, _), entries) in windows {
            let mut bytes = 0;
            let fits = |last: &Entry, next: &Entry| {
                bytes += last.bytes;
                let fits = bytes + next.bytes <= self.retention.disk_bytes / FILES_IN_A_FULL_STORE;
                bytes *= u64::from(fits);
                fits
            };
            groups.extend(entries.chunk_by(fits).map(|it| (window, it.to_vec())));
        }
        groups.sort_by_key(|(_, entries)| entries[0].rank());
        groups
    }

    fn replace(&self, folder: &Folder, batch: Batch, window: Window) -> Result<()> {
        let mut content = GzEncoder::new(Vec::new(), Compression::default());
        content.write_all(&batch.roll.encode())?;
        let content = content.finish()?;
        let Some(entry) = Entry::spanning(&batch.entries, window, content.len() as u64) else {
            return Ok(());
        };
        folder.upgrade()?;
        // If only the last flush has failed, the file is there, and would be the second to hold them.
        folder.write(&entry, &content).inspect_err(|_| _ = folder.remove(&entry))?;
        let mut index = self.index.lock();
        index.insert(entry);
        for part in batch.entries {
            index.remove(&part);
            index.replaced.push((part, Instant::now()));
        }
        Ok(())
    }

    /// Returns how many have to wait for a reader.
    pub(super) fn remove_replaced(&self) -> usize {
        let Some(folder) = self.folder().filter(|_| !self.index.lock().replaced.is_empty()) else {
            return 0;
        };
        let hold = Hold::for_removing(folder.format_file());
        let may_go =
            |(_, since): &mut (Entry, Instant)| hold.is_some() || since.elapsed() > MAX_HOLD;
        let going: Vec<_> = self.index.lock().replaced.extract_if(.., may_go).collect();
        going.iter().for_each(|(entry, _)| _ = folder.remove(entry));
        self.index.lock().replaced.len()
    }
}
