//! Finds the bits of a return address that hold a pointer authentication code. They depend on the
//! CPU and on the kernel's configuration, and are the same for both keys and for every process.

/// Asks the CPU to strip an address that has every bit set. Unlike `ptrace`, nothing forbids that.
#[cfg(target_arch = "aarch64")]
pub fn signature_mask() -> u64 {
    /// Bit 55 is clear in user addresses.
    const ALL_BITS: u64 = !(1 << 55);
    let mut stripped = ALL_BITS;
    // SAFETY: this is `xpaclri`, which changes only x30, and does nothing on a CPU without the feature.
    unsafe {
        std::arch::asm!("hint #7", inout("x30") stripped, options(nomem, nostack, preserves_flags))
    };
    ALL_BITS ^ stripped
}

#[cfg(not(target_arch = "aarch64"))]
pub fn signature_mask() -> u64 {
    0
}
