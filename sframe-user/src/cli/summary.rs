//! What a run tells its user at its end: how good the stacks are, and the cure if they are not.

use std::{cmp::Reverse, path::Path};

use indicatif::HumanCount;
use sframe_common::stop::Stop;

use super::progress::{percent, samples, say};
use crate::{
    names::{GENERATED_CODE, UNKNOWN_CODE},
    profile::{Profile, mark},
    sampler::stacks::Stats,
    sys::memory,
};

const TOP_REASONS: usize = 3;
/// Below this share, a fault hides little.
const NOTABLE_PERCENT: u64 = 10;
/// With fewer, a few samples in the dynamic linker would reach that share.
const ENOUGH_SAMPLES: u64 = 100;

fn is_notable(part: u64, whole: u64, stats: &Stats) -> bool {
    stats.samples >= ENOUGH_SAMPLES && part > whole / (100 / NOTABLE_PERCENT)
}

/// `profile` is the one that was written, if any.
pub fn summarise(written: &[&Path], stats: &Stats, profile: Option<&Profile>) {
    let unnamed = profile.map(|it| (it.unnamed_code(), it.total_samples()));
    let lead = if written.is_empty() {
        "Collected".to_owned()
    } else {
        format!("Wrote {}:", list(written))
    };
    if stats.samples == 0 {
        say(&format!(
            "{lead} no samples: nothing in scope did what is sampled. To record a brief run on a CPU, raise -F."
        ));
    } else {
        let named = unnamed.iter().filter(|(_, whole)| *whole > 0).map(|(code, whole)| {
            let named = code.iter().fold(*whole, |left, (_, weight)| left.saturating_sub(*weight));
            format!(", {} named", percent(named, *whole))
        });
        say(&format!("{lead} {}{}", samples(stats), named.collect::<String>()));
    }

    point_out_incomplete(stats);
    if let Some((code, whole)) = &unnamed
        && let Some((path, weight)) = code.first()
        && is_notable(*weight, *whole, stats)
    {
        point_out_unnamed_code(path, &percent(*weight, *whole), stats);
    }
    point_out_losses(stats, "take fewer, with -F, -c, --every or --if");
}

/// For a run whose result is not its samples.
pub fn name_files(written: &[&Path], stats: &Stats) {
    if !written.is_empty() {
        say(&format!("Wrote {}", list(written)));
    }
    point_out_incomplete(stats);
    point_out_losses(stats, "the stacks lack them");
}

fn list(files: &[&Path]) -> String {
    let names: Vec<_> =
        files.iter().map(|path| path.to_string_lossy().escape_debug().to_string()).collect();
    names.join(", ")
}

fn point_out_incomplete(stats: &Stats) {
    let mut stops: Vec<_> = stats.stops.iter().collect();
    stops.sort_by_key(|(_, count)| Reverse(**count));
    let reasons: Vec<String> = stops
        .iter()
        .take(TOP_REASONS)
        .map(|(reason, count)| format!("{reason} {}", HumanCount(**count)))
        .collect();
    if !reasons.is_empty() {
        say(&format!("Incomplete: {}", reasons.join(", ")));
    }
    let commonest =
        stops.first().filter(|_| is_notable(stats.samples - stats.complete, stats.samples, stats));
    let commonest = commonest.and_then(|(name, _)| Stop::ALL.iter().find(|it| it.name() == **name));
    if let Some((reason, cure)) = commonest.and_then(|it| Some((it.name(), cure(*it)?))) {
        say(&format!("For {reason}: {cure}."));
    }
}

fn point_out_losses(stats: &Stats, advice: &str) {
    if stats.lost > 0 {
        say(&format!(
            "Lost {} more {}: {advice}.",
            HumanCount(stats.lost),
            if stats.lost == 1 { "sample" } else { "samples" }
        ));
    }
    if let Some(count) = stats.stops.get(Stop::MemoryLimit.name()) {
        say(&format!("Shed the callers of {} samples: raise --memory-limit.", HumanCount(*count)));
    }
    if memory::refusals() > 0 {
        say("Shed detail from the largest files: raise --memory-limit.");
    }
    if stats.untracked_calls > 0 {
        say(&format!(
            "A table was full: {} calls were not followed, and are not in the result. \
             That of blocks grows with --memory-limit.",
            HumanCount(stats.untracked_calls)
        ));
    }
    if stats.untracked_processes > 0 {
        say(&format!(
            "Too many processes: {} were not followed.",
            HumanCount(stats.untracked_processes)
        ));
    }
}

pub fn point_out_negatives(hits: u64) {
    if hits > 0 {
        say(&format!(
            "Negative: {} of the hits had a value below 0. pprof has them as they are, \
             and other formats by their size, under {}.",
            HumanCount(hits),
            mark::NEGATIVE
        ));
    }
}

fn point_out_unnamed_code(path: &str, share: &str, stats: &Stats) {
    match path {
        UNKNOWN_CODE => {}
        GENERATED_CODE => say(&format!(
            "Unnamed: {share} is in generated code. `sframe doctor -p PID` says how to name it."
        )),
        _ => say(&format!(
            "Unnamed: {share} is in stripped code of {path:?}. \
             Install its debug symbols, or try --debuginfod.{}",
            if stats.script_frames > 0 { " --frames script hides an interpreter's." } else { "" }
        )),
    }
}

fn cure(stop: Stop) -> Option<&'static str> {
    Some(match stop {
        Stop::NoUnwindInfo => "build the innermost such file with -fasynchronous-unwind-tables",
        Stop::UnknownRegister => "keep .eh_frame in the binaries",
        Stop::BadFramePointer | Stop::UncertainCaller => {
            "have generated code keep frame pointers, unless sframe reads its runtime"
        }
        Stop::StackUnreadable | Stop::ScriptUnreadable => "add memory, or turn swap off",
        Stop::UnreadableFile => "run with sudo; -v names the files",
        Stop::StackCopyShort => "lower -F, or raise --table-memory",
        Stop::ReturnProbe => "detach the other tool's return probes",
        Stop::ScriptTooEarly | Stop::BadScriptFrame => "--frames native leaves the script out",
        _ => return None,
    })
}
