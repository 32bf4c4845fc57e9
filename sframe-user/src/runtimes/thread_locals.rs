//! Tells the kernel where a runtime's file has its thread-local variables.

use anyhow::{Context as _, Result};
use sframe_common::script::ThreadLocals;

use crate::tables::elf::{Binary, ThreadLocalPlace};

/// All that are searched. A build of Ruby has about 130.
const MAX_BYTES: u64 = 4096;

pub fn of(binary: &Binary) -> Result<ThreadLocals> {
    let (place, bytes) =
        binary.thread_locals().context("its thread-local variables cannot be found")?;
    let (kind, slot, offset) = match place {
        ThreadLocalPlace::Fixed(offset) => (ThreadLocals::NEAR, 0, offset),
        ThreadLocalPlace::Filled { slot, addend } => (ThreadLocals::NEAR, slot, addend),
        ThreadLocalPlace::Indexed { slot, table, is_musl: true } => {
            (ThreadLocals::BY_MUSL, slot, table)
        }
        ThreadLocalPlace::Indexed { slot, table, .. } => (ThreadLocals::BY_GLIBC, slot, table),
    };
    Ok(ThreadLocals { slot, offset, kind, bytes: bytes.min(MAX_BYTES) as u32 })
}
