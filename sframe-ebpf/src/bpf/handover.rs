//! Sends the rest of a stack to userspace, which has the tables that we lack.

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_NO_WAKEUP},
    helpers::generated::bpf_probe_read_user,
};
use aya_log_ebpf::debug;
use sframe_common::{
    record::{CHUNK_BYTES, Chunk, Handover, MAX_COPY_BYTES, kind},
    scratch::Scratch,
};

use super::{
    maps::{RECORDS, config},
    memory::{Stack, read_word},
    repeat::{Flow, repeat},
    task::Task,
};

const CHUNK: u64 = CHUNK_BYTES as u64;
/// A function may keep data this far below SP.
const RED_ZONE: u64 = 128;

/// Of a stack that is too tall to copy, this much is taken from its top instead. What lies between
/// is often one giant frame, which the walk steps over.
const TOP_BYTES: u64 = 96 << 10;
/// A stack's top is no further than this from SP.
const MAX_HEIGHT: u64 = 1 << 30;

const SHORT_STACK_CHUNKS: u64 = (32 << 10) / CHUNK;

struct Copy<'a> {
    handover: &'a mut Handover,
    /// Those that the parts should get.
    ends: [u64; 2],
}

/// How far the stack's top is from `sp`, or [`MAX_HEIGHT`] if it is not a known stack.
#[inline(always)]
pub fn stack_height(task: Task, sp: u64) -> u64 {
    let height = |top: u64| top.wrapping_sub(sp);
    height(task.main_stack_top()).min(height(task.thread_pointer())).min(MAX_HEIGHT)
}

#[inline(always)]
const fn chunk_end(address: u64) -> u64 {
    (address | (CHUNK - 1)).wrapping_add(1)
}

/// Sets the parts of a whole copy. The first is too long if the stack's top is not known. From a
/// fiber's stack or one for signals, the walk can lead to the thread's own, whose top is the second.
#[inline(always)]
pub fn plan(task: Task, handover: &mut Handover) {
    let sp = handover.cursor.sp;
    let (first, signal_stack) = (sp.wrapping_sub(RED_ZONE) & !(CHUNK - 1), task.signal_stack());
    let end = if signal_stack.contains(&sp) {
        chunk_end(signal_stack.end - 1)
    } else {
        chunk_end(sp.wrapping_add(stack_height(task, sp)))
    };
    let top = chunk_end(task.own_stack_top());
    let second = if end == top { [0, 0] } else { [top.wrapping_sub(TOP_BYTES), top] };
    handover.copied = [[first, end], second];
}

#[inline(always)]
pub fn send(task: Task, scratch: &mut Scratch) {
    let Scratch { window_start, window, handover, header, .. } = scratch;
    handover.kind = kind::HANDOVER.into();
    handover.origin = header.origin;
    handover.cursor.settle(&mut Stack { window_start, window, registers: &handover.registers });
    handover.code = read_word(handover.cursor.pc).unwrap_or(0);

    plan(task, handover);
    let [[first, mut end], [mut second, mut top]] = handover.copied;
    let bytes = end.wrapping_sub(first);
    if top == 0 && bytes > MAX_COPY_BYTES {
        (second, top) = (end.wrapping_sub(TOP_BYTES), end);
    }
    if top != 0 {
        end = first.wrapping_add(bytes.min(MAX_COPY_BYTES - TOP_BYTES));
    }
    handover.copied = [[first; 2], [second; 2]];
    repeat((MAX_COPY_BYTES / CHUNK) as u32, send_chunk, &mut Copy { handover, ends: [end, top] });

    // Without this record, userspace ends the stack where we did.
    let _ = RECORDS.output::<Handover>(&*handover, BPF_RB_NO_WAKEUP.into());
    debug!(&(), "PID {}: no rule for {:x} yet", handover.origin.pid, handover.cursor.pc);
}

extern "C" fn send_chunk(index: u64, copy: &mut Copy) -> Flow {
    let [[_, first], [_, second]] = copy.handover.copied;
    let is_in_first = first < copy.ends[0];
    let (address, end) = if is_in_first { (first, copy.ends[0]) } else { (second, copy.ends[1]) };
    // A few tall stacks must not use up the room that many short ones need.
    let budget = config!(copy_budget) >> u32::from(index >= SHORT_STACK_CHUNKS);
    if address >= end || RECORDS.query(BPF_RB_AVAIL_DATA.into()) > budget {
        return Flow::Break;
    }
    // A giant frame has pages that were never touched. They get no room in the ring buffer.
    if read_word(address).is_some() {
        let Some(mut entry) = RECORDS.reserve::<Chunk>(0) else { return Flow::Break };
        let chunk = entry.as_mut_ptr();
        // SAFETY: every field of the reserved chunk is written, the last one by the helper.
        let failed = unsafe {
            (*chunk).kind = kind::CHUNK.into();
            (*chunk).origin = copy.handover.origin;
            (*chunk).address = address;
            bpf_probe_read_user((&raw mut (*chunk).bytes).cast(), CHUNK as u32, address as _) != 0
        };
        if failed {
            entry.discard(BPF_RB_NO_WAKEUP.into());
        } else {
            entry.submit(BPF_RB_NO_WAKEUP.into());
        }
    }
    let next = address.wrapping_add(CHUNK);
    (copy.handover.copied[0][1], copy.handover.copied[1][1]) =
        if is_in_first { (next, second) } else { (first, next) };
    Flow::Continue
}
