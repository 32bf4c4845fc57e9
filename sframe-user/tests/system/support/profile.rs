//! What a recording wrote.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::Read;

use flate2::read::GzDecoder;
use serde::Deserialize;
use tempfile::TempDir;

use super::{samples_of_pprof, slowdown, text};

/// One line of folded output.
pub struct Stack {
    pub comm: String,
    /// Why the stack is incomplete, if it is.
    pub stop: Option<String>,
    /// Outermost first, like `kernel`.
    pub user: Vec<String>,
    pub kernel: Vec<String>,
    pub count: u64,
}

#[derive(Debug, Deserialize)]
pub struct Stats {
    pub samples: u64,
    pub complete: u64,
    pub lost: u64,
    pub finished_in_userspace: u64,
    pub table_rows: u64,
    pub table_bytes: u64,
    pub map_bytes: u64,
    pub evicted_pages: u64,
    pub resynchronisations: u64,
    frames: BTreeMap<String, u64>,
    stops: BTreeMap<String, u64>,
}

pub struct Profile {
    /// Commonest first.
    pub stacks: Vec<Stack>,
    pub stats: Stats,
    pub stderr: String,
    /// Whether a few programs ran for long, so that the kernel must have done most walks. In an
    /// emulator, making the tables can take as long as the program.
    pub(super) is_warm: bool,
    outputs: TempDir,
}

impl Stack {
    fn parse(line: &str) -> Self {
        let (frames, count) = line.rsplit_once(' ').expect("a count");
        let mut frames = frames.split(';').map(str::to_owned).peekable();
        let comm = frames.next().unwrap();
        let marker = frames.next_if(|frame| frame.starts_with("[incomplete: "));
        let stop = marker.map(|marker| marker["[incomplete: ".len()..marker.len() - 1].to_owned());
        let mut user: Vec<_> = frames.collect();
        let kernel = user.split_off(user.iter().take_while(|name| !name.ends_with("_[k]")).count());
        assert!(kernel.iter().all(|name| name.ends_with("_[k]")), "user below kernel in {line}");
        Self { comm, stop, user, kernel, count: count.parse().expect("a count") }
    }

    /// Whether the user frames are exactly `pattern`: names joined by `;`, outermost first.
    /// `?` stands for one frame of any name, and a leading `...` for any number of them.
    pub fn matches(&self, pattern: &str) -> bool {
        let (pattern, whole) = pattern.strip_prefix("...;").map_or((pattern, true), |p| (p, false));
        let depth = pattern.split(';').count();
        let deep_enough = if whole { self.user.len() == depth } else { self.user.len() >= depth };
        deep_enough && self.is_leaf_end_of(pattern, depth)
    }

    /// Whether the `depth` innermost user frames are those of `pattern`.
    pub fn is_leaf_end_of(&self, pattern: &str, depth: usize) -> bool {
        let pairs = self.user.iter().rev().zip(pattern.rsplit(';')).take(depth);
        pairs.filter(|(name, wanted)| name == wanted || *wanted == "?").count() == depth
    }

    /// Whether it is exactly `pattern`, or is incomplete and has only the leaf end of it.
    pub fn agrees_with(&self, pattern: &str) -> bool {
        let is_open = pattern.starts_with("...;");
        let is_cut_short = self.stop.is_some() && self.is_leaf_end_of(pattern, self.user.len());
        is_cut_short || (is_open || self.stop.is_none()) && self.matches(pattern)
    }

    pub fn spins_in(&self, function: &str) -> bool {
        self.user.last().is_some_and(|leaf| leaf == function)
    }
}

impl Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stop = self.stop.as_deref().unwrap_or("complete");
        write!(f, "{:6} {} ({stop}) ", self.count, self.comm)?;
        for run in self.user.chunk_by(String::eq).chain(self.kernel.chunks(1)) {
            match run {
                [name] => write!(f, "{name};")?,
                _ => write!(f, "{} x{};", run[0], run.len())?,
            }
        }
        Ok(())
    }
}

impl Stats {
    pub fn frames_from(&self, source: &str) -> u64 {
        self.frames.get(source).copied().unwrap_or(0)
    }
}

impl Profile {
    /// Reads the outputs, and checks that they agree with each other.
    pub(super) fn read(outputs: TempDir, stderr: String) -> Self {
        let read = |name| fs::read_to_string(outputs.path().join(name)).expect(name);
        let mut stacks: Vec<_> = read("cpu.folded").lines().map(Stack::parse).collect();
        stacks.sort_by_key(|stack| Reverse(stack.count));
        let stats = serde_json::from_str(&read("stats.json")).unwrap();
        let profile = Self { stacks, stats, stderr, is_warm: slowdown() == 1, outputs };

        let Stats { samples, complete, ref stops, .. } = profile.stats;
        assert_eq!(samples, complete + stops.values().sum::<u64>(), "{:?}", profile.stats);
        assert_eq!(samples, profile.count(|_| true), "samples in the folded output");
        assert_eq!(samples, pprof_samples(&profile.file("cpu.pb.gz")), "samples in the pprof file");
        assert_eq!(complete, profile.count(|stack| stack.stop.is_none()), "complete stacks");
        for (reason, &count) in stops {
            assert_eq!(count, profile.count(|s| s.stop.as_ref() == Some(reason)), "{reason}");
        }
        profile
    }

    /// The path of `cpu.folded`, `cpu.pb.gz` or `cpu.svg`.
    pub fn file(&self, name: &str) -> String {
        text(&self.outputs.path().join(name))
    }

    pub fn count(&self, select: impl Fn(&Stack) -> bool) -> u64 {
        self.stacks.iter().filter(|stack| select(stack)).map(|stack| stack.count).sum()
    }
}

/// The total of a pprof file's first sample type, which is the count.
fn pprof_samples(path: &str) -> u64 {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    samples_of_pprof(&bytes).iter().map(|sample| sample.count).sum()
}
