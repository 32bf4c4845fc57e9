//! Reads another process's memory. It can hang: see [`super::patience`].

use std::ffi::c_void;

/// Says how much of `into` it has filled.
pub fn read(tid: u32, address: u64, into: &mut [u8]) -> usize {
    let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: into.len() };
    let ours = libc::iovec { iov_base: into.as_mut_ptr().cast(), ..theirs };
    // SAFETY: the kernel writes only to `into`, and checks the other process's address.
    let read = unsafe { libc::process_vm_readv(tid as i32, &ours, 1, &theirs, 1, 0) };
    read.try_into().unwrap_or(0)
}
