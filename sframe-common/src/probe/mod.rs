//! What a probe reads and does at a hit.

pub mod calls;
pub mod filter;
pub mod glob;
mod hit;

use bytemuck::{Pod, Zeroable};

use self::filter::Filter;
pub use self::hit::{Fields, Hit, MAX_FIELDS, TEXT_BYTES, TEXT_STARTS, context, text};

/// The bits of [`Probe::actions`]. Without any of the first three, the probe is a hit by itself.
pub mod action {
    /// A call begins. Its end is this probe's hit.
    pub const OPENS: u32 = 1;
    pub const CLOSES: u32 = 1 << 1;
    /// The first argument is a block that is given back.
    pub const RELEASES: u32 = 1 << 2;
    /// The function can jump to its own start, which begins no new call.
    pub const LOOPS: u32 = 1 << 3;
    /// The stack can move, so a call is known by its goroutine and its depth.
    pub const IN_GO: u32 = 1 << 4;
    /// The probe is where the call returns to, rather than on its last instruction.
    pub const HAS_RETURNED: u32 = 1 << 5;
    /// A thread has one such call at a time. Those that it makes inside are ignored.
    pub const OUTERMOST: u32 = 1 << 6;
    /// The fields are those of [`Block::FIELDS`](super::calls::Block::FIELDS).
    pub const ALLOCATES: u32 = 1 << 7;
    pub const IS_TIMED: u32 = 1 << 8;
    /// The fields go to userspace, ahead of the sample.
    pub const SHOWS_FIELDS: u32 = 1 << 9;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Probe {
    pub hits: u64,
    /// A timed call that takes fewer nanoseconds gets no sample.
    pub slower: u64,
    /// The number by which samples know it. One probe of a user's can take several of ours.
    pub label: u32,
    pub actions: u32,
    /// How much of the context is copied.
    pub context_bytes: u16,
    /// For one that closes calls: the register that has their result, as a word of the context.
    pub result_word: u16,
    pub field_count: u16,
    /// The field that is the sample's value, if there is one of this number.
    pub value_field: u16,
    pub fields: [Locator; MAX_FIELDS],
    pub filter: Filter,
}

/// Where a field is: a word of the context, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Locator {
    pub addend: u64,
    pub offset: u16,
    /// The most that is read of the text to which the number leads. 0 if the field is the number.
    pub text_bytes: u16,
    /// One of [`space`].
    pub text_space: u8,
    /// The sum is the number's address in user memory.
    pub is_address: u8,
    /// The bits above the number's own.
    pub unused_bits: u8,
    /// One of [`sign`].
    pub sign: u8,
}

/// What the address of a text means.
pub mod space {
    /// A program chose it, so it must not lead into the kernel.
    pub const USER: u8 = 0;
    pub const ANY: u8 = 1;
    /// It counts from the start of a tracepoint's record.
    pub const RECORD: u8 = 2;
}

pub mod sign {
    pub const UNSIGNED: u8 = 0;
    pub const SIGNED: u8 = 1;
    /// A register of no known type. An `int` leaves its upper half 0, so what is within 2^24 below
    /// 2^32 is taken for a negative one.
    pub const UNKNOWN: u8 = 2;
}

impl Locator {
    pub const fn at(offset: u16) -> Self {
        Self {
            addend: 0,
            offset,
            text_bytes: 0,
            text_space: space::USER,
            is_address: 0,
            unused_bits: 0,
            sign: sign::UNSIGNED,
        }
    }

    pub const fn constant(addend: u64) -> Self {
        Self { addend, ..Self::at(context::ZERO) }
    }

    /// The number in the low bits of `word`.
    #[inline(always)]
    pub fn widen(&self, word: u64) -> u64 {
        let unused_bits = u32::from(self.unused_bits % 64);
        match self.sign {
            sign::SIGNED => ((word << unused_bits) as i64 >> unused_bits) as u64,
            sign::UNKNOWN if word >> 24 == 0xff => word as i32 as u64,
            _ => word << unused_bits >> unused_bits,
        }
    }
}
