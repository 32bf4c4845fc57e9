//! Finds the blob of code that holds an address.

use super::{
    layout::Field,
    state::{Heap, Kind, MAX_HEAPS, parts},
};
use crate::{
    opaque,
    script::{
        entry::mix,
        memory::{Memory, PAGE_BYTES},
        reading::Reading,
    },
};

/// Each goes back at most 254 segments, so this reaches the start of a blob of 512 KiB or more.
const MAX_HOPS: usize = 32;
const FREE_SEGMENT: u8 = 0xff;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub enum Search {
    Found,
    Elsewhere,
    NoBlob,
    Unreadable,
}

/// Whether the address is known to be in the code cache. It reads no memory.
#[inline(always)]
pub fn claims(reading: &mut Reading, address: u64) -> bool {
    parts(reading).1.has_code_at(address)
}

/// Sets the blob and its kind and, unless that is the interpreter, its header.
#[inline(always)]
pub fn find(reading: &mut Reading, memory: &mut impl Memory, address: u64) -> Search {
    let key = mix(reading.process, address);
    let (_, jvm, recall) = parts(reading);
    if jvm.interprets_at(address) {
        (jvm.blob, jvm.kind) = (jvm.interpreter[0], Kind::INTERPRETER);
        return Search::Found;
    }
    if let Some([blob_and_kind, name]) = recall.get(key) {
        (jvm.blob, jvm.kind) = (blob_and_kind & !7, Kind(blob_and_kind & 7));
        if read_header(reading, memory, address) == Search::Found {
            let (layout, jvm, _) = parts(reading);
            if layout.blob_name.of(&jvm.header) == name {
                return Search::Found;
            }
        }
    }
    if !claims(reading, address) {
        read_heaps(reading, memory);
    }
    let mut search = follow_map(reading, memory, address);
    if search == Search::Found {
        search = read_header(reading, memory, address);
    }
    if search == Search::Found { classify(reading, memory, key) } else { search }
}

#[inline(never)]
fn read_heaps(reading: &mut Reading, memory: &mut impl Memory) -> bool {
    let (layout, jvm, _) = parts(reading);
    let (mut list, mut count) = (layout.heaps, 1);
    if layout.has_one_heap == 0 {
        if !memory.copy(list, 8, &mut jvm.spare)
            || !memory.copy(jvm.spare[0], layout.list_data.end().into(), &mut jvm.header)
        {
            return false;
        }
        (list, count) = (layout.list_data.of(&jvm.header), layout.list_length.of(&jvm.header));
    }
    for index in 0..MAX_HEAPS {
        if index as u64 >= count
            || !memory.copy(list.wrapping_add(8 * index as u64), 8, &mut jvm.spare)
            || !memory.copy(jvm.spare[0], layout.heap_shift.end().into(), &mut jvm.header)
        {
            return false;
        }
        let of = |field: Field| field.of(&jvm.header);
        let (start, map, shift) =
            (of(layout.heap_start), of(layout.heap_map), of(layout.heap_shift));
        jvm.heaps[index] =
            Heap { start, bytes: of(layout.heap_end).wrapping_sub(start), map, shift: shift % 64 };
    }
    true
}

#[inline(never)]
fn follow_map(reading: &mut Reading, memory: &mut impl Memory, address: u64) -> Search {
    let (layout, jvm, _) = parts(reading);
    let holds = |heap: &Heap| address.wrapping_sub(heap.start) < heap.bytes;
    let Some(index) = jvm.heaps.iter().position(holds) else { return Search::Elsewhere };
    let Some(heap) = jvm.heaps.get(opaque(index as u64) as usize) else { return Search::Elsewhere };
    let (start, map, shift) = (heap.start, heap.map, heap.shift % 64);
    let mut segment = address.wrapping_sub(start) >> shift;
    for _ in 0..MAX_HOPS {
        if !memory.copy(map.wrapping_add(segment), 1, &mut jvm.spare) {
            return Search::Unreadable;
        }
        match jvm.spare[0] as u8 {
            0 => {
                jvm.blob =
                    start.wrapping_add(segment << shift).wrapping_add(layout.block_bytes.into());
                return Search::Found;
            }
            FREE_SEGMENT => break,
            back => segment = segment.wrapping_sub(back.into()),
        }
    }
    Search::NoBlob
}

#[inline(never)]
fn read_header(reading: &mut Reading, memory: &mut impl Memory, address: u64) -> Search {
    let (layout, jvm, _) = parts(reading);
    let (block, bytes) =
        (jvm.blob.wrapping_sub(layout.block_bytes.into()), layout.header_bytes.into());
    // A stub's header is shorter than a method's, and may be the last thing in its heap.
    if !memory.copy(block, bytes, &mut jvm.header)
        && !memory.copy(block, bytes.min(PAGE_BYTES - block % PAGE_BYTES), &mut jvm.header)
    {
        return Search::Unreadable;
    }
    let is_inside = address.wrapping_sub(jvm.blob) < layout.blob_size.of(&jvm.header);
    if is_inside && layout.block_used.of(&jvm.header) == 1 { Search::Found } else { Search::NoBlob }
}

/// Only a blob's name tells its kind in all versions.
#[inline(never)]
fn classify(reading: &mut Reading, memory: &mut impl Memory, key: u64) -> Search {
    const fn word(text: &[u8; 8]) -> u64 {
        u64::from_le_bytes(*text)
    }
    let (layout, jvm, recall) = parts(reading);
    let name = layout.blob_name.of(&jvm.header);
    if !memory.copy(name, 24, &mut jvm.spare) {
        return Search::Unreadable;
    }
    let begins = |text| jvm.spare[0] == word(text);
    jvm.kind = if begins(b"nmethod\0") || begins(b"native n") {
        Kind::METHOD
    } else if begins(b"vtable c") || begins(b"InlineCa") {
        Kind::DISPATCH
    } else if begins(b"I2C/C2I ") || begins(b"MethodHa") {
        Kind::ADAPTER
    } else if begins(b"StubRout") && jvm.spare[2] == word(b"ntinuati") {
        Kind::CONTINUATION
    } else if begins(b"Interpre") {
        jvm.interpreter = [jvm.blob, layout.blob_size.of(&jvm.header)];
        Kind::INTERPRETER
    } else {
        Kind::STUB
    };
    recall.put(key, [jvm.blob | jvm.kind.0, name]);
    Search::Found
}
