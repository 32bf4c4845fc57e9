//! Finds signal trampolines by their instructions, since musl and Go do not mark theirs.

use std::ops::Range;

use memchr::memmem::Finder;
use sframe_common::{
    arch::{Arch, Machine},
    rule::{Action, Rule, Source},
};

use super::{
    normal::UNSUPPORTED,
    spans::{Spans, intersection},
};
use crate::tables::elf::Binary;

/// No trampoline is longer. Longer functions are not searched, so most code is never read, and
/// the signal mark is ignored on them: runtimes such as OCaml's put it on functions that switch
/// stacks, and those have no signal frame of the kernel's.
pub(super) const MAX_BYTES: u64 = 32;

/// Real files have one or two, and each costs a search of the symbols.
const MAX_IN_WINDOW: usize = 16;

/// Whether `address` is just past a trampoline, as the PC is during its system call.
pub(super) fn ends_at(binary: &Binary, arch: &Arch, address: u64) -> bool {
    let is_before = |code: &&[u8]| {
        let start = address.checked_sub(code.len() as u64);
        start.is_some_and(|start| binary.bytes_at(start).starts_with(code))
    };
    arch.sigreturn.iter().any(is_before)
}

/// The trampolines in `window`, each from the byte before it, where its "return address" is
/// looked up.
pub(super) fn find(
    binary: &Binary,
    arch: &Arch,
    window: &Range<u64>,
    functions: impl Iterator<Item = Range<u64>>,
) -> Spans {
    let functions: Vec<_> = functions.collect();
    let mut skipped: Vec<_> =
        functions.iter().filter(|it| it.end - it.start > MAX_BYTES).cloned().collect();
    skipped.push(window.end..window.end);
    skipped.sort_by_key(|function| function.start);

    let alignment = if arch.machine == Machine::Aarch64 { 4 } else { 1 };
    let finders: Vec<_> = arch.sigreturn.iter().map(Finder::new).collect();
    let mut found = Vec::new();
    for segment in binary.code_segments() {
        let code = intersection(&segment.addresses, window);
        if code.is_empty() {
            continue;
        }
        let bytes = binary.bytes_at(code.start);
        let mut start = code.start;
        for function in &skipped {
            let end = function.start.min(code.end).saturating_sub(code.start);
            let stretch = bytes.get((start - code.start) as usize..end as usize);
            let stretch = stretch.unwrap_or_default();
            for finder in finders.iter().filter(|it| it.needle().len() <= stretch.len()) {
                let hits = finder.find_iter(stretch);
                let hits = hits.map(|at| start + at as u64).filter(|at| at % alignment == 0);
                let length = finder.needle().len() as u64;
                found.extend(hits.map(|at| at.saturating_sub(1)..at + length));
            }
            start = start.max(function.end);
        }
    }
    found.sort_by_key(|trampoline| trampoline.start);
    found.truncate(MAX_IN_WINDOW);

    let mut spans = Spans::default();
    for trampoline in found {
        let end = trampoline.end;
        spans.push(trampoline, Rule { action: Action::Signal, source: Source::Code });
        // During the system call, the PC is just past it. If a function without a table starts
        // there, as in arm64's vDSO, nothing tells which of the two is running.
        if functions.iter().all(|function| function.start != end) {
            let is_shared = binary.function_symbols().any(|function| function.start == end);
            let action = if is_shared { UNSUPPORTED } else { Action::Signal };
            spans.push(end..end + 1, Rule { action, source: Source::Code });
        }
    }
    spans
}
