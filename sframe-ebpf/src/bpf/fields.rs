//! Reads a hit's fields, tests them and sends them.

use core::mem::offset_of;

use aya_ebpf::{
    bindings::BPF_RB_NO_WAKEUP,
    helpers::{bpf_ringbuf_output, generated},
};
use sframe_common::{
    opaque,
    probe::{
        Fields, Hit, Locator, MAX_FIELDS, Probe, TEXT_BYTES, TEXT_STARTS, context, filter, space,
        text,
    },
    record::kind,
    scratch::Scratch,
};

use super::{
    claim::fetch_add,
    maps::{RECORDS, as_loaded},
    repeat::{Flow, repeat},
};

const _: () = assert!(offset_of!(Hit, texts) == offset_of!(Hit, fields) + size_of::<Fields>());

/// The most that the kernel lets a loop take. Only a pattern that repeats itself comes near it.
const MAX_STEPS: u32 = 1 << 23;

struct Reading<'a> {
    probe: &'a Probe,
    hit: &'a mut Hit,
    context: u64,
}

#[inline(always)]
pub fn copy_context(context: u64, probe: &Probe, hit: &mut Hit) {
    let bytes = opaque(probe.context_bytes.into()).min(context::RECORD_BYTES.into()) as u32;
    // SAFETY: there is that much room, and the helper checks the address.
    unsafe {
        generated::bpf_probe_read_kernel(hit.context.as_mut_ptr().cast(), bytes, context as _)
    };
}

/// Reads the fields, from the copy of the context that is at that address.
#[inline(always)]
pub fn pass_filter(context: u64, probe: &Probe, hit: &mut Hit) -> bool {
    hit.text_bytes = 0;
    probe.filter.begin(hit);
    let mut reading = Reading { probe, hit, context };
    repeat(probe.field_count.into(), read_field, &mut reading);
    repeat(MAX_STEPS, test, &mut reading);
    as_loaded(&reading.hit.test) == filter::ACCEPT.into()
}

extern "C" fn test(_: u64, reading: &mut Reading) -> Flow {
    if reading.probe.filter.step(reading.hit) { Flow::Continue } else { Flow::Break }
}

extern "C" fn read_field(index: u64, reading: &mut Reading) -> Flow {
    let locator = &reading.probe.fields[opaque(index) as usize % MAX_FIELDS];
    let offset = opaque(locator.offset.into()) as usize % context::BYTES;
    // SAFETY: the copy has a word to spare, and BPF loads from any address.
    let word = unsafe { reading.hit.context.as_ptr().byte_add(offset).read_volatile() };
    let mut word = word.wrapping_add(locator.addend);
    if locator.is_address != 0 {
        let (address, bytes) = (word, opaque((7 - locator.unused_bits % 64 / 8).into()) % 8 + 1);
        // SAFETY: at most 8 bytes are written, and zeros if the read fails.
        unsafe {
            generated::bpf_probe_read_user((&raw mut word).cast(), bytes as u32, address as _)
        };
    }
    let mut value = locator.widen(word);
    if locator.text_bytes != 0 {
        value = read_text(value, locator, reading);
    }
    reading.hit.fields.values[opaque(index) as usize % MAX_FIELDS] = value;
    Flow::Continue
}

#[inline(always)]
fn read_text(mut address: u64, locator: &Locator, reading: &mut Reading) -> u64 {
    if locator.text_space == space::RECORD {
        address = address.wrapping_add(reading.context);
    }
    if address == 0 {
        return text::NULL;
    }
    let start = opaque(reading.hit.text_bytes);
    if start > TEXT_STARTS as u64 {
        return text::UNREADABLE;
    }
    let into = reading.hit.texts.as_mut_ptr().wrapping_add(start as usize).cast();
    let room = opaque(locator.text_bytes.into()).min(TEXT_BYTES as u64) as u32;
    // SAFETY: there is that much room, and the helpers check the address.
    let bytes = unsafe {
        if locator.text_space != space::USER && address >> 56 == 0xff {
            generated::bpf_probe_read_kernel_str(into, room, address as _)
        } else {
            generated::bpf_probe_read_user_str(into, room, address as _)
        }
    };
    if bytes <= 0 {
        return text::UNREADABLE;
    }
    reading.hit.text_bytes = start + bytes as u64;
    text::READ + start
}

/// False if they were lost, and the sample with them.
#[inline(always)]
pub fn send(scratch: &mut Scratch) -> bool {
    let fields = &mut scratch.hit.fields;
    (fields.kind, fields.origin) = (kind::FIELDS.into(), as_loaded(&scratch.header.origin));
    let texts = opaque(scratch.hit.text_bytes).min((TEXT_STARTS + TEXT_BYTES) as u64);
    let bytes = size_of::<Fields>() as u64 + texts;
    let record = (&raw mut scratch.hit).wrapping_byte_add(offset_of!(Hit, fields));
    // SAFETY: the fields are followed by at least that much text.
    let failed = unsafe {
        let ring = (&raw const RECORDS).cast_mut().cast();
        bpf_ringbuf_output(ring, record.cast(), bytes, BPF_RB_NO_WAKEUP.into()) != 0
    };
    scratch.unchecked_bytes += bytes;
    if failed {
        fetch_add(&mut scratch.counters.lost, 1);
    }
    !failed
}
