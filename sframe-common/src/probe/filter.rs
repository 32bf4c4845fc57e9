//! A condition on a hit's fields, as tests that lead to each other.

use bytemuck::{Pod, Zeroable};

use super::{
    glob::Matching,
    hit::{Hit, MAX_FIELDS, text},
};
use crate::opaque;

pub const MAX_TESTS: usize = 32;
/// Of all patterns together.
pub const MAX_TOKENS: usize = 1024;
/// The two ends to which tests lead.
pub const ACCEPT: u8 = MAX_TESTS as u8;
pub const REJECT: u8 = ACCEPT + 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Filter {
    pub first: u64,
    pub tests: [Test; MAX_TESTS],
    pub tokens: [u16; MAX_TOKENS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Test {
    /// The right side, unless that is a field. For a pattern, its first token.
    pub constant: u64,
    pub left: u16,
    /// No field has the number of a constant.
    pub right: u16,
    /// One of [`comparison`].
    pub comparison: u8,
    pub is_signed: u8,
    pub if_true: u8,
    pub if_false: u8,
}

/// The others are these with their ends swapped.
pub mod comparison {
    pub const EQUAL: u8 = 0;
    pub const LESS: u8 = 1;
    pub const GREATER: u8 = 2;
    pub const SHARES_BITS: u8 = 3;
    pub const MATCHES: u8 = 4;
}

impl Filter {
    #[inline(always)]
    pub fn begin(&self, hit: &mut Hit) {
        (hit.test, hit.matching) = (self.first, Matching::default());
    }

    /// False once the hit has reached an end.
    #[inline(always)]
    pub fn step(&self, hit: &mut Hit) -> bool {
        let Some(test) = self.tests.get(opaque(hit.test) as usize) else { return false };
        let field = |number: u16| hit.fields.values[opaque(number.into()) as usize % MAX_FIELDS];
        let left = field(test.left);
        let right =
            if usize::from(test.right) < MAX_FIELDS { field(test.right) } else { test.constant };
        // With their top bits flipped, signed numbers are in the order of unsigned ones.
        let flip = u64::from(test.is_signed) << 63;
        let holds = match test.comparison {
            comparison::EQUAL => left == right,
            comparison::LESS => left ^ flip < right ^ flip,
            comparison::GREATER => left ^ flip > right ^ flip,
            comparison::SHARES_BITS => left & right != 0,
            _ if left < text::READ => false,
            _ => {
                let index = |start: u64, at: u32| opaque(start.wrapping_add(at.into())) as usize;
                let tokens = |at| self.tokens[index(right, at) % MAX_TOKENS];
                let text = |at| hit.texts.get(index(left - text::READ, at)).copied().unwrap_or(0);
                let Some(matches) = hit.matching.step(tokens, text) else { return true };
                hit.matching = Matching::default();
                matches
            }
        };
        hit.test = if holds { test.if_true } else { test.if_false }.into();
        true
    }
}
