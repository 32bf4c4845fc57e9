//! The code at the ELF entry point, which has no caller whatever its table says.

use std::ops::Range;

use sframe_common::rule::{Action, Rule, Source};

use super::code::{Bounds, Code, Reach};
use crate::elf::{Binary, Role};

pub(super) const RULE: Rule = Rule { action: Action::Root, source: Source::Code };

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
