//! Holds back what would be written over the screen: our log, and a launched command's output.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, IsTerminal as _, PipeReader, PipeWriter, Read as _, Write as _},
    os::fd::{AsFd, AsRawFd as _, OwnedFd, RawFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sys::text::printable;

/// Also what a pipe holds, so that one read empties it.
const KEPT_BYTES: usize = 64 << 10;
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Dropping it prints the end of what it has held back.
pub struct Capture {
    pipe: PipeWriter,
    stderr: Option<Diversion>,
    is_over: Arc<AtomicBool>,
    reader: Option<JoinHandle<VecDeque<u8>>>,
}

impl Capture {
    pub fn start() -> io::Result<Self> {
        let (source, pipe) = io::pipe()?;
        let is_over = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_over);
        let reader = Some(thread::Builder::new().spawn(move || keep_end(source, &flag))?);
        Ok(Self { stderr: Diversion::of_terminal(io::stderr(), &pipe)?, pipe, is_over, reader })
    }

    /// A child that `launch` starts gets neither our keys nor our screen.
    pub fn shield<T>(&self, launch: impl FnOnce() -> T) -> io::Result<T> {
        let _stdin = Diversion::of_terminal(io::stdin(), File::open("/dev/null")?)?;
        let _stdout = Diversion::of_terminal(io::stdout(), &self.pipe)?;
        Ok(launch())
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.stderr = None;
        self.is_over.store(true, Ordering::Release);
        let mut kept = self.reader.take().and_then(|it| it.join().ok()).unwrap_or_default();
        let mut stderr = io::stderr();
        if kept.len() == KEPT_BYTES {
            let _ = writeln!(stderr, "[earlier output was dropped]");
        }
        for line in String::from_utf8_lossy(kept.make_contiguous()).lines() {
            let _ = writeln!(stderr, "{}", printable(&line.replace('\t', "    ")));
        }
    }
}

/// Does not wait for the pipe's end: the command's orphans may hold it open for ever.
fn keep_end(mut source: PipeReader, is_over: &AtomicBool) -> VecDeque<u8> {
    let (mut kept, mut buffer) = (VecDeque::new(), vec![0; KEPT_BYTES]);
    loop {
        let is_last_round = is_over.load(Ordering::Acquire);
        if poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&PATIENCE)) == Ok(1) {
            let Ok(length @ 1..) = source.read(&mut buffer) else { return kept };
            kept.extend(&buffer[..length]);
            kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
        }
        if is_last_round {
            return kept;
        }
    }
}

/// A standard stream that leads elsewhere until this is dropped.
struct Diversion {
    stream: RawFd,
    original: OwnedFd,
}

impl Diversion {
    /// Leaves a stream alone that the user has redirected.
    fn of_terminal(stream: impl AsFd, to: impl AsFd) -> io::Result<Option<Self>> {
        let stream = stream.as_fd();
        if !stream.is_terminal() {
            return Ok(None);
        }
        let diversion = Self { stream: stream.as_raw_fd(), original: stream.try_clone_to_owned()? };
        diversion.lead_to(to)?;
        Ok(Some(diversion))
    }

    fn lead_to(&self, target: impl AsFd) -> io::Result<()> {
        // SAFETY: both descriptors are open, and a standard stream has no owner to surprise.
        let outcome = unsafe { libc::dup2(target.as_fd().as_raw_fd(), self.stream) };
        if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

impl Drop for Diversion {
    fn drop(&mut self) {
        let _ = self.lead_to(&self.original);
    }
}
