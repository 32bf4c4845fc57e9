//! Single-steps a command, with all its threads and children.

use std::{
    fs::{self, File},
    io,
    os::unix::{fs::FileExt as _, process::CommandExt as _},
    process::{Command, Stdio},
    ptr,
};

use foldhash::HashSet;
use sframe_common::arch::{HOST, Machine, Registers};

pub type Tid = libc::pid_t;

pub enum Event {
    /// One instruction has run, or a signal's handler has been entered.
    Stepped,
    /// A signal is about to be delivered.
    Signal(i32),
    /// The new thread or process is stopped at its first instruction.
    Spawned(Tid),
    Executed,
    Exited {
        succeeded: bool,
    },
}

/// Everything that the command has started. Dropping it kills them.
pub struct Tracees {
    alive: HashSet<Tid>,
    /// Children that stopped before their parent reported them.
    early: HashSet<Tid>,
}

impl Tracees {
    /// Stops the command at its first instruction, which is usually the dynamic linker's.
    pub fn start(command: &mut Command) -> (Self, Tid) {
        // SAFETY: the closure only makes a system call.
        unsafe { command.pre_exec(|| request(libc::PTRACE_TRACEME, 0, 0, 0)) };
        #[expect(clippy::zombie_processes, reason = "`wait` reaps it")]
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
        let tid = child.id() as Tid;
        let tracees = Self { alive: HashSet::from_iter([tid]), early: HashSet::default() };
        wait(tid);
        let options = libc::PTRACE_O_EXITKILL
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEEXEC;
        request(libc::PTRACE_SETOPTIONS, tid, 0, options as usize).unwrap();
        (tracees, tid)
    }

    /// `None` once all have exited.
    pub fn next_event(&mut self) -> Option<(Tid, Event)> {
        while !self.alive.is_empty() {
            let (tid, status) = wait(-1);
            if !libc::WIFSTOPPED(status) {
                self.alive.remove(&tid);
                return Some((tid, Event::Exited { succeeded: status == 0 }));
            }
            if self.alive.insert(tid) {
                self.early.insert(tid);
                continue;
            }
            let event = match (status >> 16, libc::WSTOPSIG(status)) {
                (0, libc::SIGTRAP) => Event::Stepped,
                (0, signal) => Event::Signal(signal),
                (libc::PTRACE_EVENT_EXEC, _) => Event::Executed,
                _ => Event::Spawned(self.await_child(tid)),
            };
            return Some((tid, event));
        }
        None
    }

    fn await_child(&mut self, parent: Tid) -> Tid {
        let mut message = 0u64;
        request(libc::PTRACE_GETEVENTMSG, parent, 0, &raw mut message as usize).unwrap();
        let child = message as Tid;
        if !self.early.remove(&child) {
            self.alive.insert(child);
            wait(child);
        }
        child
    }
}

impl Drop for Tracees {
    fn drop(&mut self) {
        for tid in &self.alive {
            // SAFETY: no memory is passed, and the id is ours until we reap it.
            unsafe { libc::kill(*tid, libc::SIGKILL) };
        }
        while !self.alive.is_empty() {
            let (tid, status) = wait(-1);
            if !libc::WIFSTOPPED(status) {
                self.alive.remove(&tid);
            }
        }
    }
}

/// Runs at full speed to the program's own entry point, where no call is under way.
pub fn run_to_entry(tid: Tid) {
    let auxv = fs::read(format!("/proc/{tid}/auxv")).unwrap();
    let mut pairs = auxv.chunks_exact(16).map(bytemuck::pod_read_unaligned::<[u64; 2]>);
    let [_, entry] = pairs.find(|[key, _]| *key == libc::AT_ENTRY).unwrap();
    let breakpoint: &[u8] = match HOST.machine {
        Machine::X86_64 => b"\xcc",
        Machine::Aarch64 => b"\0\0\x20\xd4",
    };
    let (memory, mut code) = (memory(tid), [0; 4]);
    memory.read_exact_at(&mut code, entry).unwrap();
    memory.write_all_at(breakpoint, entry).unwrap();
    request(libc::PTRACE_CONT, tid, 0, 0).unwrap();
    assert_eq!(libc::WSTOPSIG(wait(tid).1), libc::SIGTRAP);
    memory.write_all_at(&code, entry).unwrap();
    let mut registers = registers(tid).unwrap();
    registers[HOST.entry.word_of_pc() as usize] = entry;
    set_registers(tid, registers);
}

/// Runs one instruction, after delivering `signal` unless that is 0.
pub fn step(tid: Tid, signal: i32) {
    // Another thread's exit may have killed this one, which `next_event` will report.
    request(libc::PTRACE_SINGLESTEP, tid, 0, signal as usize).ok();
}

/// `None` for a thread that has just been killed.
pub fn registers(tid: Tid) -> Option<Registers> {
    let mut registers = [0; 34];
    transfer_registers(libc::PTRACE_GETREGSET, tid, &mut registers).ok()?;
    Some(registers)
}

pub fn set_registers(tid: Tid, mut registers: Registers) {
    transfer_registers(libc::PTRACE_SETREGSET, tid, &mut registers).unwrap();
}

pub fn memory(tid: Tid) -> File {
    File::options().read(true).write(true).open(format!("/proc/{tid}/mem")).unwrap()
}

pub fn has_handler(tid: Tid, signal: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{tid}/status")).unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    u64::from_str_radix(caught.trim(), 16).unwrap() >> (signal - 1) & 1 != 0
}

/// ptrace's general registers begin like `pt_regs`.
fn transfer_registers(how: libc::c_uint, tid: Tid, registers: &mut Registers) -> io::Result<()> {
    let iov_base = ptr::from_mut(registers).cast();
    let mut buffer = libc::iovec { iov_base, iov_len: size_of::<Registers>() };
    request(how, tid, libc::NT_PRSTATUS as usize, &raw mut buffer as usize)
}

fn request(what: libc::c_uint, tid: Tid, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: where `data` is a pointer, the callers above point it at a live buffer of the right size.
    match unsafe { libc::ptrace(what, tid, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Waits only for this thread's children, so that tests can run side by side.
fn wait(tid: Tid) -> (Tid, i32) {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let tid = unsafe { libc::waitpid(tid, &mut status, libc::__WALL | libc::__WNOTHREAD) };
    assert!(tid > 0, "waitpid: {}", io::Error::last_os_error());
    (tid, status)
}
