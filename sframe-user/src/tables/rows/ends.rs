//! The instructions at which a function's calls begin and end. A breakpoint in the middle of an
//! instruction would change the program, so what cannot be shown to be one is not given.

use std::{collections::BTreeSet, ops::Range};

use anyhow::{Context as _, Result, ensure};
use sframe_common::arch::{HOST, Machine};

use super::{
    Tables,
    code::{Flow, Reader},
};

// These bound the work for one function.
const MAX_PARTS: usize = 1024;
const MAX_PART_BYTES: u64 = 4 << 20;

/// Where a function, and those that it jumps to, give up control.
#[derive(Default)]
pub struct Ends {
    pub returns: BTreeSet<u64>,
    /// Jumps to code that could not be followed, and their targets.
    pub departures: Vec<(u64, u64)>,
    /// Each is a `switch`, or a jump to any function.
    pub has_indirect_jumps: bool,
    pub jumps_to_start: bool,
}

impl Tables {
    /// `follow` turns a jump's target into the address where control goes on, and the function there.
    pub fn ends(
        &self,
        start: u64,
        follow: impl Fn(u64) -> Option<(u64, Range<u64>)>,
    ) -> Result<Ends> {
        let (mut ends, mut parts) = (Ends::default(), Vec::<(Range<u64>, Vec<(u64, Flow)>)>::new());
        let mut jumps = vec![(None, start)];
        while let Some((jump, target)) = jumps.pop() {
            let has = |target: u64, (part, _): &(Range<u64>, _)| part.contains(&target);
            let known = parts.iter().find(|part| has(target, part));
            let Some((target, bounds)) =
                known.map(|it| (target, it.0.clone())).or_else(|| follow(target))
            else {
                ends.departures
                    .push((jump.context("neither a table nor a symbol has its size")?, target));
                continue;
            };
            ends.jumps_to_start |= jump.is_some() && target == start;
            if !parts.iter().any(|part| has(target, part)) {
                ensure!(parts.len() < MAX_PARTS, "it jumps to more than {MAX_PARTS} other places");
                let instructions = self.instructions(&bounds).with_context(|| {
                    format!("the code at {:#x} has data or unknown instructions", bounds.start)
                })?;
                for &(address, flow) in &instructions {
                    match flow {
                        Flow::Return(_) => drop(ends.returns.insert(address)),
                        Flow::Jump(to) | Flow::Branch(to, _) => jumps.push((Some(address), to)),
                        Flow::IndirectJump => ends.has_indirect_jumps = true,
                        _ => {}
                    }
                }
                parts.push((bounds, instructions));
            }
            // The C library jumps over `lock` prefixes.
            let is_lock = |at: u64| self.binary.bytes_at(at).starts_with(&[0xf0]);
            let starts = |(_, instructions): &(_, Vec<(u64, Flow)>)| {
                let found = instructions.binary_search_by_key(&target, |it| it.0);
                found.map_or_else(|next| next > 0 && is_lock(instructions[next - 1].0), |_| true)
            };
            ensure!(
                parts.iter().find(|part| has(target, part)).is_some_and(starts),
                "a jump leads into the middle of an instruction, at {target:#x}"
            );
        }
        Ok(ends)
    }

    /// For code that has neither a table nor a symbol, as in a stripped musl: the instructions that
    /// follow one another from a jump's target.
    pub fn run_from(&self, start: u64) -> Option<Range<u64>> {
        let (mut reader, mut end) = (Reader::new(&self.binary, HOST), start);
        while end - start < MAX_PART_BYTES {
            let instruction = reader.at(end)?;
            end = end.checked_add(instruction.length.into())?;
            if let Flow::Jump(_) | Flow::IndirectJump | Flow::Return(_) | Flow::Trap =
                instruction.flow
            {
                return Some(start..end);
            }
        }
        None
    }

    /// `None` unless all of it is instructions.
    fn instructions(&self, function: &Range<u64>) -> Option<Vec<(u64, Flow)>> {
        let (mut reader, mut found) = (Reader::new(&self.binary, HOST), Vec::new());
        let mut address = Some(function.start).filter(|it| function.end - it <= MAX_PART_BYTES)?;
        while address < function.end {
            let (length, flow) = match reader.at(address) {
                Some(instruction) => (instruction.length.into(), instruction.flow),
                // Constants among the instructions do not shift those that follow.
                None if HOST.machine == Machine::Aarch64 => (4, Flow::Trap),
                None => {
                    return (reader.skip_padding(address, function.end) == function.end)
                        .then_some(found);
                }
            };
            found.push((address, flow));
            address = address.checked_add(length)?;
        }
        (address == function.end).then_some(found)
    }

    /// Each direct call of one of these functions: its target, and the instruction that it returns to.
    pub fn call_sites(
        &self,
        targets: &BTreeSet<u64>,
        function_at: impl Fn(u64) -> Option<Range<u64>>,
    ) -> Vec<(u64, u64)> {
        let mut callers = BTreeSet::new();
        for segment in self.binary.code_segments().into_iter().filter(|_| !targets.is_empty()) {
            let (start, bytes) =
                (segment.addresses.start, self.binary.bytes_at(segment.addresses.start));
            let likely = (0..bytes.len()).map(|at| (start + at as u64, &bytes[at..]));
            let likely = likely.filter(|(at, code)| {
                call_target(*at, code).is_some_and(|it| targets.contains(&it))
            });
            callers
                .extend(likely.filter_map(|(at, _)| function_at(at)).map(|it| (it.start, it.end)));
        }
        let mut sites = Vec::new();
        for instructions in
            callers.into_iter().filter_map(|(start, end)| self.instructions(&(start..end)))
        {
            sites.extend(instructions.windows(2).filter_map(|pair| match pair[0].1 {
                Flow::Call(Some(target)) if targets.contains(&target) => Some((target, pair[1].0)),
                _ => None,
            }));
        }
        sites
    }

    /// A Go function starts again once its stack has grown, or it was preempted. This is the first
    /// instruction that each of its calls passes once.
    pub fn past_stack_check(&self, start: u64) -> u64 {
        const CHECK_INSTRUCTIONS: usize = 8;
        const DETOUR_INSTRUCTIONS: usize = 80;
        let mut reader = Reader::new(&self.binary, HOST);
        let prologue: Vec<_> = reader.sweep(start).take(CHECK_INSTRUCTIONS).collect();
        let mut restarts = |detour| {
            let flows = reader.sweep(detour).take(DETOUR_INSTRUCTIONS).map(|(_, it)| it.flow);
            let turns: Vec<_> = flows.filter(|flow| *flow != Flow::Next).take(2).collect();
            matches!(turns[..], [Flow::Call(_), Flow::Jump(target)] if target == start)
        };
        let mut past = start;
        for (address, instruction) in prologue {
            match instruction.flow {
                Flow::Next => {}
                Flow::Branch(detour, _) if restarts(detour) => {
                    past = address + u64::from(instruction.length)
                }
                _ => break,
            }
        }
        past
    }
}

/// Where the bytes would call, if an instruction began there.
fn call_target(address: u64, code: &[u8]) -> Option<u64> {
    match (HOST.machine, code) {
        (Machine::X86_64, &[0xe8, a, b, c, d, ..]) => {
            address.checked_add_signed(5 + i64::from(i32::from_le_bytes([a, b, c, d])))
        }
        (Machine::Aarch64, &[a, b, c, d @ 0x94..=0x97, ..]) => {
            address.checked_add_signed((i32::from_le_bytes([a, b, c, d]) << 6 >> 4).into())
        }
        _ => None,
    }
}
