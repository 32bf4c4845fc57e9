//! The commonest rules, in 15 bits. A row holds one of these in place of a rule's number.
//!
//! ```text
//! bits 13, 14  the source: SFrame, .eh_frame, .debug_frame or Go's table
//! bits 6..13   the frame's size: the CFA's offset, in words on x86_64 and pairs of words on arm64
//! x86_64       bits 3..6 say where rbp is, and bits 0..3 rbx. A size of 0 means rbp + 16.
//! arm64        bit 5 says whether the CFA goes by x29 rather than SP. Bits 0..5 say how many pairs
//!              of words above that register the frame record is.
//! ```

use crate::{
    arch::{Arch, Machine},
    packed::{Form, PackedRule, action, place},
    rule::Source,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct ShortRule(pub u16);

const FIRST_SOURCE: u8 = Source::SFrame as u8;

// Where an x86_64 register is. The codes between stand for the slots below the return address.
const UNCHANGED: u32 = 0;
const UNKNOWN: u32 = 7;

impl ShortRule {
    /// `None` unless expanding the result gives exactly `rule`.
    #[inline]
    pub fn of(arch: &Arch, rule: &PackedRule) -> Option<Self> {
        let by_fp = rule.cfa.register() == arch.fp;
        let (size, saved) = match arch.machine {
            Machine::X86_64 => {
                let code = |form: Form, offset: i32| match form.kind() {
                    place::UNCHANGED => UNCHANGED,
                    place::AT_CFA => (offset / -8 - 1) as u32 & 7,
                    _ => UNKNOWN,
                };
                let saved =
                    code(rule.fp, rule.fp_offset) << 3 | code(rule.bx, rule.bx_offset.into());
                (if by_fp { 0 } else { rule.cfa_offset / 8 }, saved)
            }
            Machine::Aarch64 => {
                let record = (rule.cfa_offset.wrapping_add(rule.fp_offset) / 16) as u32 & 31;
                (rule.cfa_offset / 16, u32::from(by_fp) << 5 | record)
            }
        };
        let source = u32::from(rule.source_code().wrapping_sub(FIRST_SOURCE)) & 3;
        let short = Self((source << 13 | (size as u32 & 127) << 6 | saved) as u16);
        (short.expand(arch) == *rule).then_some(short)
    }

    /// False where a function has pushed nothing, and so can make no call.
    pub fn has_frame(self, arch: &Arch) -> bool {
        self.expand(arch).cfa_offset > 8
    }

    /// Inlined into a step, this leaves the compiler only the few forms that it can give.
    #[inline(always)]
    pub fn expand(self, arch: &Arch) -> PackedRule {
        let bits = u32::from(self.0);
        let (source, size) = ((bits >> 13 & 3) as u8 + FIRST_SOURCE, (bits >> 6 & 127) as i32);
        let at_cfa = Form::new(place::AT_CFA, 0);
        let cfa = |by_fp| Form::new(action::CFA_REGISTER, if by_fp { arch.fp } else { arch.sp });
        match arch.machine {
            Machine::X86_64 => {
                let place = |code: u32| match code {
                    UNCHANGED => (place::UNCHANGED, 0),
                    UNKNOWN => (place::UNKNOWN, 0),
                    slot => (place::AT_CFA, -8 - 8 * slot as i32),
                };
                let ((fp, fp_offset), (bx, bx_offset)) = (place(bits >> 3 & 7), place(bits & 7));
                PackedRule {
                    cfa: cfa(size == 0),
                    ra: at_cfa,
                    fp: Form::new(fp, 0),
                    bx: Form::new(bx, source),
                    cfa_offset: if size == 0 { 16 } else { size * 8 },
                    ra_offset: -8,
                    fp_offset,
                    bx_offset: bx_offset as i16,
                    cfa_addend: 0,
                }
            }
            Machine::Aarch64 => {
                let record = ((bits & 31) as i32 - size) * 16;
                PackedRule {
                    cfa: cfa(bits & 32 != 0),
                    ra: at_cfa,
                    fp: at_cfa,
                    bx: Form::new(place::UNKNOWN, source),
                    cfa_offset: size * 16,
                    ra_offset: record + 8,
                    fp_offset: record,
                    bx_offset: 0,
                    cfa_addend: 0,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::{AARCH64, X86_64};

    #[test]
    fn every_short_rule_is_a_real_one_and_is_found_again() {
        for arch in [X86_64, AARCH64] {
            for short in (0..1 << 15).map(ShortRule) {
                let rule = short.expand(&arch);
                assert_eq!(PackedRule::pack(rule.unpack()), rule);
                assert_eq!(ShortRule::of(&arch, &rule), Some(short));
                let odd = PackedRule { cfa_offset: rule.cfa_offset + 4, ..rule };
                assert_eq!(ShortRule::of(&arch, &odd), None);
            }
        }
    }
}
