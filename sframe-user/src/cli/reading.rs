//! The options by which `report` and `annotate` read, name and filter profiles.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::Args;

use super::{
    debuginfod::DebuginfodArguments,
    filter::FilterArguments,
    progress::{Progress, say},
};
use crate::{
    agent::store::{self, Entry},
    names::Shelf,
    profile::{
        Merger, Profile, Renamer, input,
        query::{Filter, Kept},
    },
    sys::{error, text::printable},
};

#[derive(Args)]
pub struct ReadingArguments {
    #[command(flatten)]
    filter: FilterArguments,
    /// Leave out files that end before this: 15m (ago), 03:10, "yesterday 17:00", 2025-01-31T09:00Z
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = store::parse_time)]
    since: Option<SystemTime>,
    /// Leave out files that begin after this
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// The value to use, such as cpu or inuse_space [default: each file's own]
    #[arg(long, value_name = "TYPE")]
    sample_type: Option<String>,
    /// Folded lines begin with a function, and not with a thread's name
    #[arg(long)]
    no_comm: bool,
    /// Name stripped code from the files in this folder, by their build ids. May be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    #[command(flatten)]
    debuginfod: DebuginfodArguments,
}

/// The times that a pair of options allows, and the start of those options' names.
#[derive(Clone, Copy)]
pub struct Range {
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
    prefix: &'static str,
}

impl Range {
    pub fn new(
        prefix: &'static str,
        since: Option<SystemTime>,
        until: Option<&str>,
    ) -> Result<Self> {
        let until = until.map(|text| {
            let until = store::parse_end(text, since);
            until.map_err(|cause| anyhow!("invalid value {text:?} for {prefix}until: {cause}"))
        });
        Ok(Self { since, until: until.transpose()?, prefix })
    }

    pub fn is_given(&self) -> bool {
        self.since.or(self.until).is_some()
    }

    fn announce(&self, what: &str) -> Result<()> {
        let (range, prefix) = (store::describe_range(self.since, self.until), self.prefix);
        ensure!(
            self.since.zip(self.until).is_none_or(|(since, until)| since <= until),
            "{prefix}since is later than {prefix}until: the range would be {range}"
        );
        if self.is_given() {
            say(&format!("Reading {what} {range}"));
        }
        Ok(())
    }

    fn overlaps(&self, start: SystemTime, duration: Duration) -> bool {
        self.since.is_none_or(|since| start + duration >= since)
            && self.until.is_none_or(|until| start <= until)
    }
}

impl ReadingArguments {
    pub fn range(&self) -> Result<Range> {
        Range::new("--", self.since, self.until.as_deref())
    }

    pub fn into_reader(self) -> Result<Reader> {
        let debuginfod = self.debuginfod.start()?;
        Ok(Reader {
            filter: self.filter.into(),
            expects_names: debuginfod.is_some() || !self.debug_dir.is_empty(),
            renamer: Renamer::new(Shelf::new(&self.debug_dir, debuginfod)?),
            options: input::Options { sample_type: self.sample_type, no_comm: self.no_comm },
        })
    }
}

pub struct Reader {
    pub filter: Filter,
    pub renamer: Renamer,
    expects_names: bool,
    options: input::Options,
}

/// A sum of profiles. A lone one is spared the copy.
enum Sum {
    Nothing,
    One(Box<Profile>, PathBuf),
    Several(Box<Merger>, PathBuf),
}

impl Sum {
    fn and(self, profile: Profile, path: &Path) -> Result<Self> {
        let (mut merger, first) = match self {
            Self::Nothing => {
                profile.check_magnitude().with_context(|| format!("cannot add up {path:?}"))?;
                return Ok(Self::One(profile.into(), path.to_owned()));
            }
            Self::One(only, first) => {
                let mut merger = Box::new(Merger::like(&only));
                merger.add(&only)?;
                (merger, first)
            }
            Self::Several(merger, first) => (merger, first),
        };
        merger.add(&profile).with_context(|| format!("cannot merge {first:?} and {path:?}"))?;
        Ok(Self::Several(merger, first))
    }
}

/// Sees each profile before it is added, with its place among the files and their number.
pub type Visitor<'a> = &'a mut dyn FnMut(&mut Profile, usize, usize);

impl Reader {
    /// Holds one file at a time, besides the sum.
    pub fn read(
        &mut self,
        paths: &[PathBuf],
        range: Range,
        visit: Visitor,
    ) -> Result<(Profile, Kept)> {
        range.announce(if range.prefix == "--" { "profiles" } else { "the base" })?;
        let mut files = Vec::new();
        for given in paths {
            store::check_format(given)?;
            for path in input::files(given)? {
                let entry = Entry::of_path(&path).filter(|_| path != *given);
                if entry.is_none_or(|entry| range.overlaps(entry.start, entry.duration)) {
                    files.push((path != *given, entry.is_some(), path));
                }
            }
        }
        let (mut sum, mut progress) = (Sum::Nothing, Some(Progress::new()));
        // Counts and times, since files of different rates are added up by their time.
        let (mut kept, mut dropped_time) = (Kept::default(), 0_u64);
        for (index, (is_found, is_stored, path)) in files.iter().enumerate() {
            progress
                .iter()
                .for_each(|progress| progress.show(&format!("reading {}", path.display())));
            let mut profile = match input::read(path, &self.options) {
                // A store drops old files while it is being read.
                Err(error) if *is_found && error::kind(&error) == Some(io::ErrorKind::NotFound) => {
                    continue;
                }
                Err(error) if *is_stored => {
                    log::warn!("{}; skipping it", printable(&format!("{error:#}")));
                    continue;
                }
                profile => profile?,
            };
            if range.overlaps(profile.start, profile.duration) {
                self.renamer.rename(&mut profile);
                let time = profile.cpu_time();
                self.filter.apply(&mut profile, &mut kept);
                dropped_time = dropped_time.saturating_add(time.saturating_sub(profile.cpu_time()));
                visit(&mut profile, index, files.len());
                sum = sum.and(profile, path)?;
            }
        }
        progress.take();
        let profile = match (sum, range.prefix) {
            (Sum::One(profile, _), _) => *profile,
            (Sum::Several(merger, _), _) => merger.finish(),
            (_, it) if range.is_given() => {
                anyhow::bail!("no profile is from the time that {it}since and {it}until allow")
            }
            _ => anyhow::bail!("no profile can be read"),
        };
        if profile.total_samples() != kept.total {
            kept.total = profile.total_samples();
            kept.unfiltered = kept.total.saturating_add(dropped_time);
        }
        self.check(&profile, &kept, &paths[0])?;
        Ok((profile, kept))
    }

    fn check(&mut self, profile: &Profile, kept: &Kept, path: &Path) -> Result<()> {
        self.filter.conditions.iter().try_for_each(|condition| kept.check_key(&condition.key))?;
        match (profile.samples.is_empty(), kept.unfiltered) {
            (true, 0) => log::warn!("{path:?} has no samples"),
            (true, _) => log::warn!("no sample matches {}", super::filter::describe(&self.filter)),
            _ => {}
        }
        if std::mem::take(&mut self.expects_names) && !self.renamer.has_matched {
            log::warn!("no debug file has the build id of any of the profile's binaries");
        }
        Ok(())
    }
}
