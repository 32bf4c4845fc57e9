//! Every thread's stack at one moment, without stopping any.

use std::{collections::BTreeSet, fs::File, io::Read as _, os::unix::fs::FileExt as _};

use anyhow::Result;
use aya::programs::Iter;
use bytes::Bytes;
use foldhash::HashMap;
use sframe_common::{
    record::{CHUNK_BYTES, MAX_COPY_BYTES, Origin, ThreadState, kind, trigger},
    script::{self, Memory, Reading, reader},
    stop::WalkState,
};

use super::events::{ChunkPool, RawSample, StackCopy};
use crate::sys::{
    foreign,
    patience::{self, Subject},
};

/// The usual limit on a stack's size.
const MAX_HEIGHT: u64 = 8 << 20;

/// A sample of each thread that `is_wanted`. One that ran meanwhile has no frames, and the trigger
/// `RUNNING`.
pub(super) fn take(
    iterator: &mut Iter,
    is_wanted: impl Fn(Origin) -> bool,
) -> Result<Vec<RawSample>> {
    let mut before = states(iterator)?;
    before.retain(|state| is_wanted(state.header.origin));
    let copies: Vec<_> = before.iter().map(|it| (copy_stack(it), script_section(it))).collect();
    let is_still = |state: &ThreadState| state.header.trigger != trigger::RUNNING;
    let after: HashMap<u32, u64> = states(iterator)?
        .iter()
        .filter(|state| is_still(state))
        .map(|state| (state.header.origin.tid, state.header.value))
        .collect();

    let sample = |(state, (copy, script)): (&ThreadState, (_, Vec<u8>))| {
        let mut header = state.header;
        if is_still(state) && after.get(&header.origin.tid) == Some(&header.value) {
            let frames = state.kernel_frames.get(..header.kernel_frames.into()).unwrap_or_default();
            if !script.is_empty() {
                header.kind = kind::SCRIPTED_SAMPLE;
            }
            let frames = [bytemuck::cast_slice(frames), &script[..]].concat();
            return RawSample::new(header, frames.into(), copy);
        }
        (header.trigger, header.status, header.kernel_frames) =
            (trigger::RUNNING, WalkState::COMPLETE, 0);
        RawSample::new(header, Bytes::new(), None)
    };
    Ok(before.iter().zip(copies).map(sample).collect())
}

fn states(iterator: &mut Iter) -> Result<Vec<ThreadState>> {
    let link = iterator.attach()?;
    let mut bytes = Vec::new();
    iterator.take_link(link)?.into_file()?.read_to_end(&mut bytes)?;
    Ok(bytes.chunks_exact(size_of::<ThreadState>()).map(bytemuck::pod_read_unaligned).collect())
}

fn copy_stack(state: &ThreadState) -> Option<Box<StackCopy>> {
    if state.header.status != WalkState::HANDED_OVER || state.header.trigger == trigger::RUNNING {
        return None;
    }
    let memory = File::open(format!("/proc/{}/mem", state.header.origin.tid)).ok()?;
    let mut handover = state.handover;
    let [first, end] = &mut handover.copied[0];
    if end.wrapping_sub(*first) > MAX_HEIGHT {
        *end = first.saturating_add(MAX_COPY_BYTES);
    }
    let parts = handover.copied.into_iter();
    let addresses: BTreeSet<_> =
        parts.flat_map(|[start, end]| (start..end).step_by(CHUNK_BYTES)).collect();
    let (mut pool, mut bytes) = (ChunkPool::default(), [0; CHUNK_BYTES]);
    let read = |address| {
        memory.read_exact_at(&mut bytes, address).ok()?;
        Some((address, pool.share(state.header.origin.pid, address, &bytes)))
    };
    handover.code = 0;
    Some(Box::new(StackCopy { handover, chunks: addresses.into_iter().filter_map(read).collect() }))
}

struct ThreadMemory(u32);

impl Memory for ThreadMemory {
    fn copy<const N: usize>(&mut self, address: u64, bytes: u64, into: &mut [u64; N]) -> bool {
        let into = &mut bytemuck::cast_slice_mut::<_, u8>(into)[..(bytes as usize).min(8 * N)];
        foreign::read(self.0, address, into) == into.len()
    }
}

/// As the kernel would have written it, which cannot read another task's memory. Or nothing.
fn script_section(state: &ThreadState) -> Vec<u8> {
    let (origin, subject) = (state.header.origin, state.script);
    let reader = subject.description.reader;
    if reader == reader::NONE
        || reader::is_jit(reader)
        || state.header.status != WalkState::HANDED_OVER
    {
        return Vec::new();
    }
    let read = move || {
        let mut reading = Reading { subject, ..bytemuck::Zeroable::zeroed() };
        let mut entries = Box::new([bytemuck::Zeroable::zeroed(); script::MAX_ENTRIES]);
        let section = script::read_all(&mut reading, &mut ThreadMemory(origin.tid), &mut entries);
        let entries = &entries[..section.entries.into()];
        [bytemuck::bytes_of(&section), bytemuck::cast_slice(entries)].concat()
    };
    patience::attempt(Subject::Process(origin.pid), read).unwrap_or_default()
}
