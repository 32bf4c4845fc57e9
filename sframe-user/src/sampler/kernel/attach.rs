//! Attaches the walker to uprobes, kprobes and tracepoints.

use std::{
    ffi::CString,
    fs::{self, File},
    io,
    os::fd::{AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd},
    sync::Arc,
    thread,
};

use anyhow::{Result, anyhow};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

use super::{
    perf::{self, Watched},
    tracefs::{Definition, Tracefs},
};
use crate::sys::file::FileOffset;

pub enum Point {
    /// Offsets are into the file. A `semaphore` of 0 is none.
    User {
        file: Arc<File>,
        offsets: Vec<FileOffset>,
        semaphore: FileOffset,
    },
    Kernel {
        function: String,
        on_return: bool,
    },
    Tracepoint {
        id: u64,
    },
}

/// Whose code gets a uprobe's breakpoint. The walker checks the scope in any case.
pub enum Reach {
    Everyone,
    /// These threads' processes, and the children that they start.
    Threads(Vec<u32>),
    /// The programs that the calling thread goes on to launch, and their children.
    Launched,
}

/// Dropping it detaches the probe. The fields go in this order.
pub struct Attachment {
    _links: Vec<OwnedFd>,
    _events: Vec<File>,
    _definition: Option<Definition>,
}

pub(super) fn attach(
    point: &Point,
    number: u32,
    reach: &Reach,
    program: BorrowedFd,
) -> Result<Attachment> {
    let (events, definition) = match point {
        Point::Tracepoint { id } => (
            vec![perf::open(Watched::Cpu(first_cpu()), abi::PERF_TYPE_TRACEPOINT, *id, |_| {})?],
            None,
        ),
        Point::Kernel { function, on_return } => {
            (vec![open_everywhere("kprobe", function, 0, (*on_return).into())?], None)
        }
        Point::User { file, offsets, semaphore } => {
            let path = crate::sys::file::descriptor_path(file);
            let places = offsets.iter().map(|offset| format!("{path}:{offset}({semaphore})"));
            match open_inherited(number, places, reach) {
                Ok((events, definition)) => (events, Some(definition)),
                Err(error) => {
                    log::debug!("the uprobe traps every process that uses its file: {error:#}");
                    let open =
                        |at: &FileOffset| open_everywhere("uprobe", &path, at.0, semaphore.0 << 32);
                    (offsets.iter().map(open).collect::<Result<_>>()?, None)
                }
            }
        }
    };
    // The events of one definition share their programs.
    let linked = events.iter().take(if definition.is_some() { 1 } else { usize::MAX });
    let links =
        linked.map(|event| link(program, event, number.into())).collect::<io::Result<_>>()?;
    Ok(Attachment { _links: links, _events: events, _definition: definition })
}

/// Each waits for the kernel's readers to finish, and those waits can be shared.
pub(super) fn detach_all(mut attachments: Vec<Attachment>) {
    const THREADS: usize = 32;
    let share = attachments.len().div_ceil(THREADS);
    thread::scope(|scope| {
        while attachments.len() > share {
            let theirs = attachments.split_off(attachments.len() - share);
            // A thread that cannot start drops them here.
            let _ = thread::Builder::new().spawn_scoped(scope, move || drop(theirs));
        }
        drop(attachments);
    });
}

/// A program on a probe runs on every CPU, whichever its event is for.
fn first_cpu() -> u32 {
    aya::util::online_cpus().ok().and_then(|cpus| cpus.first().copied()).unwrap_or(0)
}

/// perf's number for `uprobe` or `kprobe`, or else what it takes to make such probes.
pub fn probe_type(source: &str) -> Result<u32, String> {
    let kind = fs::read_to_string(format!("/sys/bus/event_source/devices/{source}/type"));
    let kind = kind.ok().and_then(|kind| kind.trim().parse().ok());
    let kind =
        kind.ok_or_else(|| format!("a kernel with CONFIG_{}_EVENTS", source.to_uppercase()))?;
    // This names no place, so it always fails. But the kernel checks the capabilities first.
    match perf::open(Watched::Cpu(first_cpu()), kind, 0, |_| {}) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Err("root, or CAP_SYS_ADMIN".to_owned())
        }
        _ => Ok(kind),
    }
}

fn open_everywhere(source: &str, target: &str, offset: u64, config: u64) -> Result<File> {
    let kind = probe_type(source).map_err(|need| anyhow!("{source}s need {need}"))?;
    let target = CString::new(target)?;
    Ok(perf::open(Watched::Cpu(first_cpu()), kind, config, |attr| {
        attr.config1 = target.as_ptr() as u64;
        attr.config2 = offset;
    })?)
}

/// Only a uprobe that is defined in tracefs can be inherited: the other kind would have its path
/// read from each forking process.
fn open_inherited(
    number: u32,
    places: impl Iterator<Item = String>,
    reach: &Reach,
) -> Result<(Vec<File>, Definition)> {
    let threads = match reach {
        Reach::Everyone => anyhow::bail!("the scope is not a list of processes"),
        Reach::Threads(threads) => &threads[..],
        Reach::Launched => &[0],
    };
    let definition = Tracefs::open()?.define_uprobe(number, places)?;
    let id = definition.id()?;
    let set_up = |attr: &mut perf_event_attr| {
        attr.set_inherit(1);
        // perf swaps the events of related tasks at a context switch, and a uprobe's filter would
        // then name the wrong process. This forbids the swap. Before Linux 6.12 it is refused.
        attr.sample_type = (abi::PERF_SAMPLE_READ | abi::PERF_SAMPLE_TID).into();
        if matches!(reach, Reach::Launched) {
            attr.set_disabled(1);
            attr.set_enable_on_exec(1);
        }
    };
    let events = threads
        .iter()
        .map(|tid| perf::open(Watched::Thread(*tid), abi::PERF_TYPE_TRACEPOINT, id, set_up));
    let has_exited = |event: &io::Result<File>| {
        event.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
    };
    let mut events: Vec<File> =
        events.filter(|event| !has_exited(event)).collect::<io::Result<_>>()?;
    anyhow::ensure!(!events.is_empty(), "no thread is left");
    // The program goes on an event that nobody inherits, since a child's exit would detach it. As
    // this one waits for an exec, our own code gets no breakpoint.
    let anchor = perf::open(Watched::Thread(0), abi::PERF_TYPE_TRACEPOINT, id, |attr| {
        attr.set_disabled(1);
        attr.set_enable_on_exec(1);
    })?;
    events.insert(0, anchor);
    Ok((events, definition))
}

/// aya links only the perf events that it has opened itself.
fn link(program: BorrowedFd, event: &File, cookie: u64) -> io::Result<OwnedFd> {
    const BPF_LINK_CREATE: u32 = 28;
    const BPF_PERF_EVENT: i32 = 41;
    #[repr(C)]
    struct Request {
        program: i32,
        target: i32,
        attach_type: i32,
        flags: u32,
        cookie: u64,
    }
    let request = Request {
        program: program.as_raw_fd(),
        target: event.as_raw_fd(),
        attach_type: BPF_PERF_EVENT,
        flags: 0,
        cookie,
    };
    // SAFETY: `Request` is the start of the kernel's structure, and a new descriptor is ours alone.
    unsafe {
        match libc::syscall(
            libc::SYS_bpf,
            BPF_LINK_CREATE,
            &raw const request,
            size_of::<Request>(),
        ) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
        }
    }
}
