//! Keeps the compiler from undoing what is written for the verifier.

/// Hides a value from LLVM, which would turn arithmetic back into a branch, or drop a bounds mask
/// that the verifier needs.
#[inline(always)]
pub fn opaque(value: u64) -> u64 {
    // Unlike `black_box`, this keeps the value in its register. With no instruction at all, the
    // kernel would refuse the line information.
    #[cfg(target_arch = "bpf")]
    // SAFETY: the instruction changes nothing.
    let value = unsafe {
        let mut value = value;
        core::arch::asm!("{0} = {0}", inout(reg) value, options(pure, nomem, nostack));
        value
    };
    value
}
