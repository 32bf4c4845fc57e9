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

/// Held by a function that is not inlined and whose result nobody uses. LLVM may leave an address
/// on the stack in the result's register, which the verifier refuses.
pub struct NoResult;

impl Drop for NoResult {
    #[inline(always)]
    fn drop(&mut self) {
        #[cfg(target_arch = "bpf")]
        // SAFETY: the register is declared as changed.
        unsafe {
            core::arch::asm!("r0 = 0", out("r0") _, options(nomem, nostack));
        }
    }
}
