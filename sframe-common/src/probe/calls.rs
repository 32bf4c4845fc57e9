//! Calls that have begun, how long they took, and the blocks that they allocated.

use bytemuck::{Pod, Zeroable};

use crate::{
    arch::{HOST, Machine},
    time::Time,
};

/// Above the number of every system call.
pub const SYSTEM_CALLS: u32 = 1024;

/// The words of the registers that hold arguments, in C, in Go and in system calls.
pub const ARGUMENT_WORDS: usize = 10;
pub const FIRST_ARGUMENT_WORD: usize = match HOST.machine {
    Machine::X86_64 => 5,
    Machine::Aarch64 => 0,
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CallKey {
    /// The PID. Where a thread has one call at a time, the kernel's id for it, and nothing else.
    pub owner: u32,
    pub label: u32,
    pub goroutine: u64,
    /// SP at the start, or in Go its distance from the stack's top.
    pub place: u64,
}

/// The registers that a walk from a function's first instruction needs, but for those that the
/// function preserves.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Start {
    pub pc: u64,
    pub sp: u64,
    pub return_address: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    pub since: Time,
    /// The probe that has opened it.
    pub number: u32,
    pub label: u32,
    pub pid: u32,
    pub tid: u32,
    pub start: Start,
    pub released: Block,
    pub arguments: [u64; ARGUMENT_WORDS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BlockKey {
    /// Tells a program from all others, and from the one that its process ran before.
    pub program: u64,
    pub address: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    pub bytes: u64,
    pub since: Time,
    /// The value of the sample that has its stack. 0 for no block.
    pub stack: u64,
}

impl Block {
    /// An allocating probe's: the block's address, two factors of its size, and the first argument.
    pub const FIELDS: usize = 4;
}

/// The stacks that userspace has been told of are remembered in so many slots.
pub const STACK_SLOTS: u32 = 1 << 18;

/// Each power of two is split into 16 buckets.
const FINE_BITS: u32 = 4;
/// The last takes all from three days on.
pub const BUCKETS: usize = 45 << FINE_BITS;

/// The nanoseconds that a probe's calls took.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Times {
    pub total: u64,
    pub longest: u64,
    /// Calls that were left without a return, and whose place another has taken.
    pub abandoned: u64,
    pub buckets: [[u64; 1 << FINE_BITS]; BUCKETS >> FINE_BITS],
}

#[inline(always)]
pub fn bucket_of(nanos: u64) -> usize {
    // BPF cannot count leading zeros, and each branch would double the verifier's paths.
    let (mut rest, mut shift) = (nanos >> FINE_BITS, 0);
    for bits in [32, 16, 8, 4, 2, 1] {
        let step = (crate::opaque((rest >> bits).wrapping_neg()) >> 63) * bits;
        (rest, shift) = (rest >> step, shift + step);
    }
    (crate::opaque((shift << FINE_BITS) + (nanos >> (shift % 64))) as usize).min(BUCKETS - 1)
}

/// The least time in a bucket.
pub fn start_of_bucket(bucket: usize) -> u64 {
    let shift = (bucket >> FINE_BITS).saturating_sub(1);
    ((bucket - (shift << FINE_BITS)) as u64) << shift
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_adjoin_and_hold_their_own_times() {
        for bucket in 0..BUCKETS - 1 {
            let (start, end) = (start_of_bucket(bucket), start_of_bucket(bucket + 1));
            assert_eq!((bucket_of(start), bucket_of(end - 1)), (bucket, bucket));
            assert!(end - start <= (start / 16).max(1));
        }
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }
}
