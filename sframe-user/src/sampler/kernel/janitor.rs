//! A process that removes our probes' definitions from tracefs once we are gone, even by SIGKILL.
//! Everything else that we have in the kernel hangs on a descriptor, and goes by itself.

use std::{
    fs::File,
    io::{self, PipeWriter},
    os::fd::{AsRawFd as _, RawFd},
};

/// The kernel closes our perf events one by one, and a probe is busy until the last.
const ATTEMPTS: u32 = 600;
const PAUSE_MICROSECONDS: u32 = 50_000;

/// `command` is written to `control` when the result is closed.
pub fn start(control: &File, command: &str) -> io::Result<PipeWriter> {
    let (watched, alive) = io::pipe()?;
    // SAFETY: the child makes only system calls, on memory that was ready before, and never returns.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => wait_and_write(watched.as_raw_fd(), control.as_raw_fd(), command.as_bytes()),
        _ => Ok(alive),
    }
}

fn wait_and_write(watched: RawFd, control: RawFd, command: &[u8]) -> ! {
    // SAFETY: these are all async-signal-safe, and the pointers are to live memory.
    unsafe {
        // Out of reach of whatever is sent to our process group.
        libc::setsid();
        libc::prctl(libc::PR_SET_NAME, c"sframe-janitor".as_ptr());
        libc::dup2(watched, 0);
        libc::dup2(control, 1);
        libc::syscall(libc::SYS_close_range, 2, u32::MAX, 0);
        let mut byte = 0_u8;
        while libc::read(0, (&raw mut byte).cast(), 1) < 0 {}
        for _ in 0..ATTEMPTS {
            let written = libc::write(1, command.as_ptr().cast(), command.len());
            if written >= 0 || io::Error::last_os_error().raw_os_error() != Some(libc::EBUSY) {
                break;
            }
            libc::usleep(PAUSE_MICROSECONDS);
        }
        libc::_exit(0)
    }
}
