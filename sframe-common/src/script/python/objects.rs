//! A code object, and the three objects that name it.

use super::layout::Layout;
use crate::{
    opaque,
    script::{
        entry::mix,
        memory::{BLOCK_BYTES, Block, Memory, PAGE_BYTES, Span},
        reading::Reading,
        wanted::EXCERPT_BYTES,
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Name = 1,
    File = 2,
    Lines = 4,
}

/// The bits of a guard that say which [`Part`]s it does not cover. BPF cannot fault a page in, and
/// the names of frozen modules may lie in one that nothing has touched.
const UNREAD: u32 = 7;
const MAX_LENGTH: u64 = 1 << 28;

impl Part {
    #[inline(always)]
    pub fn in_code(self, layout: &Layout, code: &Block) -> u64 {
        code.word(match self {
            Self::Name => layout.code_name,
            Self::File => layout.code_file,
            Self::Lines => layout.code_lines,
        })
    }

    #[inline(always)]
    pub fn header_bytes(layout: &Layout) -> u64 {
        layout.text_ascii_data.min(layout.bytes_data + 8).into()
    }
}

/// Where an object's content starts and ends, from its address. A subclass of `str` has a pointer.
#[inline(always)]
pub fn extent(layout: &Layout, part: Part, object: &Block) -> (u64, u64) {
    let length = object.word(layout.object_length).min(MAX_LENGTH);
    let state = |bit: u8| u64::from(object.field(layout.text_state)) >> (bit % 32);
    let (start, bytes) = if part == Part::Lines {
        (layout.bytes_data, length)
    } else if state(layout.text_compact_bit) & 1 == 0 {
        (layout.text_wide_data, 8)
    } else if state(layout.text_ascii_bit) & 1 == 1 {
        (layout.text_ascii_data, length)
    } else {
        (layout.text_wide_data, length * (state(layout.text_width_bit) & 7))
    };
    (start.into(), u64::from(start) + bytes)
}

/// Changes when another function takes the place of the code object in `blocks[0]`. That happens at
/// once, and the successor's name and file often get the old addresses too. So unless the code has a
/// number, their text is hashed. `like` is a guard whose gaps this one gets too, or 0. `last_file`
/// is the last file that was hashed, and its hash.
#[inline(always)]
pub fn guard(
    layout: &Layout,
    [code, object]: &mut [Block; 2],
    memory: &mut impl Memory,
    like: u32,
    last_file: &mut [u64; 2],
) -> u32 {
    let file = Part::File.in_code(layout, code);
    let (name, lines) = (Part::Name.in_code(layout, code), Part::Lines.in_code(layout, code));
    let version = if layout.code_version == 0 { 0 } else { code.field(layout.code_version) };
    let numbers = u64::from(version) << 32 | u64::from(code.field(layout.code_first_line));
    let hash = mix(mix(mix(numbers, name), file), lines);
    if version != 0 {
        return hash as u32 & !UNREAD;
    }
    let mut content = |part: Part, address| match like & part as u32 {
        0 => hash_content(layout, part, address, object, memory),
        _ => 0,
    };
    if last_file[0] != file {
        *last_file = [file, content(Part::File, file)];
    }
    let (name, file, lines) =
        (content(Part::Name, name), last_file[1], content(Part::Lines, lines));
    let unread = !(name & 1 | (file & 1) << 1 | (lines & 1) << 2) as u32 & UNREAD;
    mix(mix(mix(hash, name), file), lines) as u32 & !UNREAD | unread
}

/// Of the length and the first block. Odd, or 0 if it cannot be read.
#[inline(never)]
fn hash_content(
    layout: &Layout,
    part: Part,
    address: u64,
    object: &mut Block,
    memory: &mut impl Memory,
) -> u64 {
    let loaded =
        (PAGE_BYTES - address % PAGE_BYTES).min(BLOCK_BYTES).max(Part::header_bytes(layout));
    if !memory.load(address, loaded, object) {
        return 0;
    }
    let (start, end) = extent(layout, part, object);
    // The rest of the last word is padding, which stays as it is while the object lives.
    let needed = end.min(BLOCK_BYTES).next_multiple_of(8);
    if needed > loaded && !memory.load(address, needed, object) {
        return 0;
    }
    let (mut hash, mut offset) = (end, start);
    for _ in 0..BLOCK_BYTES / 8 {
        if offset >= needed {
            break;
        }
        hash = mix(hash, object.word(opaque(offset) as u8));
        offset = opaque(offset + 8);
    }
    hash | 1
}

#[inline(always)]
pub fn span(
    reading: &mut Reading,
    memory: &mut impl Memory,
    code: u64,
    index: u64,
) -> Option<Span> {
    let (layout, block) = (Layout::of(&reading.subject.description), &mut reading.blocks[0]);
    let own = Span { address: code, bytes: layout.code_bytes.into() };
    if index == 0 {
        return Some(own);
    }
    // The table of lines comes last, in as many pieces as it takes.
    let (part, skipped) = match index {
        1 => (Part::Name, 0),
        2 => (Part::File, 0),
        _ => (Part::Lines, (index - 3) * EXCERPT_BYTES as u64),
    };
    let missing = (part == Part::Lines).then_some(Span { address: 0, bytes: 0 });
    if !memory.load(code, own.bytes, block) {
        return missing;
    }
    let address = part.in_code(layout, block);
    if !memory.load(address, Part::header_bytes(layout), block) {
        return missing;
    }
    let bytes = extent(layout, part, block).1.max(Part::header_bytes(layout)).next_multiple_of(8);
    Some(Span { address: address.wrapping_add(skipped), bytes: bytes.saturating_sub(skipped) })
}
