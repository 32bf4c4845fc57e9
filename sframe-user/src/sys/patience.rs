//! Runs work that a profiled program can make hang, on a thread that we can walk away from.
//!
//! A read from FUSE or a dead server, or of another process's memory, may never return. Work that
//! is merely slow is waited for.

use std::{
    cell::RefCell,
    fs,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;

const POLL_PERIOD: Duration = Duration::from_millis(50);
/// Work is given up once it has slept through so many polls in a row,
const MAX_STILL_POLLS: u32 = 40;
/// or has been found asleep so often in all.
const MAX_SLEEPING_POLLS: u32 = 1200;

/// What the work waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    File { device: u64, inode: u64 },
    Process(u32),
}

/// The subjects of work that was given up, each with whether that work has ended since.
static STUCK: Mutex<Vec<(Subject, Arc<AtomicBool>)>> = Mutex::new(Vec::new());

struct Helper {
    jobs: Sender<Box<dyn FnOnce() + Send>>,
    tid: i32,
}

thread_local! {
    static HELPER: RefCell<Option<Helper>> = const { RefCell::new(None) };
}

impl Subject {
    /// Whether earlier work on it still hangs.
    pub fn is_stuck(self) -> bool {
        any_stuck(|subject| subject == self)
    }

    fn has_stuck_neighbour(self) -> bool {
        let Self::File { device, .. } = self else { return false };
        any_stuck(|subject| matches!(subject, Self::File { device: other, .. } if other == device))
    }
}

fn any_stuck(is_it: impl Fn(Subject) -> bool) -> bool {
    let mut stuck = STUCK.lock();
    stuck.retain(|(_, has_ended)| !has_ended.load(Ordering::Acquire));
    stuck.iter().any(|(subject, _)| is_it(*subject))
}

/// `None` if `work` hangs or panics, or at once if earlier work on `subject` still hangs.
pub fn attempt<T: Send + 'static>(
    subject: Subject,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if subject.is_stuck() {
        return None;
    }
    let helper = HELPER.take().or_else(Helper::start)?;
    let ((sender, result), has_ended) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let end = Arc::clone(&has_ended);
    let job = move || {
        let _given_up = sender.send(panic::catch_unwind(AssertUnwindSafe(work)).ok());
        end.store(true, Ordering::Release);
    };
    helper.jobs.send(Box::new(job)).ok()?;

    let (mut still, mut sleeping, mut last_sleep) = (0, 0, None);
    loop {
        match result.recv_timeout(POLL_PERIOD) {
            Err(RecvTimeoutError::Timeout) => {}
            outcome => {
                HELPER.set(Some(helper));
                return outcome.ok().flatten();
            }
        }
        let sleep = helper.current_sleep();
        still = if sleep.is_some() && sleep == last_sleep { still + 1 } else { 0 };
        (sleeping, last_sleep) = (sleeping + u32::from(sleep.is_some()), sleep);
        // A file system that hangs has many files, and they must not each cost the whole wait.
        let max_still = if subject.has_stuck_neighbour() { 1 } else { MAX_STILL_POLLS };
        if still >= max_still || sleeping >= MAX_SLEEPING_POLLS {
            log::debug!("no answer from {subject:?}: going on without it");
            STUCK.lock().push((subject, has_ended));
            return None;
        }
    }
}

impl Helper {
    /// It has the priority and the rights of the calling thread.
    fn start() -> Option<Self> {
        let ((jobs, queue), (tell, tid)) =
            (mpsc::channel::<Box<dyn FnOnce() + Send>>(), mpsc::channel());
        let serve = move || {
            let _gone = tell.send(rustix::thread::gettid().as_raw_pid());
            queue.into_iter().for_each(|job| job());
        };
        // DWARF and mangled names are parsed by recursion.
        let thread = thread::Builder::new().name("sframe-files".into()).stack_size(8 << 20);
        thread.spawn(serve).ok()?;
        Some(Self { jobs, tid: tid.recv().ok()? })
    }

    /// How often it has gone to sleep, or `None` if it runs or waits for a CPU.
    fn current_sleep(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/self/task/{}/status", self.tid)).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        field("State:").filter(|state| !state.starts_with('R'))?;
        field("voluntary_ctxt_switches:")?.parse().ok()
    }
}

/// Runs another crate's parser on untrusted input, where a panic must cost no more than its answer.
pub fn survive<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse)).ok().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_hangs_is_left_behind_until_it_ends() {
        let [subject, other] = [1, 2].map(|inode| Subject::File { device: u64::MAX, inode });
        let (release, released) = mpsc::channel::<()>();
        assert_eq!(attempt(subject, move || released.recv().is_ok()), None);
        assert_eq!((attempt(subject, || 1), attempt(other, || 2)), (None, Some(2)));
        drop(release);
        while subject.is_stuck() {
            thread::yield_now();
        }
        assert_eq!(attempt(subject, || 3), Some(3));
    }

    #[test]
    fn a_panic_costs_only_its_own_work() {
        let subject = Subject::Process(u32::MAX);
        assert_eq!(attempt(subject, || -> u8 { panic!("planted") }), None);
        assert_eq!(attempt(subject, || 1), Some(1));
    }
}
