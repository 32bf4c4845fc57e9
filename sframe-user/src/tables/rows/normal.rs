//! One spelling for each rule, so that rules compare and merge by what they mean.

use sframe_common::{
    arch::Arch,
    packed::PackedRule,
    rule::{Action, Cfa, Place, Register, Rule, Source, Step},
    stop::Stop,
};

pub(super) const UNSUPPORTED: Action = Action::Stop(Stop::UnsupportedRule);

/// A register that the walker can read.
pub(super) fn register(arch: &Arch, number: u32) -> Option<Register> {
    Register::try_from(number).ok().filter(|number| *number < arch.general_registers)
}

/// The rule for `action`, as it comes back from the maps.
pub(super) fn rule(arch: &Arch, mut action: Action, source: Source) -> Rule {
    if let Action::Step(Step { cfa, ra, fp, bx }) = &mut action {
        for (place, own) in [(ra, None), (fp, Some(arch.fp)), (bx, arch.bx)] {
            *place = match (*place, *cfa) {
                (Place::Register(register, 0), _) if Some(register) == own => Place::Unchanged,
                // The walker is fastest with slots that are given from the CFA.
                (Place::AtRegister(register, offset), Cfa::Register(base, cfa_offset))
                    if register == base =>
                {
                    offset.checked_sub(cfa_offset).map_or(*place, Place::AtCfa)
                }
                _ => *place,
            };
        }
    }
    PackedRule::pack(Rule { action, source }).unpack()
}

pub(super) const ROOT: Rule = Rule { action: Action::Root, source: Source::Code };
