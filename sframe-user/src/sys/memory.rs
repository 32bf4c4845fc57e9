//! This process's memory: what it uses, and a share for what is read from profiled files.
//!
//! Whatever grows with a file's size is reserved here first, so that one huge file costs detail
//! rather than the process. Without a limit, every reservation is granted.

use std::{
    fs,
    ops::Deref,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use memmap2::{Mmap, UncheckedAdvice};

static ALLOWANCE: AtomicU64 = AtomicU64::new(u64::MAX);
static RESERVED: AtomicU64 = AtomicU64::new(0);
static REFUSALS: AtomicU64 = AtomicU64::new(0);
static IS_KEPT_SMALL: AtomicBool = AtomicBool::new(false);

/// What memory is wanted for. The dispensable gets less, to leave room for the rest.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Source lines and inlined functions.
    Lines,
    Names,
    Stacks,
}

impl Purpose {
    fn ceiling(self) -> u64 {
        let eighths = match self {
            Self::Lines => 5,
            Self::Names => 7,
            Self::Stacks => 8,
        };
        ALLOWANCE.load(Relaxed) / 8 * eighths
    }

    /// The most that could be reserved now.
    pub fn room(self) -> u64 {
        self.ceiling().saturating_sub(RESERVED.load(Relaxed))
    }
}

/// Gives its bytes back when dropped.
#[derive(Default)]
pub struct Reservation(u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.0, Relaxed);
    }
}

impl Reservation {
    /// False if there is no room, and then nothing changes.
    #[must_use]
    pub fn grow(&mut self, bytes: u64, purpose: Purpose) -> bool {
        let ceiling = purpose.ceiling();
        let add = |reserved: u64| reserved.checked_add(bytes).filter(|sum| *sum <= ceiling);
        let is_granted = RESERVED.fetch_update(Relaxed, Relaxed, add).is_ok();
        if is_granted {
            self.0 += bytes;
        } else {
            REFUSALS.fetch_add(1, Relaxed);
        }
        is_granted
    }
}

pub fn reserve(bytes: u64, purpose: Purpose) -> Option<Reservation> {
    let mut reservation = Reservation::default();
    reservation.grow(bytes, purpose).then_some(reservation)
}

/// A list and its reservation.
pub struct Held<T> {
    list: Vec<T>,
    _reservation: Reservation,
}

impl<T> Held<T> {
    /// `make` may take up to `bytes` at its peak. Without room for that, the list is empty.
    pub fn for_stacks(bytes: u64, make: impl FnOnce() -> Vec<T>) -> Self {
        let Some(mut reservation) = reserve(bytes, Purpose::Stacks) else {
            return Self { list: Vec::new(), _reservation: Reservation::default() };
        };
        let mut list = make();
        list.shrink_to_fit();
        let unused = bytes.saturating_sub(size_of_val(&list[..]) as u64);
        reservation.0 -= unused;
        drop(Reservation(unused));
        Self { list, _reservation: reservation }
    }
}

impl<T> Deref for Held<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.list
    }
}

/// Whether [`keep_small`] has been called.
pub fn is_kept_small() -> bool {
    IS_KEPT_SMALL.load(Relaxed)
}

/// Takes a mapped file's pages out of our resident set, if that is to be kept small.
pub fn release_pages(file: &Mmap) {
    if is_kept_small() {
        // SAFETY: the mapping is of a file and read-only, so its pages come back as they were.
        let _only_advice = unsafe { file.unchecked_advise(UncheckedAdvice::DontNeed) };
    }
}

/// Bounds all reservations together.
pub fn allow(bytes: u64) {
    ALLOWANCE.store(bytes, Relaxed);
}

/// How many reservations have found no room.
pub fn refusals() -> u64 {
    REFUSALS.load(Relaxed)
}

#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub all: u64,
    /// Without mapped files, which the kernel can take back, and without mapped BPF maps.
    pub anonymous: u64,
}

pub fn resident() -> Resident {
    let text = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let mut pages = text.split(' ').skip(1).map(|field| field.parse::<u64>().unwrap_or(0));
    let mut bytes = || pages.next().unwrap_or(0) * rustix::param::page_size() as u64;
    let (all, shared) = (bytes(), bytes());
    Resident { all, anonymous: all.saturating_sub(shared) }
}

/// Gives the heap's unused pages back to the kernel.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Takes our own code out of our resident set. Much of it runs only at the start.
pub fn release_own_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let start = &raw const __executable_start;
    let bytes = (&raw const etext).addr() - start.addr();
    let bytes = bytes - bytes % rustix::param::page_size();
    // SAFETY: the linker puts only read-only segments between the two, whose pages come back as they were.
    unsafe { libc::madvise(start.cast_mut().cast(), bytes, libc::MADV_DONTNEED) };
}

/// Trades time for memory from now on. The heap would hold on to memory, with an arena for each
/// thread and a threshold for `mmap` that only rises.
pub fn keep_small() {
    IS_KEPT_SMALL.store(true, Relaxed);
    #[cfg(target_env = "gnu")]
    // SAFETY: both settings only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// To merge pages into a huge one, the kernel locks our memory map from a thread of the lowest
/// priority. On a busy machine that stops all our threads for seconds. True if this changed the
/// setting, which children inherit.
pub fn refuse_huge_pages() -> bool {
    rustix::thread::transparent_huge_pages_are_disabled() == Ok(false)
        && rustix::thread::disable_transparent_huge_pages(true).is_ok()
}
