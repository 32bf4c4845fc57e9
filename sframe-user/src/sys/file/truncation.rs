//! Survives a file that is cut short while it is mapped.
//!
//! Reading beyond a mapped file's end raises SIGBUS. The handler puts a page of zeros there, and
//! parsers take those for damage. A fault outside our own mappings is the host program's.

use std::{
    ffi::{c_int, c_void},
    mem,
    ops::Range,
    ptr,
    sync::{
        Once, OnceLock,
        atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;

/// One mapping's addresses. Slots are never freed, so the handler can search them without a lock.
struct Slot {
    /// `usize::MAX` while it is unused.
    start: AtomicUsize,
    end: AtomicUsize,
    next: Option<&'static Slot>,
}

static SLOTS: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());
/// Its lock also orders the additions to [`SLOTS`].
static UNUSED: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());

/// Protects a mapping, and must be dropped before it.
pub(super) struct Guard(&'static Slot);

impl Guard {
    pub fn new(addresses: Range<usize>) -> Self {
        install();
        let mut unused = UNUSED.lock();
        let slot = unused.pop().unwrap_or_else(|| {
            let slot = Slot { start: usize::MAX.into(), end: 0.into(), next: first_slot() };
            let slot: &Slot = Box::leak(Box::new(slot));
            SLOTS.store(ptr::from_ref(slot).cast_mut(), SeqCst);
            slot
        });
        slot.end.store(addresses.end, SeqCst);
        slot.start.store(addresses.start, SeqCst);
        Self(slot)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.start.store(usize::MAX, SeqCst);
        UNUSED.lock().push(self.0);
    }
}

fn first_slot() -> Option<&'static Slot> {
    // SAFETY: it is null or a leaked slot, which is only ever shared.
    unsafe { SLOTS.load(SeqCst).as_ref() }
}

fn is_ours(address: usize) -> bool {
    std::iter::successors(first_slot(), |slot| slot.next).any(|slot| {
        let start = slot.start.load(SeqCst);
        // The slot may be passing to another mapping meanwhile.
        (start..slot.end.load(SeqCst)).contains(&address) && slot.start.load(SeqCst) == start
    })
}

/// What the handler needs and cannot ask for.
struct Setup {
    previous: libc::sigaction,
    page_size: usize,
}

static SETUP: OnceLock<Setup> = OnceLock::new();

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Installs the handler, once in a process.
fn install() {
    static INSTALL: Once = Once::new();
    // SAFETY: Zeros are a valid `sigaction`, and `on_sigbus` is async-signal-safe. The calls fail
    // only for a bad signal number or pointer.
    INSTALL.call_once(|| unsafe {
        let mut previous = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut previous);
        SETUP.get_or_init(|| Setup { previous, page_size: rustix::param::page_size() });

        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_sigbus as Handler as usize;
        // The previous handler runs inside ours, and expects the signals blocked that it asked for.
        action.sa_mask = previous.sa_mask;
        let inherited = previous.sa_flags & (libc::SA_NODEFER | libc::SA_RESTART);
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | inherited;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    });
}

unsafe extern "C" fn on_sigbus(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(Setup { previous, page_size }) = SETUP.get() else { return };
    // SAFETY: The kernel passes a valid `info`. The page that is replaced has no contents left to
    // lose, and the previous handler is called the way that its flags ask for.
    unsafe {
        if (*info).si_code == libc::BUS_ADRERR && is_ours((*info).si_addr().addr()) {
            use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
            let page = (*info).si_addr().map_addr(|address| address & !(page_size - 1));
            let flags = MapFlags::PRIVATE | MapFlags::FIXED;
            if mmap_anonymous(page, *page_size, ProtFlags::READ, flags).is_ok() {
                return;
            }
        }
        match previous.sa_sigaction {
            // Only a signal that a process sent can be ignored; a fault would just recur.
            libc::SIG_IGN if (*info).si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
