//! What a run tells its user on stderr, while it lasts.

use std::{io::Write as _, time::Duration};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::scope::Target;
use crate::{sampler::stacks::Stats, sys::text::printable};

const TICK: Duration = Duration::from_millis(100);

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

/// For [`announce`].
pub fn on_probes(names: &[String]) -> String {
    const MAX_NAMED: usize = 5;
    if names.len() > MAX_NAMED {
        format!("on {} probes", names.len())
    } else {
        format!("on {}", names.join(", "))
    }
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
pub fn percent(part: u64, whole: u64) -> String {
    let tenths = (u128::from(part) * 1000).checked_div(whole.into()).unwrap_or(0);
    format!("{}.{}%", tenths / 10, tenths % 10)
}

pub fn samples(stats: &Stats) -> String {
    match stats.samples {
        0 => "no samples".to_owned(),
        1 => format!("1 sample, {} complete", percent(stats.complete, 1)),
        count => {
            format!("{} samples, {} complete", HumanCount(count), percent(stats.complete, count))
        }
    }
}
