//! perf events: the timer that runs the walker, and the ring of side-band records.

use std::{
    fs::{self, File},
    io::{self, Read as _},
    os::fd::{AsFd, AsRawFd as _, BorrowedFd, FromRawFd as _},
    sync::atomic::{AtomicU64, Ordering},
};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::{
    self as sys,
    bindings::{self as abi, perf_event_attr, perf_event_mmap_page},
};

use super::{Counter, Pace};

/// The highest sampling rate that the kernel allows at present.
pub fn max_frequency() -> u32 {
    const TIMER_LIMIT: u32 = 100_000;
    let limit =
        fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").unwrap_or_default();
    limit.trim().parse().unwrap_or(TIMER_LIMIT).min(TIMER_LIMIT)
}

pub enum Watched {
    /// Every task, while it is there.
    Cpu(u32),
    /// 0 is the calling one.
    Thread(u32),
}

pub fn open(
    place: Watched,
    kind: u32,
    config: u64,
    set_up: impl FnOnce(&mut perf_event_attr),
) -> io::Result<File> {
    let mut attr = perf_event_attr {
        type_: kind,
        size: size_of::<perf_event_attr>() as u32,
        config,
        ..Default::default()
    };
    let (thread, cpu) = match place {
        Watched::Cpu(cpu) => (-1, cpu as i32),
        Watched::Thread(thread) => (thread as i32, -1),
    };
    set_up(&mut attr);
    // SAFETY: `attr` is valid, and a descriptor that the call returns is ours alone.
    unsafe {
        match sys::perf_event_open(&mut attr, thread, cpu, -1, abi::PERF_FLAG_FD_CLOEXEC.into()) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// Runs `program` on `cpu` at the counter's pace, unless the CPU is idle, until the file is closed.
pub fn start_timer(cpu: u32, counter: Counter, program: BorrowedFd) -> io::Result<File> {
    let timer = open(Watched::Cpu(cpu), counter.event.kind, counter.event.config.into(), |attr| {
        // The two share a field.
        attr.sample_period = match counter.pace {
            Pace::Period(events) => events,
            Pace::Hertz(rate) => rate.into(),
        };
        attr.set_freq(matches!(counter.pace, Pace::Hertz(_)).into());
        // Some hardware refuses this. The walker leaves idle tasks out in any case.
        attr.set_exclude_idle((!counter.event.is_hardware()).into());
        attr.set_disabled(1);
    })?;
    // SAFETY: both descriptors are open, and the calls take no pointers.
    let failed = unsafe {
        sys::ioctls::SET_BPF(timer.as_raw_fd(), program.as_raw_fd() as u32) != 0
            || sys::ioctls::ENABLE(timer.as_raw_fd(), 0) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(timer) }
}

/// One CPU's records of executable mappings, forks, execs and exits, and of BPF code.
pub struct SidebandRing {
    event: File,
    memory: MmapRaw,
    ring_bytes: usize,
    enabled_for: u64,
}

/// Past 32 CPUs the rings shrink, since processes do not start on all at full speed.
pub(super) fn ring_bytes(cpus: usize) -> usize {
    ((16 << 20) / cpus.next_power_of_two()).clamp(128 << 10, 512 << 10)
}

/// A record with a path of `PATH_MAX` bytes, after one that reports a loss.
const MAX_RECORD_BYTES: usize = 4096 + 256;

impl SidebandRing {
    pub fn open(cpu: u32, online_cpus: usize) -> io::Result<Self> {
        let ring_bytes = ring_bytes(online_cpus);
        let event = open(
            Watched::Cpu(cpu),
            abi::PERF_TYPE_SOFTWARE,
            abi::PERF_COUNT_SW_DUMMY.into(),
            |attr| {
                attr.sample_type = abi::PERF_SAMPLE_TIME.into();
                attr.read_format = abi::PERF_FORMAT_TOTAL_TIME_ENABLED.into();
                attr.set_sample_id_all(1);
                attr.set_mmap(1);
                attr.set_mmap2(1);
                attr.set_comm(1);
                attr.set_comm_exec(1);
                attr.set_task(1);
                attr.set_ksymbol(1);
                attr.set_use_clockid(1);
                attr.clockid = libc::CLOCK_MONOTONIC;
                // Wake us for any record: its file may soon be deleted.
                attr.set_watermark(1);
                attr.wakeup_watermark = 1;
            },
        )?;
        let memory =
            MmapOptions::new().len(rustix::param::page_size() + ring_bytes).map_raw(&event)?;
        Ok(Self { event, memory, ring_bytes, enabled_for: 0 })
    }

    /// Moves the waiting records to `records`. True if the ring was so full that some may be lost.
    ///
    /// The kernel's own report of a loss comes only with the next record, which is too late.
    pub fn drain(&mut self, records: &mut Vec<u8>) -> bool {
        let control = self.memory.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with the control page, whose positions are used atomically.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        };
        let (start, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (offset, length) = (start as usize % self.ring_bytes, (end - start) as usize);
        let before_wrap = length.min(self.ring_bytes - offset);
        for (offset, length) in [(offset, before_wrap), (0, length - before_wrap)] {
            let data =
                self.memory.as_ptr().wrapping_add(self.memory.len() - self.ring_bytes + offset);
            // SAFETY: the kernel leaves the bytes between tail and head alone.
            records.extend_from_slice(unsafe { std::slice::from_raw_parts(data, length) });
        }
        tail.store(end, Ordering::SeqCst);
        (head.load(Ordering::SeqCst) - start) as usize + MAX_RECORD_BYTES > self.ring_bytes
    }

    /// False once the CPU has been offline, which ends its events for good.
    pub fn is_alive(&mut self) -> bool {
        let mut count_and_time = [0_u64; 2];
        let read = (&self.event).read_exact(bytemuck::bytes_of_mut(&mut count_and_time));
        read.is_ok()
            && std::mem::replace(&mut self.enabled_for, count_and_time[1]) != count_and_time[1]
    }
}

impl AsFd for SidebandRing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}
