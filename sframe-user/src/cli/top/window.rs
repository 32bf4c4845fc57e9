//! The last few seconds of a run. Older samples are forgotten, which bounds memory.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;

use crate::profile::{Merger, Profile, Rhythm, Room, Slice, Slicer};

const REFRESH: Duration = Duration::from_secs(1);
const FINEST: Duration = Duration::from_millis(10);

type Latest = Arc<Mutex<Option<Profile>>>;

#[derive(PartialEq, Eq)]
enum Step {
    Next,
    Last,
}

/// Works on its own thread: a large file's names can take seconds, and keys must not wait.
pub struct Window {
    latest: Latest,
    steps: Sender<Step>,
    thread: JoinHandle<Result<Profile>>,
}

impl Window {
    pub fn start(slicer: Slicer, length: Duration, room: Room) -> Result<Self> {
        let (steps, received) = mpsc::channel();
        let on_cut = steps.clone();
        slicer.keep_to(Rhythm {
            interval: REFRESH.min(length.max(FINEST)),
            max_bytes: room.bytes / 8,
            on_cut: Box::new(move || drop(on_cut.send(Step::Next))),
        });
        let latest = Latest::default();
        let published = Arc::clone(&latest);
        let thread = thread::Builder::new().name("sframe-names".into());
        let thread = thread.spawn(move || slide(slicer, length, &room, &received, &published))?;
        Ok(Self { latest, steps, thread })
    }

    /// The window's samples, if they have changed since the last call.
    pub fn take_fresh(&self) -> Option<Profile> {
        self.latest.lock().take()
    }

    pub fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    /// The window up to now.
    pub fn finish(self) -> Result<Profile> {
        let _failed = self.steps.send(Step::Last);
        self.thread.join().map_err(|_| anyhow!("the thread that names frames has failed"))?
    }
}

/// Keeps the newest slices, and publishes their sum. The window shrinks rather than fill the room.
fn slide(
    mut slicer: Slicer,
    length: Duration,
    room: &Room,
    steps: &Receiver<Step>,
    latest: &Latest,
) -> Result<Profile> {
    let mut slices = VecDeque::<Slice>::new();
    let mut unpublished = Duration::ZERO;
    loop {
        let is_last = steps.recv() != Ok(Step::Next);
        if is_last {
            slicer.cut();
        }
        while let Some(slice) = slicer.next_slice() {
            unpublished += slice.profile.duration;
            slices.push_back(slice);
            let is_too_long = |slices: &VecDeque<Slice>| {
                slices.iter().skip(1).map(|it| it.profile.duration).sum::<Duration>() >= length
            };
            while slices.len() > 1 && (is_too_long(&slices) || room.has_used(4)) {
                slices.pop_front();
            }
            if !is_last {
                break;
            }
        }
        if is_last || unpublished >= REFRESH {
            unpublished = Duration::ZERO;
            let mut sum = Merger::like(&slices[0].profile);
            slices.iter().try_for_each(|slice| sum.add(&slice.profile))?;
            if is_last {
                return Ok(sum.finish());
            }
            *latest.lock() = Some(sum.finish());
        }
    }
}
