//! Matches text against wildcards, a step at a time, as a BPF loop needs it.

use bytemuck::{Pod, Zeroable};

/// A pattern's tokens are bytes, and these.
pub mod token {
    /// `*`
    pub const ANY: u16 = 256;
    /// `?`: one character of UTF-8.
    pub const ONE: u16 = 257;
    pub const END: u16 = 258;
}

/// A step is a call in BPF, so one passes over several bytes that cannot start a match.
const SKIPPED_IN_A_STEP: usize = 12;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Matching {
    token: u32,
    byte: u32,
    /// Where to try again, after the latest `*`. 0 before the first.
    retried_token: u32,
    retried_byte: u32,
}

impl Matching {
    /// Gives the answer once there is one. The text ends in a NUL.
    #[inline(always)]
    pub fn step(&mut self, tokens: impl Fn(u32) -> u16, text: impl Fn(u32) -> u8) -> Option<bool> {
        let (wanted, byte) = (tokens(self.token), text(self.byte));
        if wanted == token::ANY {
            self.token += 1;
            (self.retried_token, self.retried_byte) = (self.token, self.byte);
            return (tokens(self.token) == token::END).then_some(true);
        }
        if byte == 0 {
            return Some(wanted == token::END);
        }
        // After a `*`, another try can start in the middle of a character.
        let is_stray = self.byte == self.retried_byte && byte & 0xc0 == 0x80;
        if wanted == byte.into() || (wanted == token::ONE && !is_stray) {
            self.byte += 1;
            let is_mid_character = wanted == token::ONE && text(self.byte) & 0xc0 == 0x80;
            self.token += u32::from(!is_mid_character);
        } else if self.retried_token == 0 {
            return Some(false);
        } else {
            let first = tokens(self.retried_token);
            for _ in 0..SKIPPED_IN_A_STEP {
                self.retried_byte += 1;
                let next = text(self.retried_byte);
                if next == 0 || first == next.into() || first >= token::ANY {
                    break;
                }
            }
            (self.token, self.byte) = (self.retried_token, self.retried_byte);
        }
        None
    }
}
