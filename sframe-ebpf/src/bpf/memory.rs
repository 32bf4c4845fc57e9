//! Reads the current task's memory.

use aya_ebpf::helpers::{bpf_probe_read_kernel, bpf_probe_read_user, generated};
use sframe_common::{
    arch::Registers,
    opaque,
    scratch::{WINDOW_BYTES, Window},
    script::Memory,
    step::ThreadReader,
};

use super::maps::config;

/// The bits that select a word of the window.
const WORD_BITS: u64 = WINDOW_BYTES - 8;
/// A window start that matches no address.
pub const NO_WINDOW: u64 = 8;

/// A helper call costs far more than the bytes that it copies, so return addresses are fetched a
/// window at a time.
pub struct Stack<'a> {
    pub window_start: &'a mut u64,
    pub window: &'a mut Window,
    pub registers: &'a Registers,
}

impl Stack<'_> {
    #[inline(always)]
    fn holds(&self, address: u64) -> bool {
        address & !WORD_BITS == *self.window_start
    }

    #[inline(always)]
    fn word(&self, address: u64) -> u64 {
        self.window.0[(address & WORD_BITS) as usize / 8]
    }
}

impl ThreadReader for Stack<'_> {
    #[inline(always)]
    fn read_ahead(&mut self, address: u64) -> Option<u64> {
        if !self.holds(address) {
            if !address.is_multiple_of(8) {
                return read_word(address);
            }
            let start = address & !WORD_BITS;
            let window = self.window.0.as_mut_ptr().cast();
            // SAFETY: the window has this size. A failed read zeroes it.
            if unsafe { generated::bpf_probe_read_user(window, WINDOW_BYTES as u32, start as _) }
                != 0
            {
                *self.window_start = NO_WINDOW;
                return None;
            }
            *self.window_start = start;
        }
        Some(self.word(address))
    }

    #[inline(always)]
    fn read(&mut self, address: u64) -> Option<u64> {
        if self.holds(address) { Some(self.word(address)) } else { read_word(address) }
    }

    #[inline(always)]
    fn entry_word(&self, index: u64) -> u64 {
        self.registers[opaque(index) as usize % 32]
    }

    #[inline(always)]
    fn signature_mask(&self) -> u64 {
        config!(signature_mask)
    }
}

#[inline(always)]
pub fn read_word(address: u64) -> Option<u64> {
    // SAFETY: the helper checks the address.
    unsafe { bpf_probe_read_user(address as *const u64) }.ok()
}

pub struct UserMemory;

impl Memory for UserMemory {
    #[inline(always)]
    fn copy<const N: usize>(&mut self, address: u64, bytes: u64, into: &mut [u64; N]) -> bool {
        let bytes = (opaque(bytes.wrapping_sub(1)) % size_of_val(into) as u64 + 1) as u32;
        // SAFETY: there is that much room, and the helper checks the address.
        unsafe {
            generated::bpf_probe_read_user(into.as_mut_ptr().cast(), bytes, address as _) == 0
        }
    }
}

/// 0 if it cannot be read.
#[inline(always)]
pub fn read_kernel_word(address: u64) -> u64 {
    // SAFETY: the helper checks the address.
    unsafe { bpf_probe_read_kernel(address as *const u64) }.unwrap_or(0)
}
