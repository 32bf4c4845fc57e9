//! Rules for the lazy resolvers of arm64, where glibc's tables are wrong.
//!
//! The PLT pushes two words before it jumps to a resolver. The tables leave them out of the frame,
//! so the caller's SP would come out 16 bytes too low.

use std::ops::Range;

use memchr::memmem::Finder;
use sframe_common::{
    arch::Machine,
    rule::{Action, Cfa, Place, Register, Step},
};

use super::{
    decoder::Reader,
    instruction::Flow,
    region::{Origin, Region},
    state::State,
    tracer::trace,
};
use crate::tables::rows::spans::Spans;

/// The sizes that a resolver can have.
const BYTES: Range<u64> = 64..1024;
/// Where the PLT leaves a pointer into the GOT. A call leaves nothing of use there.
const GOT_POINTER: Register = 16;
/// `ldur x0, [x16, #-8]`
const LOAD_LINK_MAP: &[u8] = b"\x00\x82\x5f\xf8";

/// The rules that replace those of `tables`, for those of `functions` that are resolvers.
pub fn marks(mut reader: Reader, functions: &[Range<u64>], tables: &Spans) -> Spans {
    let arch = reader.arch;
    if arch.machine != Machine::Aarch64 {
        return Spans::default();
    }
    let finder = Finder::new(LOAD_LINK_MAP);
    let is_wrong = |function: &&Range<u64>| {
        is_resolver(&mut reader, &finder, function) == Some(true)
            && matches!(
                tables.rule_at(function.start).map(|rule| rule.action),
                Some(Action::Step(step)) if step.cfa == Cfa::Register(arch.sp, 0)
            )
    };
    let resolvers: Vec<_> = functions.iter().filter(is_wrong).cloned().collect();
    if resolvers.is_empty() {
        return Spans::default();
    }
    let (cfa, ra) = (Cfa::Register(arch.sp, 16), Place::AtCfa(-8));
    let from_plt = State::of(&arch, Step { cfa, ra, fp: Place::Unchanged, bx: Place::Unknown });
    let mut region = Region::new(reader, Vec::new());
    for resolver in resolvers {
        region.gaps = vec![resolver.clone()];
        if let Some(trace) = trace(&mut region, resolver.start, &from_plt, Origin::Called) {
            region.accept(trace);
        }
    }
    region.spans(&(0..u64::MAX))
}

/// A resolver goes straight to the link map by what the PLT left it, and leaves by a jump.
fn is_resolver(reader: &mut Reader, finder: &Finder, function: &Range<u64>) -> Option<bool> {
    let size = Some(function.end - function.start).filter(|size| BYTES.contains(size))?;
    let offset = finder.find(reader.binary.bytes_at(function.start).get(..size as usize)?)?;
    let mut start = reader.sweep(function.start);
    let (at, _) = start.find(|(at, instruction)| {
        *at - function.start >= offset as u64
            || instruction.flow != Flow::Next
            || instruction.writes(GOT_POINTER)
    })?;
    drop(start);
    let last = reader.at(function.end - 4)?;
    Some(at - function.start == offset as u64 && last.flow == Flow::IndirectJump)
}
