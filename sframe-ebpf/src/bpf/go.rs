//! Sends the labels of the goroutine that a sample is of. They can be freed at any moment after it.

use core::mem::offset_of;

use aya_ebpf::{
    bindings::BPF_RB_NO_WAKEUP,
    helpers::{bpf_ringbuf_output, generated::bpf_probe_read_user},
};
use sframe_common::{
    NoResult,
    arch::{HOST, Machine},
    go::{KEY_BYTES, Layout, MAX_LABELS, SLOT_BYTES},
    opaque,
    probe::Fields,
    record::kind,
    scratch::Scratch,
    script::Memory as _,
};

use super::{
    maps::{RECORDS, as_loaded},
    memory::UserMemory,
    repeat::{Flow, repeat},
};

/// Where Go code has its goroutine's record, as DWARF numbers registers.
const REGISTER: u8 = if matches!(HOST.machine, Machine::X86_64) { 14 } else { 28 };
/// In that record, after the ends of its stack.
const THREAD_WORD: usize = 6;
const TEXT_BYTES: u64 = 16;
/// A map's bucket has a byte for each of its slots, their keys, their values and a link.
const BUCKET_SLOTS: u64 = 8;
const BUCKET_BYTES: u64 = BUCKET_SLOTS * (1 + 2 * TEXT_BYTES) + 8;
/// A slot's byte is lower if it is empty, or has moved.
const FIRST_HASH: u8 = 5;

#[inline(always)]
fn load(scratch: &mut Scratch, address: u64, bytes: u64) -> bool {
    UserMemory.load(address, bytes, &mut scratch.script.reading.blocks[0])
}

#[inline(always)]
fn loaded(scratch: &Scratch, index: usize) -> u64 {
    as_loaded(&scratch.script.reading.blocks[0].0[index])
}

/// 0 if it cannot be read.
#[inline(always)]
fn word(scratch: &mut Scratch, address: u64) -> u64 {
    load(scratch, address, 8);
    loaded(scratch, 0)
}

/// Loads it. Other code puts anything in the register, but only the true one has SP on its stack.
#[inline(always)]
fn is_current(scratch: &mut Scratch, record: u64) -> bool {
    let sp = scratch.handover.registers[HOST.entry.word_of(HOST.sp) as usize];
    load(scratch, record, 8 * (THREAD_WORD as u64 + 1))
        && (loaded(scratch, 0)..=loaded(scratch, 1)).contains(&sp)
}

#[inline(never)]
pub fn send_labels(scratch: &mut Scratch, layout: &Layout, thread_pointer: u64) {
    let _verifier = NoResult;
    let in_register = scratch.handover.registers[HOST.entry.word_of(REGISTER) as usize];
    if !is_current(scratch, in_register) {
        // On x86_64 a program keeps it under the thread pointer too, where C code leaves it alone.
        let in_thread = word(scratch, thread_pointer.wrapping_sub(8));
        if !is_current(scratch, in_thread) {
            return;
        }
    }
    let thread = loaded(scratch, THREAD_WORD);
    let goroutine = word(scratch, thread.wrapping_add(layout.goroutine.into()));
    let mut set = word(scratch, goroutine.wrapping_add(layout.labels.into()));
    if layout.is_map != 0 {
        set = word(scratch, set);
    }
    if !load(scratch, set, 24) {
        return;
    }
    let (start, count) = match layout.is_map {
        0 => (loaded(scratch, 0), loaded(scratch, 1)),
        _ => (loaded(scratch, 2), BUCKET_SLOTS << (loaded(scratch, 1) >> 8 & 0xff).min(1)),
    };
    let hit = &mut scratch.hit;
    (hit.value, hit.number, hit.text_bytes) = (start, layout.is_map.into(), 0);
    (hit.fields.kind, hit.fields.origin) = (kind::FIELDS.into(), scratch.header.origin);
    let mut state = &mut *scratch;
    repeat(count.min(MAX_LABELS as u64) as u32, copy_label, &mut state);

    let texts = opaque(as_loaded(&scratch.hit.text_bytes)).min((MAX_LABELS * SLOT_BYTES) as u64);
    if texts > 0 {
        let record =
            core::ptr::from_mut(scratch).wrapping_byte_add(offset_of!(Scratch, hit.fields));
        let (ring, bytes) = ((&raw const RECORDS).cast_mut(), size_of::<Fields>() as u64 + texts);
        // SAFETY: the fields are followed by at least that many bytes.
        unsafe { bpf_ringbuf_output(ring.cast(), record.cast(), bytes, BPF_RB_NO_WAKEUP.into()) };
    }
}

extern "C" fn copy_label(index: u64, scratch: &mut &mut Scratch) -> Flow {
    let (start, index) = (scratch.hit.value, opaque(index));
    let (key, distance) = if scratch.hit.number == 0 {
        (start.wrapping_add(index * 2 * TEXT_BYTES), TEXT_BYTES)
    } else {
        let (bucket, slot) =
            (start.wrapping_add(index / BUCKET_SLOTS * BUCKET_BYTES), index % BUCKET_SLOTS);
        if (word(scratch, bucket.wrapping_add(slot)) as u8) < FIRST_HASH {
            return Flow::Continue;
        }
        (bucket.wrapping_add(BUCKET_SLOTS + slot * TEXT_BYTES), BUCKET_SLOTS * TEXT_BYTES)
    };
    if copy_text::<0, KEY_BYTES>(scratch, key)
        && copy_text::<KEY_BYTES, { SLOT_BYTES - KEY_BYTES }>(scratch, key.wrapping_add(distance))
    {
        scratch.hit.text_bytes += SLOT_BYTES as u64;
    }
    Flow::Continue
}

/// Into the next slot, at `OFFSET`.
#[inline(always)]
fn copy_text<const OFFSET: usize, const MAX: usize>(scratch: &mut Scratch, header: u64) -> bool {
    if !load(scratch, header, TEXT_BYTES) {
        return false;
    }
    let (text, length) = (loaded(scratch, 0), opaque(loaded(scratch, 1)).min(MAX as u64));
    let slot = opaque(as_loaded(&scratch.hit.text_bytes)) as usize / SLOT_BYTES % MAX_LABELS;
    scratch.hit.fields.values[2 * slot + usize::from(OFFSET > 0)] = length;
    let into = scratch.hit.texts.as_mut_ptr().wrapping_add(slot * SLOT_BYTES + OFFSET);
    // SAFETY: the slot has that much room, and the helper checks the address.
    unsafe { bpf_probe_read_user(into.cast(), length as u32, text as _) == 0 }
}
