//! The memory that programs still hold, by the stack that has allocated it.
//!
//! The kernel keeps the blocks, and sends each stack once. Mappings are kept here, since any part of
//! one can be given back.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use anyhow::Result;
use foldhash::HashMap;
use parking_lot::Mutex;
use sframe_common::time::Time;

use super::{Intake, Profile, label};
use crate::sampler::{
    kernel::events::Change,
    probes::MemoryCall,
    stacks::{Sample, Sampler, Sink, Taken, Trigger},
};

/// The blocks of further stacks count as having none.
const MAX_STACKS: usize = 1 << 21;

/// One clone takes the samples, and another settles them.
#[derive(Clone)]
pub struct Ledger(Arc<Mutex<Books>>);

struct Books {
    /// Until it is settled.
    intake: Option<Intake>,
    /// The intake's entry and the program, by the number that blocks have.
    stacks: HashMap<u64, (u32, u32)>,
    programs: Vec<Program>,
    running: HashMap<u32, u32>,
}

/// What a process runs between two execs.
struct Program {
    pid: u32,
    is_replaced: bool,
    /// By their starts. None overlap.
    mappings: BTreeMap<u64, Mapping>,
}

#[derive(Clone, Copy)]
struct Mapping {
    end: u64,
    since: Time,
    entry: usize,
}

/// What is held, or may be, but is not in the result.
#[derive(Default)]
pub struct Unknowns {
    /// Blocks whose stacks were lost.
    pub blocks: u64,
    pub bytes: u64,
    /// Mappings whose end may have been among the events that were lost.
    pub mappings: u64,
}

impl Ledger {
    pub fn new(intake: Intake) -> Self {
        let (stacks, running) = Default::default();
        Self(Arc::new(Mutex::new(Books {
            intake: Some(intake),
            stacks,
            programs: Vec::new(),
            running,
        })))
    }

    /// Ends the intake, once the sampler has stopped. Only the processes that `counts` are in it.
    pub fn settle(
        &self,
        sampler: &Sampler,
        min_age: Duration,
        counts: impl Fn(u32) -> bool,
    ) -> Result<Unknowns> {
        let (books, mut unknowns) = (&mut *self.0.lock(), Unknowns::default());
        let Some(mut intake) = books.intake.take() else { return Ok(unknowns) };
        let (programs, end) = sampler.remains();
        let is_old = |since: Time| since < end && end.since(since) >= min_age;
        let counted: Vec<_> =
            books.programs.iter().map(|it| !it.is_replaced && counts(it.pid)).collect();
        programs.each_block(|block| match books.stacks.get(&block.stack) {
            _ if !is_old(block.since) => {}
            Some(&(entry, program)) if counted[program as usize] => {
                intake.credit(entry as usize, block.bytes as i64)
            }
            Some(_) => {}
            None => {
                (unknowns.blocks, unknowns.bytes) =
                    (unknowns.blocks + 1, unknowns.bytes.saturating_add(block.bytes))
            }
        })?;
        let has_lost = sampler.stats().lost > 0;
        let programs = books.programs.iter().zip(counted).filter(|(_, counts)| *counts);
        for (start, mapping) in
            programs.flat_map(|(it, _)| &it.mappings).filter(|(_, it)| is_old(it.since))
        {
            if has_lost {
                unknowns.mappings += 1;
            } else {
                intake.credit(mapping.entry, (mapping.end - start) as i64);
            }
        }
        Ok(unknowns)
    }
}

impl Sink for Ledger {
    fn take(&mut self, sample: &Sample) -> Taken {
        self.0.lock().take(sample).unwrap_or(Taken::Whole)
    }

    fn note(&mut self, pid: u32, change: &Change) {
        if matches!(change, Change::Executed { .. } | Change::Forked { .. }) {
            let mut books = self.0.lock();
            if let Some(earlier) = books.running.remove(&pid) {
                books.programs[earlier as usize].is_replaced =
                    matches!(change, Change::Executed { .. });
            }
        }
    }
}

impl Books {
    fn take(&mut self, sample: &Sample) -> Option<Taken> {
        let Trigger::Probe(label) = sample.trigger else { return None };
        let (call, intake) = (*MemoryCall::ALL.get(label as usize)?, self.intake.as_mut()?);
        let number = *self.running.entry(sample.pid).or_insert_with(|| {
            self.programs.push(Program {
                pid: sample.pid,
                is_replaced: false,
                mappings: BTreeMap::new(),
            });
            self.programs.len() as u32 - 1
        });
        if call == MemoryCall::Allocate {
            let (entry, taken) =
                (self.stacks.len() < MAX_STACKS).then(|| intake.reserve(sample))?;
            self.stacks.insert(sample.value as u64, (entry? as u32, number));
            return Some(taken);
        }
        let words = sample.fields.as_chunks().0.first_chunk()?.map(u64::from_ne_bytes);
        let [result, nanos, address, bytes, third, flags] = words;
        if result as i32 == -1 {
            return None;
        }
        let program = &mut self.programs[number as usize];
        let range = |start: u64, bytes| start..start.saturating_add(bytes);
        if call != MemoryCall::Map {
            // Another thread can have mapped the place anew, and have told of it first.
            program.unmap(range(address, bytes), sample.time - Duration::from_nanos(nanos));
        }
        let mapped = match call {
            MemoryCall::Map => range(result, bytes),
            MemoryCall::Remap => range(result, third),
            _ => return None,
        };
        program.unmap(mapped.clone(), Time::NEVER);
        // A reservation holds no memory, and the C library keeps ended threads' stacks for later ones.
        if call == MemoryCall::Map
            && (third as i32 == libc::PROT_NONE || flags as i32 & libc::MAP_STACK != 0)
        {
            return None;
        }
        let (entry, taken) = intake.reserve(sample);
        program
            .mappings
            .insert(mapped.start, Mapping { end: mapped.end, since: sample.time, entry: entry? });
        Some(taken)
    }
}

impl Program {
    /// Takes whole pages out of the mappings that were made before `time`.
    fn unmap(&mut self, range: Range<u64>, time: Time) {
        let end = range
            .end
            .checked_next_multiple_of(rustix::param::page_size() as u64)
            .unwrap_or(u64::MAX);
        let touched = self.mappings.range(..end).rev().take_while(|(_, it)| it.end > range.start);
        let touched: Vec<_> =
            touched.filter(|(_, it)| it.since < time).map(|(start, it)| (*start, *it)).collect();
        for (start, mapping) in touched {
            self.mappings.remove(&start);
            self.mappings.extend(
                (start < range.start).then_some((start, Mapping { end: range.start, ..mapping })),
            );
            self.mappings.extend((end < mapping.end).then_some((end, mapping)));
        }
    }
}

impl Profile {
    /// An allocator also maps memory outside its calls, when it starts or tidies up. The blocks that
    /// it hands out of that are counted already.
    pub fn drop_allocators_mappings(&mut self) {
        let mut samples = std::mem::take(&mut self.samples);
        samples.retain(|sample| {
            let is_allocators = |at: &u32| {
                let location = &self.locations[*at as usize];
                let file = self
                    .mapping_of(location)
                    .and_then(|it| it.path.rsplit('/').next())
                    .unwrap_or_default();
                (file.starts_with("lib") && file.contains("malloc"))
                    || location
                        .lines
                        .iter()
                        .any(|it| self.functions[it.function as usize].name.ends_with("pages_map"))
            };
            sample.text_label(label::PROBE) != Some("mmap")
                || !sample.locations.get(1).is_some_and(is_allocators)
        });
        self.samples = samples;
    }
}
