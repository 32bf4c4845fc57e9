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
    agent::store::{self, Entry, Reading, Visit},
    names::Shelf,
    profile::{
        Merger, Profile, Renamer, input,
        query::{Filter, Kept},
        roll::{Coverage, Fineness, Steps},
    },
    sys::{duration, error},
};

/// For the sum of a store's files, before it is filtered.
const BATCH_BYTES: usize = 16 << 20;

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

    fn times(&self) -> std::ops::Range<SystemTime> {
        let all = store::all_time();
        self.since.unwrap_or(all.start)..self.until.unwrap_or(all.end)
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

/// Sees each profile before it is added.
pub type Visitor<'a> = &'a mut dyn FnMut(&mut Profile, Part);

/// Where a profile stands among all that is read.
pub struct Part<'a> {
    /// A store's profile has these.
    pub steps: Option<&'a Steps>,
    /// Its source's place, and the number of sources.
    pub source: (usize, usize),
    /// Of a store: the time of its earlier profiles, and of all.
    pub time: (Duration, Duration),
}

enum Source {
    File { path: PathBuf, is_found: bool },
    Store { path: PathBuf, reading: Box<Reading<Visit>> },
}

/// The files in and below `given`. Those that an agent has written count together, by their folder.
fn sources(given: &Path, range: Range, fineness: Fineness) -> Result<Vec<Source>> {
    store::check_format(given)?;
    let (mut sources, mut stores) = (Vec::new(), foldhash::HashSet::default());
    for path in input::files(given)? {
        let (folder, is_found) = (path.parent().unwrap_or(given), path != given);
        let Some(entry) = Entry::of_path(&path).filter(|it| is_found || it.window.is_some()) else {
            sources.push(Source::File { path, is_found });
            continue;
        };
        let is_another_measure = || {
            is_found
                && folder != given
                && folder.ends_with(store::OFF_CPU_FOLDER)
                && folder.parent().is_some_and(store::is_store)
        };
        if stores.insert(folder.to_owned()) && !is_another_measure() {
            let visit = Visit::begin(folder)?;
            let entries = if is_found { visit.entries()? } else { vec![entry] };
            let reading = Reading::new(visit, entries, range.times(), fineness, BATCH_BYTES).into();
            sources.push(Source::Store {
                path: if is_found { folder } else { given }.to_owned(),
                reading,
            });
        }
    }
    Ok(sources)
}

impl Reader {
    /// Holds one file or batch at a time, besides the sum.
    pub fn read(
        &mut self,
        paths: &[PathBuf],
        range: Range,
        mut visit: Option<Visitor>,
    ) -> Result<(Profile, Kept)> {
        range.announce(if range.prefix == "--" { "profiles" } else { "the base" })?;
        let fineness = if visit.is_some() { Fineness::AsItIs } else { Fineness::Totals };
        let mut all = Vec::new();
        for given in paths {
            all.extend(sources(given, range, fineness)?);
        }
        let (mut sum, progress, count) = (Sum::Nothing, Progress::new(), all.len());
        // Counts and times, since files of different rates are added up by their time.
        let (mut kept, mut dropped_time) = (Kept::default(), 0_u64);
        let mut coverage = Coverage::default();
        let Self { filter, renamer, options, .. } = self;
        let mut add = |mut profile: Profile, part: Part, path: &Path| {
            renamer.rename(&mut profile);
            let time = profile.cpu_time();
            filter.apply(&mut profile, &mut kept);
            dropped_time = dropped_time.saturating_add(time.saturating_sub(profile.cpu_time()));
            visit.iter_mut().zip([part]).for_each(|(visit, part)| visit(&mut profile, part));
            sum = std::mem::replace(&mut sum, Sum::Nothing).and(profile, path)?;
            anyhow::Ok(())
        };
        for (index, source) in all.into_iter().enumerate() {
            let (Source::File { path, .. } | Source::Store { path, .. }) = &source;
            progress.show(&format!("reading {}", path.display()));
            let mut part = Part { steps: None, source: (index, count), time: Default::default() };
            match source {
                Source::File { path, is_found } => match input::read(&path, options) {
                    Err(error)
                        if is_found && error::kind(&error) == Some(io::ErrorKind::NotFound) => {}
                    Ok(profile) if !range.overlaps(profile.start, profile.duration) => {}
                    profile => add(profile?, part, &path)?,
                },
                Source::Store { path, mut reading } => {
                    part.time.1 = reading.time_ahead();
                    while let Some(batch) = reading.next() {
                        coverage.add(batch.roll.coverage.clone());
                        let read = || {
                            let (mut profile, steps) = batch.roll.into_profile()?;
                            match &options.sample_type {
                                Some(name) => profile.keep_sample_type(name)?,
                                None => profile.lead_with(None),
                            }
                            anyhow::Ok((profile, steps))
                        };
                        let (profile, steps) =
                            read().with_context(|| format!("cannot read {path:?}"))?;
                        add(profile, Part { steps: Some(&steps), ..part }, &path)?;
                        part.time.0 = part.time.1.saturating_sub(reading.time_ahead());
                    }
                }
            }
        }
        drop(progress);
        if let Some(times) = coverage.times.filter(|_| !coverage.coarsest.is_zero()) {
            say(&format!(
                "The store's older time is in steps of up to {}. This counts all {}",
                duration::spell(Duration::from_secs(coverage.coarsest.as_secs_f64().ceil() as u64)),
                store::describe_range(Some(times.start), Some(times.end))
            ));
        }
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
