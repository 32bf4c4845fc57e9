//! Reads a runtime's frames, and sends what names each function when it is first met.

use core::mem::offset_of;

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_NO_WAKEUP},
    helpers::{bpf_ringbuf_output, generated::bpf_probe_read_user},
};
use sframe_common::{
    NoResult,
    arch::{HOST, Machine, Registers},
    mappings::Process,
    opaque,
    record::{
        ExcerptHeader, HINT_SLOTS, MAX_KERNEL_FRAMES, MAX_USER_FRAMES, SentBucket, kind,
        sent_bucket,
    },
    scratch::{Scratch, Script},
    script::{self, Description, EXCERPT_BYTES, Entry, Outcome, Section, Subject, mix, reader},
    stop::{Stop, WalkState},
};

use super::{
    depth,
    maps::{HINTS, RECORDS, SENT, as_loaded, config},
    memory::UserMemory,
    repeat::{Flow, repeat_on},
    standalone::standalone,
    task::Task,
};

/// Bounds the time that one sample spends on new functions. The others' turn comes with the next.
const EXCERPT_BYTES_A_SAMPLE: i64 = 512 << 10;

const _: () = assert!(
    offset_of!(Script, excerpt_bytes) == offset_of!(Script, excerpt) + size_of::<ExcerptHeader>()
);

#[inline(always)]
pub fn has_runtime(process: &Process) -> bool {
    config!(script_seed) != 0 && as_loaded(&process.runtime.reader) != reader::NONE
}

#[inline(always)]
pub fn describe(task: Task, process: &Process, registers: &Registers, subject: &mut Subject) {
    subject.description = process.runtime;
    // The map reuses a replaced element at once, perhaps for another process.
    if as_loaded(&process.runtime.table) != as_loaded(&subject.description.table) {
        subject.description.reader = reader::NONE;
    }
    subject.thread_pointer = task.thread_pointer();
    if reader::is_hybrid(subject.description.reader) {
        subject.registers = *registers;
    }
    // There a program sets its own thread pointer, and the kernel learns it at the next switch.
    subject.is_alone = (HOST.machine == Machine::Aarch64 && task.live_threads() == Some(1)).into();
}

/// Makes room for a section and its entries after the kernel's frames, and has the walk keep each SP.
#[inline(always)]
pub fn begin(scratch: &mut Scratch) {
    let (header, reading) = (&mut scratch.header, &mut scratch.script.reading);
    let Description { table, reader, .. } = reading.subject.description;
    reading.process =
        Section::process(config!(script_seed), header.origin.pid, header.stamp, table);
    header.kind = kind::SCRIPTED_SAMPLE;
    if reader::is_jit(reader) {
        scratch.jit_reader = reader;
        reading.begin(0);
        // The entry is written after the walk.
        (reading.count, scratch.script.status) = (1, WalkState::COMPLETE);
    } else {
        read_entries(scratch);
    }
    let reading = &scratch.script.reading;
    let (section, count) = (reading.section(scratch.script.status), reading.count);
    put(scratch, 0, bytemuck::must_cast(section));
    scratch.slots_a_frame = section.words_a_frame.into();
    scratch.frame_count += 2 * (1 + count);
    let untimed = scratch.frame_count + 4 * depth::UNTIMED_SCRIPT_FRAMES;
    scratch.frame_limit = untimed.min(MAX_USER_FRAMES as u64);
}

#[inline(never)]
fn read_entries(scratch: &mut Scratch) {
    let _verifier = NoResult;
    let (header, script) = (&mut scratch.header, &mut scratch.script);
    (script.excerpt.kind, script.excerpt.pid) = (kind::EXCERPT.into(), header.origin.pid);
    (script.allowance, script.status) =
        (EXCERPT_BYTES_A_SAMPLE, WalkState::stopped(Stop::BadScriptFrame));

    let thread = mix(script.reading.process, header.origin.tid.into());
    let Some(slot) = HINTS.get_ptr_mut(thread as u32 % HINT_SLOTS) else { return };
    // SAFETY: another CPU may write meanwhile, but then the two words do not agree.
    let [hint, check] = unsafe { slot.read_volatile() };
    script.reading.begin(if hint ^ thread == check { hint } else { 0 });
    // Calls side by side, since the frames of nested ones may take only 512 bytes together.
    repeat_on(scratch, script::MAX_STEPS, |it, _| {
        let flow = standalone!(take_step(it));
        if as_loaded(&it.script.identity) != 0 {
            announce(it);
        }
        flow
    });
    let script = &scratch.script;
    if script.reading.hint != hint {
        // SAFETY: as above.
        unsafe { slot.write_volatile([script.reading.hint, script.reading.hint ^ thread]) };
    }
}

/// Index 0 is the section's.
#[inline(always)]
pub fn put(scratch: &mut Scratch, index: usize, words: [u64; 2]) {
    let first = usize::from(scratch.header.kernel_frames) % (MAX_KERNEL_FRAMES + 1);
    let slot = opaque((first + 2 * index) as u64) as usize;
    if slot <= scratch.frames.len() - 2 {
        [scratch.frames[slot], scratch.frames[slot + 1]] = words;
    }
}

#[inline(always)]
fn take_step(scratch: &mut Scratch) -> Flow {
    if depth::is_script_out_of_time(scratch, as_loaded(&scratch.script.reading.count)) {
        scratch.script.status = WalkState::stopped(Stop::OutOfTime);
        return Flow::Break;
    }
    let script = &mut scratch.script;
    let status = match script::step(&mut script.reading, &mut UserMemory) {
        Outcome::Nothing => return Flow::Continue,
        Outcome::End(status) => status,
        Outcome::Found(entry) => match script.reading.next_index() {
            Ok(index) => {
                put(scratch, 1 + index, bytemuck::must_cast(entry));
                note_if_new(&mut scratch.script, entry);
                return Flow::Continue;
            }
            Err(stop) => WalkState::stopped(stop),
        },
    };
    script.status = status;
    Flow::Break
}

#[inline(always)]
fn note_if_new(script: &mut Script, entry: Entry) {
    if !entry.is_frame() {
        return;
    }
    let key = entry.key(script.reading.process);
    if sent_keys(key).is_some_and(|it| !it.contains(&key)) && script.allowance > 0 {
        (script.excerpt.key, script.identity) = (key, entry.address());
    }
}

/// A function counts as sent only once all of it is in the ring buffer.
#[inline(always)]
fn announce(scratch: &mut Scratch) {
    repeat_on(scratch, script::MAX_SPANS, |it, index| standalone!(send_excerpt(it, index)));
    let key = scratch.script.excerpt.key;
    if core::mem::take(&mut scratch.script.identity) != 0
        && let Some(bucket) = sent_keys(key)
    {
        note_sent(scratch, bucket, key);
    }
}

/// The bucket that would have `key`.
#[inline(always)]
pub fn sent_keys(key: u64) -> Option<&'static mut SentBucket> {
    // SAFETY: others may write meanwhile, which at worst has a function announced twice.
    SENT.get_ptr_mut(sent_bucket(key)).map(|bucket| unsafe { &mut *bucket })
}

#[inline(always)]
pub fn note_sent(scratch: &Scratch, bucket: &mut SentBucket, key: u64) {
    // The time picks the victim, so that two functions do not keep evicting each other.
    bucket[(scratch.header.origin.time.nanos >> 10) as usize % bucket.len()] = key;
}

#[inline(always)]
fn send_excerpt(scratch: &mut Scratch, index: u64) -> Flow {
    let script = &mut scratch.script;
    // Userspace looks elsewhere for what cannot be read here.
    let Some(span) = script::span(&mut script.reading, &mut UserMemory, script.identity, index)
    else {
        return Flow::Continue;
    };
    if span.bytes == 0 {
        return Flow::Break;
    }
    let has_room = RECORDS.query(BPF_RB_AVAIL_DATA.into()) <= config!(copy_budget);
    (script.excerpt.address, script.allowance) = (span.address, script.allowance - 64);
    // Bounded anew after each call: 6.1's verifier forgets the bounds of a value spilled across one.
    let bytes = || opaque(as_loaded(&span.bytes)).min(EXCERPT_BYTES as u64);
    let copy = script.excerpt_bytes.as_mut_ptr().cast();
    // SAFETY: the buffer has that much room, and the helper checks the address.
    if unsafe { bpf_probe_read_user(copy, bytes() as u32, span.address as _) } != 0 {
        return Flow::Continue;
    }
    script.allowance -= bytes() as i64;
    let record = core::ptr::from_mut(script).wrapping_byte_add(offset_of!(Script, excerpt));
    // SAFETY: the header is followed by at least that many bytes.
    let is_sent = has_room
        && unsafe {
            let (ring, bytes) = (&raw const RECORDS, size_of::<ExcerptHeader>() as u64 + bytes());
            bpf_ringbuf_output(
                ring.cast_mut().cast(),
                record.cast(),
                bytes,
                BPF_RB_NO_WAKEUP.into(),
            )
        } == 0;
    if !is_sent {
        (script.identity, script.allowance) = (0, 0);
        return Flow::Break;
    }
    scratch.unchecked_bytes += bytes();
    Flow::Continue
}
