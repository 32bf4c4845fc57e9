//! Checks the steps that were taken by frame pointer, against the generated code itself.
//!
//! A function that has not linked its frame, or never does, leaves FP at an older frame. A step
//! from there skips a caller, and nothing on the stack shows it. The way to the function's return
//! does: it says where the return address is.

use std::time::Duration;

use foldhash::HashMap;
use sframe_common::{
    arch::{HOST, Machine},
    frame::{FrameWord, Guess},
    record::SampleHeader,
    rule::Source,
    script::{Entry, v8},
    time::Time,
};

use super::walked::Walked;
use crate::{
    sampler::process::generated::CodeReader,
    sys::{
        clock,
        patience::{self, Subject},
    },
    tables::rows::{self, Exit},
};

/// For how long a caller's exit is believed. A leaf's is read after each of its samples.
const CALLER_LIFETIME: Duration = Duration::from_secs(1);
/// A process is forgotten this long after its last guess.
const IDLE_TIME: Duration = Duration::from_secs(60);
const MAX_EXITS: usize = 1 << 15;
/// A search can run past a call that never returns, so a few refusals prove nothing.
const CONFIRMATIONS_A_REFUSAL: u64 = 16;

/// What lies at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CodeKind {
    Generated,
    /// Code in a file whose frame FP points at.
    Linked,
    File,
    NoCode,
}

#[derive(Default)]
pub struct Guesses {
    /// By PID and stamp.
    habits: HashMap<(u32, u64), Habits>,
    /// By process and address, each with the time at which it was read.
    exits: HashMap<((u32, u64), u64), (Exit, Time)>,
}

/// How one process's callers have turned out.
#[derive(Default)]
struct Habits {
    confirmed: u64,
    /// Those of a fixed size whose callee is too. Unlike stubs, these tell how compiled code behaves.
    confirmed_by_size: u64,
    refused: u64,
    last_seen: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Confirmed,
    Refused,
    /// The code does not tell.
    Open,
    /// The step is longer than the frame, but the callee may have taken the rest, as an interpreter
    /// does for its locals.
    Oversized,
}

impl Guesses {
    /// Mends or cuts `frames` where a step may have skipped a caller. True if it has cut them.
    /// `caller` is what the header's link would return to.
    pub fn check(
        &mut self,
        header: &SampleHeader,
        frames: &mut Vec<Walked>,
        caller: CodeKind,
        is_v8: bool,
    ) -> bool {
        let process = (header.origin.pid, header.stamp);
        let link = (caller == CodeKind::Generated).then_some(header.link.0);
        self.read_exits(header, frames, link.filter(|_| !is_v8), is_v8);
        let exit =
            |pc: u64| self.exits.get(&(process, pc)).map_or(Exit::Unknown, |(exit, _)| *exit);

        // The leaf has no frame, so FP is its caller's, and the step has led to that one's caller.
        let call_bytes = if HOST.machine == Machine::X86_64 { 8 } else { 0 };
        if let Some((leaf, guess)) = frames.first().and_then(|it| Some((*it, it.word.guess()?)))
            && guess.bytes > call_bytes
            && exit(leaf.word.address().0) == (Exit::Stack { bytes: call_bytes, keeps_fp: true })
            && caller != CodeKind::NoCode
        {
            let rest =
                if guess.bytes < Guess::MAX_BYTES { guess.bytes - call_bytes } else { guess.bytes };
            let word = FrameWord::new(header.link.call(), Source::FramePointer as u8);
            let word = if caller == CodeKind::Linked { word } else { word.guessed(rest, false) };
            frames[0] =
                Walked { word: leaf.word.guessed(call_bytes, true), entry: Entry::NONE, ..leaf };
            let (sp, entry) = (leaf.sp.wrapping_add(call_bytes), v8::walked(leaf.entry, word));
            frames.insert(1, Walked { word, sp, entry, ..leaf });
            if caller == CodeKind::File {
                frames.truncate(2);
                return true;
            }
        }

        // All of its callers are linked, and naming checks that a frame is its code's own.
        if is_v8 {
            return false;
        }

        let has_size = |Walked { word, .. }: &Walked| {
            word.guess().map(|guess| matches!(exit(pc(*word, guess)), Exit::Stack { .. }))
        };
        let callee_has_size = |depth: usize| frames[..depth].last().and_then(has_size);
        let verdicts =
            frames.iter().enumerate().filter_map(|(depth, Walked { word: frame, .. })| {
                let guess = frame.guess()?;
                // After a signal, nothing tells whether a return address lies on top of the stack.
                let may_be_called =
                    guess.is_interrupted && (depth > 0 || caller != CodeKind::NoCode);
                let may_be_grown = !guess.is_interrupted && callee_has_size(depth) == Some(false);
                Some((
                    depth,
                    guess,
                    judge(guess, exit(pc(*frame, guess)), may_be_called, may_be_grown),
                ))
            });
        let verdicts: Vec<_> = verdicts.collect();
        let habits = self.habits.entry(process).or_default();
        habits.last_seen = header.origin.time;
        for (depth, _, verdict) in verdicts.iter().filter(|(_, guess, _)| !guess.is_interrupted) {
            let is_by_size =
                [has_size(&frames[*depth]), callee_has_size(*depth)] == [Some(true); 2];
            habits.confirmed += u64::from(*verdict == Verdict::Confirmed);
            habits.confirmed_by_size += u64::from(*verdict == Verdict::Confirmed && is_by_size);
            if *verdict == Verdict::Refused {
                habits.refused += 1;
                break;
            }
        }
        let too_few = habits.refused * CONFIRMATIONS_A_REFUSAL;
        let doubtful = verdicts.iter().find(|(_, _, verdict)| match verdict {
            Verdict::Confirmed => false,
            Verdict::Refused => true,
            Verdict::Open => habits.confirmed <= too_few,
            // A stale FP can fit a frame's size by chance, so the first few prove nothing either.
            Verdict::Oversized => habits.confirmed_by_size <= too_few + CONFIRMATIONS_A_REFUSAL,
        });
        let Some(&(depth, ..)) = doubtful else { return false };
        frames.truncate(depth + 1);
        true
    }

    fn read_exits(
        &mut self,
        header: &SampleHeader,
        frames: &[Walked],
        link: Option<u64>,
        is_v8: bool,
    ) {
        let (origin, process) = (header.origin, (header.origin.pid, header.stamp));
        let guessed = frames.iter().filter_map(|it| Some((it.word, it.word.guess()?)));
        let places = guessed.map(|(frame, guess)| (pc(frame, guess), guess.is_interrupted));
        let is_stale = |&(pc, is_interrupted): &(u64, bool)| {
            let lifetime = if is_interrupted { Duration::ZERO } else { CALLER_LIFETIME };
            self.exits.get(&(process, pc)).is_none_or(|(_, read)| *read + lifetime < origin.time)
        };
        let places = places.filter(|(_, is_interrupted)| *is_interrupted || !is_v8);
        let places = places.chain(link.map(|pc| (pc, false)));
        let mut stale: Vec<_> = places.filter(is_stale).map(|(pc, _)| pc).collect();
        if stale.is_empty() {
            return;
        }
        stale.sort_unstable();
        stale.dedup();
        let read = move || {
            let mut code = CodeReader::new([origin.pid, origin.tid]);
            // The code of a process that is gone keeps what was known of it.
            let exit = |pc| {
                code.read::<1>(pc)?;
                if is_v8 && code.read(pc.wrapping_sub(16)).is_some_and(v8::precedes_frame) {
                    return Some((pc, Exit::Stack { bytes: 8, keeps_fp: true }));
                }
                Some((pc, rows::exit_from(&HOST, pc, |at| code.read(at).unwrap_or_default())))
            };
            stale.into_iter().filter_map(exit).collect::<Vec<_>>()
        };
        let (now, exits) = (clock::now(), patience::attempt(Subject::Process(origin.pid), read));
        if self.exits.len() >= MAX_EXITS {
            self.exits.clear();
        }
        self.exits.extend(exits.into_iter().flatten().map(|(pc, it)| ((process, pc), (it, now))));
    }

    pub fn sweep(&mut self, time: Time) {
        let count = self.habits.len();
        self.habits.retain(|_, habits| time < habits.last_seen + IDLE_TIME);
        if self.habits.len() < count {
            self.exits.retain(|(process, _), _| self.habits.contains_key(process));
        }
    }
}

/// The next instruction that the frame runs.
fn pc(frame: FrameWord, guess: Guess) -> u64 {
    frame.address().0 + u64::from(!guess.is_interrupted)
}

/// `may_be_called`: it may have been called an instant ago, or may never make a frame.
fn judge(guess: Guess, exit: Exit, may_be_called: bool, may_be_grown: bool) -> Verdict {
    match exit {
        Exit::Stack { bytes, .. } if bytes.min(Guess::MAX_BYTES) == guess.bytes => {
            Verdict::Confirmed
        }
        Exit::Stack { bytes, keeps_fp: false } if may_be_grown && bytes < guess.bytes => {
            Verdict::Oversized
        }
        Exit::Stack { .. } => Verdict::Refused,
        Exit::Record { after_a_call: true } | Exit::Unknown if may_be_called => Verdict::Refused,
        Exit::Record { .. } => Verdict::Confirmed,
        Exit::BetweenFrames if guess.is_interrupted => Verdict::Refused,
        Exit::BetweenFrames | Exit::Unknown => Verdict::Open,
    }
}
