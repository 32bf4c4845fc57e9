//! The code at the ELF entry point, which has no caller whatever its table says.

use std::ops::Range;

use sframe_common::{
    arch::Machine,
    rule::{Action, Cfa, Place, Rule, Step},
};

use super::{
    code::{Bounds, Code, Flow, Reach, Reader},
    normal::ROOT,
    spans::Spans,
};
use crate::tables::elf::{Binary, Role};

/// `None` unless a process starts in this file.
pub(super) fn root(
    binary: &Binary,
    code: &Code,
    bounds: Bounds,
    has_root: impl Fn(&Range<u64>) -> bool,
) -> Option<Reach> {
    let entry = binary.entry()?;
    let until = |end| Some(Reach { code: Vec::from_iter(Some(entry..end)), ..Reach::default() });
    match (binary.role(), bounds(&(entry..entry.checked_add(1)?)).first()) {
        (Role::Executable, Some(function)) => until(function.end),
        (Role::Executable, None) => Some(code.reach(binary, entry, bounds)),
        // The table of arm64's dynamic linker says so only from the second instruction on.
        (Role::Freestanding, Some(function)) if has_root(function) => until(function.end),
        // Linkers give a library its first function for an entry.
        (Role::Library, _) | (Role::Freestanding, Some(_)) => None,
        (Role::Freestanding, None) => {
            Some(code.reach(binary, entry, bounds)).filter(|reach| !reach.returns)
        }
    }
}

/// On arm64, glibc's `_start` ends in a stub through which `main` is called: `nop; b main`, after
/// the call of `abort`. Its table calls the stub outermost too.
pub(super) fn stub_for_main(mut reader: Reader, start: &Range<u64>) -> Option<Spans> {
    let arch = reader.arch;
    let call = start.end.checked_sub(12).filter(|at| start.contains(at))?;
    let flows = [0, 4, 8].map(|offset| reader.at(call + offset).map(|it| it.flow));
    let is_stub = matches!(flows, [Some(Flow::Call(_)), Some(Flow::Next), Some(Flow::Jump(_))]);
    let (cfa, ra) = (Cfa::Register(arch.sp, 0), Place::Register(arch.ra, 0));
    let action = Action::Step(Step { cfa, ra, fp: Place::Unchanged, bx: Place::Unknown });
    (is_stub && arch.machine == Machine::Aarch64)
        .then(|| Spans::of(call + 4..start.end, Rule { action, ..ROOT }))
}
