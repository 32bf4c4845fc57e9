//! A function, and the three strings that name it.

use bytemuck::{Pod, Zeroable};

use crate::script::{
    entry::mix,
    memory::{Block, Memory, Span},
    reading::{Description, Reading},
    thread_locals::ThreadLocals,
    wanted::{BYTES, MAX_TEXT_BYTES},
};

/// Where one build keeps what we read. What no version has moved is beside its use.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// They have bytes only in a build for threads.
    pub thread_locals: ThreadLocals,
    /// The executor's globals. In such a build, a variable that says where they are among a thread's.
    pub globals: u64,
    /// The start and the end of the function that resumes generators.
    pub resume: [u64; 2],
    /// Among those globals, the pointer to the innermost frame.
    pub current_frame: u16,
    /// In a function that is written in PHP: the number of its instructions and their address.
    pub function_length: u8,
    pub function_code: u8,
    /// Its first and last lines follow.
    pub function_file: u8,
    /// Where a generator has the frame that stands in for those that it delegates through.
    pub generator_stand_in: u8,
    pub unused: [u8; 42],
}

pub const CLASS_NAME: u64 = 8;
pub const STRING_BYTES: u64 = 24;
const IN_C: u8 = 1;
/// All that is read of a function in C, which is smaller than others.
const COMMON_BYTES: u64 = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Name = 1,
    Class = 2,
    File = 4,
}

/// The bits of a guard that say which [`Part`]s it does not cover. BPF cannot fault a page in, and a
/// worker may never touch the names in the cache that it shares.
const UNREAD: u32 = 7;

#[inline(always)]
pub fn is_in_c(function: &Block) -> bool {
    function.field(0) as u8 == IN_C
}

#[inline(always)]
pub fn text(address: u64, string: &Block) -> Span {
    Span { address: address.wrapping_add(STRING_BYTES), bytes: string.word(16).min(MAX_TEXT_BYTES) }
}

impl Layout {
    #[inline(always)]
    pub fn of(description: &Description) -> &Self {
        bytemuck::must_cast_ref(&description.detail)
    }

    #[inline(always)]
    fn function_bytes(&self) -> u64 {
        u64::from(self.function_file) + 16
    }

    #[inline(always)]
    pub fn load(&self, function: u64, block: &mut Block, memory: &mut impl Memory) -> bool {
        memory.load(function, self.function_bytes(), block)
            || memory.load(function, COMMON_BYTES, block) && is_in_c(block)
    }

    /// A string, a class, or 0.
    #[inline(always)]
    pub fn part(&self, part: Part, function: &Block) -> u64 {
        match part {
            Part::Name => function.word(8),
            Part::Class => function.word(16),
            Part::File if is_in_c(function) => 0,
            Part::File => function.word(self.function_file),
        }
    }

    /// The last above the first.
    #[inline(always)]
    pub fn lines(&self, function: &Block) -> u64 {
        if is_in_c(function) { 0 } else { function.word(self.function_file.wrapping_add(8)) }
    }

    /// Changes when another function takes this one's place, as happens with every request. It takes
    /// the [`hash`] of each part.
    #[inline(always)]
    pub fn guard(&self, function: &Block, [name, class, file]: [u64; 3]) -> u32 {
        let unread = !(name & 1 | (class & 1) << 1 | (file & 1) << 2) as u32 & UNREAD;
        mix(mix(mix(self.lines(function), name), class), file) as u32 & !UNREAD | unread
    }
}

/// Odd, or 0 if it cannot be read.
#[inline(never)]
pub fn hash(part: Part, mut address: u64, block: &mut Block, memory: &mut impl Memory) -> u64 {
    if address == 0 {
        return 1;
    }
    if part == Part::Class {
        if !memory.load(address.wrapping_add(CLASS_NAME), 8, block) {
            return 0;
        }
        address = block.word(0);
    }
    if !memory.load(address, STRING_BYTES, block) {
        return 0;
    }
    // Most strings have a hash of their own.
    match block.word(8) {
        0 => block.hash_text(memory, text(address, block)),
        own => own << 1 | 1,
    }
}

mod kind {
    pub const FUNCTION: u32 = 1;
    pub const STRING_POINTER: u32 = 2;
    pub const STRING: u32 = 3;
}

#[inline(always)]
pub fn span(
    reading: &mut Reading,
    memory: &mut impl Memory,
    function: u64,
    index: u64,
) -> Option<Span> {
    let Reading { subject, blocks: [block, _], wanted, .. } = reading;
    let layout = Layout::of(&subject.description);
    if index == 0 {
        wanted.clear();
        layout.load(function, block, memory).then_some(())?;
        let bytes = if is_in_c(block) { COMMON_BYTES } else { layout.function_bytes() };
        wanted.add(kind::FUNCTION, function, bytes);
    }
    let object = wanted.take(index, memory, block)?;
    match object.kind {
        kind::FUNCTION => {
            wanted.add(kind::STRING, layout.part(Part::Name, block), STRING_BYTES);
            wanted.add(kind::STRING, layout.part(Part::File, block), STRING_BYTES);
            let class = layout.part(Part::Class, block);
            if class != 0 {
                wanted.add(kind::STRING_POINTER, class.wrapping_add(CLASS_NAME), 8);
            }
        }
        kind::STRING_POINTER => wanted.add(kind::STRING, block.word(0), STRING_BYTES),
        kind::STRING => {
            let text = text(object.address, block);
            wanted.add(BYTES, text.address, text.bytes);
        }
        _ => {}
    }
    Some(object.span())
}
