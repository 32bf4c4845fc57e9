//! The one shape of the frames that Go's compiler makes.

use sframe_common::{
    arch::{Arch, Machine},
    rule::{Cfa, Place, Step},
};

use super::super::code::{Effect, Reader};

/// The CFA's distance from SP, in a frame of this size.
pub(super) fn cfa_offset(arch: &Arch, size: i32) -> Option<i32> {
    size.checked_add(8).filter(|_| size >= 0).map(|with_return_address| match arch.machine {
        Machine::X86_64 => with_return_address,
        Machine::Aarch64 => size,
    })
}

/// The compiler's frame. On arm64 it has the return address at its bottom, and FP below that.
pub(super) fn usual_step(arch: &Arch, size: i32) -> Option<Step> {
    let cfa = Cfa::Register(arch.sp, cfa_offset(arch, size)?);
    let (ra, fp) = match (arch.machine, size) {
        (Machine::X86_64, 0) => (Place::AtCfa(-8), Place::Unchanged),
        (Machine::X86_64, _) => (Place::AtCfa(-8), Place::AtCfa(-16)),
        (Machine::Aarch64, 0) => (Place::Register(arch.ra, 0), Place::Unchanged),
        (Machine::Aarch64, _) => (Place::AtCfa(-size), Place::AtCfa(-size - 8)),
    };
    Some(Step { cfa, ra, fp, bx: Place::Unknown })
}

/// Some prologues make their frame first, and save FP with the next instruction, at `address`.
pub(super) fn end_of_fp_store(reader: &mut Reader, address: u64) -> u64 {
    let fp = Some(reader.arch.fp);
    let saves_fp = |effect| matches!(effect, Effect::Store { from, .. } if from == fp);
    let store = reader.at(address).filter(|instruction| instruction.effects().any(saves_fp));
    address + store.map_or(0, |instruction| u64::from(instruction.length))
}

/// On arm64 the handler has also taken 16 bytes of the stack, for the link register.
pub(super) fn injected_step(arch: &Arch, size: i32) -> Option<Step> {
    let taken = if arch.machine == Machine::Aarch64 { 16 } else { 0 };
    let step = usual_step(arch, size)?;
    let ra = match step.ra {
        Place::AtCfa(offset) => Place::AtCfa(offset.checked_sub(taken)?),
        other => other,
    };
    let cfa = Cfa::Register(arch.sp, cfa_offset(arch, size)?.checked_add(taken)?);
    Some(Step { cfa, ra, fp: Place::Unknown, ..step })
}
