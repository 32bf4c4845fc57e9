//! What a run tells its user on stderr.

use std::{io::Write as _, path::Path, time::Duration};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use sframe_common::{rule::Source, stop::Stop};

use super::scope::Target;
use crate::{
    profile::{Profile, mark},
    sampler::stacks::Stats,
    sys::{memory, text::printable},
};

const TICK: Duration = Duration::from_millis(100);
const TOP_REASONS: usize = 3;
/// Below this share, code without names hides little.
const NOTABLE_PERCENT: u64 = 10;
/// With fewer, a few samples in the dynamic linker would reach that share.
const ENOUGH_SAMPLES: u64 = 100;

/// Unlike `eprintln!`, this does not panic once the terminal is gone.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn announce(target: &Target, how: &str, duration: Option<Duration>) {
    let (what, until) = match target {
        Target::All => ("all processes".to_owned(), "until Ctrl-C"),
        Target::Pids(pids) => {
            let pids: Vec<String> = pids.iter().map(u32::to_string).collect();
            (format!("PID {}", pids.join(", ")), "until it exits or Ctrl-C")
        }
        Target::Cgroup(path) => (format!("the cgroup {path:?}"), "until Ctrl-C"),
        Target::Command { words, .. } => (format!("{:?}", words[0]), "until it exits or Ctrl-C"),
    };
    let until = duration.map_or(until.to_owned(), |duration| {
        format!("for {}", crate::sys::duration::spell(duration))
    });
    say(&format!("Sampling {what} {how}, {until}"));
}

/// A line that rewrites itself. It shows only on a terminal.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        Self(
            ProgressBar::new_spinner()
                .with_style(style.unwrap_or(ProgressStyle::default_spinner())),
        )
    }

    /// For one long step that cannot report by itself.
    pub fn during<T>(what: String, step: impl FnOnce() -> T) -> T {
        let progress = Self::new();
        progress.keep_showing(what);
        step()
    }

    /// The line goes on turning, whatever this thread does.
    pub fn keep_showing(&self, what: String) {
        if !self.0.is_hidden() {
            self.show(&what);
            self.0.enable_steady_tick(TICK);
        }
    }

    pub fn show(&self, what: &str) {
        self.0.set_message(printable(what));
    }

    pub fn update(&self, stats: impl FnOnce() -> Stats) {
        if !self.0.is_hidden() {
            self.0.set_message(samples(&stats()));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Rounded down, so that 100% means all.
fn percent(part: u64, whole: u64) -> String {
    let tenths = (u128::from(part) * 1000).checked_div(whole.into()).unwrap_or(0);
    format!("{}.{}%", tenths / 10, tenths % 10)
}

fn samples(stats: &Stats) -> String {
    match stats.samples {
        0 => "no samples".to_owned(),
        1 => format!("1 sample, {} complete", percent(stats.complete, 1)),
        count => {
            format!("{} samples, {} complete", HumanCount(count), percent(stats.complete, count))
        }
    }
}

pub fn summarise(written: &[&Path], stats: &Stats) {
    let files: Vec<String> =
        written.iter().map(|path| path.to_string_lossy().escape_debug().to_string()).collect();
    let lead = if files.is_empty() {
        "Collected".to_owned()
    } else {
        format!("Wrote {}:", files.join(", "))
    };
    if stats.samples == 0 {
        say(&format!(
            "{lead} no samples: nothing in scope did what is sampled. For a brief run on a CPU, raise -F."
        ));
    } else {
        let from_sframe = percent(stats.frames.from(Source::SFrame), stats.frames.total());
        say(&format!("{lead} {}, {from_sframe} of frames from SFrame", samples(stats)));
    }

    let mut stops: Vec<_> = stats.stops.iter().collect();
    stops.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let reasons: Vec<String> = stops
        .iter()
        .take(TOP_REASONS)
        .map(|(reason, count)| format!("{reason} {}", HumanCount(**count)))
        .collect();
    if !reasons.is_empty() {
        say(&format!("Incomplete: {}", reasons.join(", ")));
    }
    if stats.lost > 0 {
        say(&format!(
            "Lost {} more {}: take fewer, with -F, -c or --every.",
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

pub fn point_out_unnamed_code(profile: &Profile, stats: &Stats) {
    let whole = profile.total_samples();
    if stats.samples >= ENOUGH_SAMPLES
        && let Some((path, weight)) = profile.unnamed_code().first()
        && *weight > whole / (100 / NOTABLE_PERCENT)
    {
        say(&format!(
            "Unnamed: {} is in stripped code of {path:?}. \
             Install its debug symbols, or try --debuginfod.",
            percent(*weight, whole)
        ));
    }
}
