//! Where the code is that has been loaded into the kernel. `/proc/kallsyms` has no sizes, and these
//! keep a symbol from naming what lies beyond its owner.

use std::{
    fs, iter,
    ops::Range,
    os::fd::{AsRawFd as _, FromRawFd as _, OwnedFd},
};

const BPF_PROG_GET_NEXT_ID: u32 = 11;
const BPF_PROG_GET_FD_BY_ID: u32 = 13;
const BPF_OBJ_GET_INFO_BY_FD: u32 = 15;
/// The kernel's limit for one program.
const MAX_FUNCTIONS: usize = 256;

#[derive(Clone, PartialEq, Eq)]
pub struct LoadedCode {
    pub addresses: Range<u64>,
    pub owner: Owner,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Owner {
    /// Its size counts its data too, which since Linux 6.4 is somewhere else.
    Module(String),
    /// One function of the program with this id.
    Bpf(u32),
    /// One function, whose name the kernel has told us.
    Announced(String),
}

/// The start of `struct bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    before: [u64; 13],
    start_count: u32,
    size_count: u32,
    starts: u64,
    sizes: u64,
}

pub fn extents() -> Vec<LoadedCode> {
    program_ids().filter_map(functions).flatten().chain(modules()).collect()
}

pub fn modules() -> Vec<LoadedCode> {
    fs::read_to_string("/proc/modules").unwrap_or_default().lines().filter_map(module).collect()
}

/// Parses `NAME SIZE USERS DEPENDENTS STATE ADDRESS`.
pub fn module(line: &str) -> Option<LoadedCode> {
    let mut fields = line.split(' ');
    let (name, size) = (fields.next()?, fields.next()?.parse().ok()?);
    let start = u64::from_str_radix(fields.nth(3)?.strip_prefix("0x")?, 16).ok()?;
    Some(LoadedCode {
        addresses: start..start.checked_add(size)?,
        owner: Owner::Module(name.into()),
    })
}

fn program_ids() -> impl Iterator<Item = u32> {
    let mut ids = [0u32; 2];
    iter::from_fn(move || {
        // SAFETY: the command takes an id and gives the next.
        unsafe { bpf(BPF_PROG_GET_NEXT_ID, &mut ids) }?;
        ids[0] = ids[1];
        Some(ids[0])
    })
}

fn functions(id: u32) -> Option<Vec<LoadedCode>> {
    // SAFETY: the command takes an id, and gives a descriptor that nobody else owns.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(BPF_PROG_GET_FD_BY_ID, &mut [id])?) };
    let (mut starts, mut sizes) = ([0u64; MAX_FUNCTIONS], [0u32; MAX_FUNCTIONS]);
    let mut info = ProgramInfo {
        start_count: MAX_FUNCTIONS as u32,
        size_count: MAX_FUNCTIONS as u32,
        starts: starts.as_mut_ptr() as u64,
        sizes: sizes.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    let descriptor_and_size = program.as_raw_fd() as u64 | (size_of_val(&info) as u64) << 32;
    // SAFETY: the kernel fills in `info` and the two arrays, within the sizes given.
    unsafe { bpf(BPF_OBJ_GET_INFO_BY_FD, &mut [descriptor_and_size, (&raw mut info) as u64]) }?;
    let functions = iter::zip(starts, sizes).take_while(|(start, _)| *start != 0);
    let addresses = functions.map(|(start, size)| start..start.saturating_add(size.into()));
    Some(addresses.map(|addresses| LoadedCode { addresses, owner: Owner::Bpf(id) }).collect())
}

/// # Safety
///
/// `attributes` must be what `command` expects, and the pointers among them valid.
unsafe fn bpf<T>(command: u32, attributes: &mut T) -> Option<i32> {
    // SAFETY: the caller's promise.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes, size_of::<T>()) };
    i32::try_from(result).ok().filter(|result| *result >= 0)
}
