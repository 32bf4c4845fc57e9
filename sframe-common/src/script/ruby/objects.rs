//! A function's body, and the objects that name it.

use super::layout::Layout;
use crate::{
    opaque,
    script::{
        entry::mix,
        memory::{Block, Memory, Span},
        reading::Memo,
        wanted::{BYTES, MAX_TEXT_BYTES, Object, Wanted},
    },
};

/// Marks the identity of a method in C, which is the number of its name's symbol.
pub const C_METHOD: u64 = 1 << 62;

pub const BODY_KIND: u8 = 0;
pub const BODY_LENGTH: u8 = 4;
pub const BODY_CODE: u8 = 8;
pub const BODY_PATH: u8 = 64;
pub const BODY_LABEL: u8 = 80;
/// Three words with its first line, and the lines and columns of both its ends.
const BODY_PLACE: u8 = 88;
const METHOD_BODY: u32 = 1;

pub const STRING_BYTES: u64 = 32;
pub const ARRAY_BYTES: u64 = 40;
pub const LINE_BYTES: u64 = 12;
/// The texts of so many symbols are in one array, each beside its symbol.
const SYMBOLS_AN_ARRAY: u64 = 512;

/// An index of lines has the ranks of its first positions, 9 to a word. Blocks of bits follow.
pub const RANKED_POSITIONS: u64 = 54;
pub const RANKS_A_WORD: u64 = 9;
pub const BLOCK_POSITIONS: u64 = 512;
pub const INDEX_BLOCK_BYTES: u64 = 80;

const TYPE_BITS: u64 = 0x1f;
const CLASS: u64 = 2;
const MODULE: u64 = 3;
const STRING: u64 = 5;
const ARRAY: u64 = 7;
/// A string with this has its text elsewhere, an array has its elements inline, and a class is one
/// object's own.
const FIRST_FLAG: u64 = 1 << 13;
/// The text is a constant in a file.
const STATIC_TEXT: u64 = 1 << 30;

impl Layout {
    #[inline(always)]
    pub fn body_bytes(&self) -> u64 {
        u64::from(self.body_lines) + 32
    }

    #[inline(always)]
    pub fn class_bytes(&self) -> u64 {
        u64::from(self.class_name) + 8
    }

    /// Nothing unless the object at `address` is a string.
    #[inline(always)]
    pub fn text(&self, address: u64, string: &Block) -> Option<Span> {
        let flags = string.word(0);
        let (address, bytes) = match flags & FIRST_FLAG {
            0 if self.has_short_strings != 0 => (address.wrapping_add(16), flags >> 14 & 31),
            0 => (address.wrapping_add(24), string.word(16)),
            _ => (string.word(24), string.word(16)),
        };
        (flags & TYPE_BITS == STRING).then_some(Span { address, bytes: bytes.min(MAX_TEXT_BYTES) })
    }

    /// The address of an element, or 0 unless the object at `address` is an array that has it.
    #[inline(always)]
    pub fn element(&self, address: u64, array: &Block, index: u64) -> u64 {
        let flags = array.word(0);
        let (first, length) = match flags & FIRST_FLAG {
            0 => (array.word(32), array.word(16)),
            _ => (address.wrapping_add(16), flags >> 15 & u64::from(self.array_length_mask)),
        };
        let has_it = flags & TYPE_BITS == ARRAY && index < length;
        if has_it { first.wrapping_add(8 * index) } else { 0 }
    }

    /// The string of a class's name, and the object whose own class it is. Either may be 0.
    #[inline(always)]
    pub fn class(&self, class: &Block) -> (u64, u64) {
        match class.word(0) & (TYPE_BITS | FIRST_FLAG) {
            it if it == CLASS | FIRST_FLAG => (0, class.word(self.class_attached)),
            it if it == CLASS || it & TYPE_BITS == MODULE => (class.word(self.class_name), 0),
            _ => (0, 0),
        }
    }

    /// A body's table of lines, and the index from positions to its entries.
    #[inline(always)]
    pub fn lines(&self, body: &Block) -> [Span; 2] {
        let at = |offset: u8| self.body_lines.wrapping_add(offset);
        let positions = u64::from(body.field(BODY_LENGTH));
        let ranks = positions.min(RANKED_POSITIONS).div_ceil(RANKS_A_WORD);
        let blocks = positions.saturating_sub(RANKED_POSITIONS).div_ceil(BLOCK_POSITIONS);
        [
            Span { address: body.word(at(0)), bytes: LINE_BYTES * u64::from(body.field(at(16))) },
            Span { address: body.word(at(24)), bytes: 8 * ranks + INDEX_BLOCK_BYTES * blocks },
        ]
    }
}

/// Where a symbol's text is: in the outer array, and then in the inner one.
#[inline(always)]
pub const fn symbol_indices(identity: u64) -> [u64; 2] {
    let number = identity as u32 as u64;
    [number / SYMBOLS_AN_ARRAY, number % SYMBOLS_AN_ARRAY * 2]
}

/// Of a string, or of a path, which can be an array that begins with one. 0 if it cannot be read.
#[inline(never)]
fn hash(
    layout: &Layout,
    object: u64,
    block: &mut Block,
    memo: &mut Memo,
    memory: &mut impl Memory,
) -> u64 {
    if let Some([hash, _]) = memo.get(object) {
        return hash;
    }
    if !memory.load(object, ARRAY_BYTES, block) {
        return 0;
    }
    let mut string = object;
    if block.word(0) & TYPE_BITS == ARRAY {
        // One of two elements has them inline. Each function has its own, but they share the string.
        string = block.word(16);
        if let Some([hash, _]) = memo.get(string) {
            return hash;
        }
        if !memory.load(string, STRING_BYTES, block) {
            return 0;
        }
    }
    let Some(text) = layout.text(string, block) else { return 0 };
    // A forked child may not have touched the constant's page, and BPF cannot fault that in.
    let is_constant = block.word(0) & STATIC_TEXT != 0;
    let hash = opaque(if is_constant { text.address | 1 } else { block.hash_text(memory, text) });
    memo.put(string, [hash, 0]);
    hash
}

/// Changes when another function takes the place of the body in `blocks[0]`. A successor's strings
/// often get the old addresses. But a method's name is never freed.
#[inline(always)]
pub fn guard(
    layout: &Layout,
    [body, object]: &mut [Block; 2],
    memo: &mut Memo,
    memory: &mut impl Memory,
) -> Option<u32> {
    let path = hash(layout, body.word(BODY_PATH), object, memo, memory);
    let label = match body.field(BODY_KIND) {
        METHOD_BODY => body.word(BODY_LABEL),
        _ => hash(layout, body.word(BODY_LABEL), object, memo, memory),
    };
    let place =
        mix(mix(body.word(BODY_PLACE), body.word(BODY_PLACE + 8)), body.word(BODY_PLACE + 16));
    let guard = mix(mix(mix(mix(place, body.word(BODY_KIND)), body.word(BODY_CODE)), label), path);
    (label != 0 && path != 0).then_some(guard as u32)
}

/// One body can be the method of several classes.
#[inline(always)]
pub const fn owned_guard(guard: u32, owner: u64) -> u32 {
    mix(guard as u64, owner) as u32
}

/// What a wanted object is. Of those that lead to a symbol's text, each leads to the next.
mod kind {
    pub const BODY: u32 = 1;
    pub const CLASS: u32 = 2;
    pub const PATH: u32 = 3;
    pub const ALL_SYMBOLS_POINTER: u32 = 4;
    pub const ALL_SYMBOLS: u32 = 5;
    pub const SOME_SYMBOLS_POINTER: u32 = 6;
    pub const SOME_SYMBOLS: u32 = 7;
    pub const STRING_POINTER: u32 = 8;
    pub const STRING: u32 = 9;
}

#[inline(always)]
pub(super) fn want_first(layout: &Layout, identity: u64, owner: u64, wanted: &mut Wanted) {
    wanted.clear();
    wanted.add(kind::CLASS, owner, layout.class_bytes());
    match identity & C_METHOD {
        0 => wanted.add(kind::BODY, identity, layout.body_bytes()),
        _ => wanted.add(kind::ALL_SYMBOLS_POINTER, layout.symbols, 8),
    }
}

/// Adds those that `object`, which is in `block`, leads to.
#[inline(never)]
pub(super) fn want_more(
    layout: &Layout,
    identity: u64,
    object: &Object,
    block: &Block,
    wanted: &mut Wanted,
) {
    let _verifier = crate::NoResult;
    match object.kind {
        BYTES => {}
        kind::BODY => {
            wanted.add(kind::STRING, block.word(BODY_LABEL), STRING_BYTES);
            wanted.add(kind::PATH, block.word(BODY_PATH), ARRAY_BYTES);
            let [table, index] = layout.lines(block);
            wanted.add(BYTES, table.address, table.bytes);
            wanted.add(BYTES, index.address, index.bytes);
        }
        kind::CLASS => {
            let (name, attached) = layout.class(block);
            wanted.add(kind::STRING, name, STRING_BYTES);
            wanted.add(kind::CLASS, attached, layout.class_bytes());
        }
        kind::PATH if block.word(0) & TYPE_BITS == ARRAY => {
            wanted.add(kind::STRING, block.word(16), STRING_BYTES);
        }
        kind::PATH | kind::STRING => {
            if let Some(text) = layout.text(object.address, block) {
                wanted.add(BYTES, text.address, text.bytes);
            }
        }
        kind::ALL_SYMBOLS | kind::SOME_SYMBOLS => {
            let [outer, inner] = symbol_indices(identity);
            let index = if object.kind == kind::ALL_SYMBOLS { outer } else { inner };
            wanted.add(object.kind + 1, layout.element(object.address, block, index), 8);
        }
        kind::ALL_SYMBOLS_POINTER | kind::SOME_SYMBOLS_POINTER | kind::STRING_POINTER => {
            wanted.add(object.kind + 1, block.word(0), ARRAY_BYTES);
        }
        _ => {}
    }
}
