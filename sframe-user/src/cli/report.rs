//! `sframe report`: read, filter, merge, and print or write.

use std::{
    io,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::Args;

use super::{
    progress::{Progress, say},
    stdout::with_stdout,
    values,
};
use crate::{
    agent::store::{self, Entry},
    profile::{
        LabelFilter, Merger, Profile, input,
        output::{self, Destination, Format, difference, table},
    },
    sys::{error, text::printable},
};

/// Merge, filter, convert and compare profiles, or list their top functions
#[derive(Args)]
#[command(after_help = "Examples:
  sframe report profile.pb.gz
  sframe report /var/lib/sframe --since 15m --where service=api -o api.svg
  sframe report after.pb.gz --base before.pb.gz -o change.svg")]
pub struct Arguments {
    /// pprof or folded files, or folders to search for them
    #[arg(value_name = "FILE|DIR", default_value = "profile.pb.gz")]
    inputs: Vec<PathBuf>,
    /// Keep samples with this label. All keys must match, each with any of its values
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = values::label)]
    labels: Vec<(String, String)>,
    /// Leave out files that end before this: 15m (ago), 03:10, "yesterday 17:00", 2025-01-31T09:00Z
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = store::parse_time)]
    since: Option<SystemTime>,
    /// Leave out files that begin after this
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// Show what has changed since this profile. May be repeated
    #[arg(long, value_name = "FILE|DIR")]
    base: Vec<PathBuf>,
    /// Scale the base to the same total, to compare shares
    #[arg(long, requires = "base")]
    normalize: bool,
    /// The value to use, such as cpu or inuse_space [default: each file's own]
    #[arg(long, value_name = "TYPE")]
    sample_type: Option<String>,
    /// Folded lines begin with a function, and not with a thread's name
    #[arg(long)]
    no_comm: bool,
    /// A file to write instead of the table: .pb.gz or .pprof, .folded, .svg. May be repeated
    #[arg(short, long, value_name = "FILE", value_parser = values::output_of_totals())]
    output: Vec<(PathBuf, Format)>,
    /// The most functions in the table, or 0 for all
    #[arg(
        short = 'n',
        long,
        value_name = "COUNT",
        default_value = "50",
        conflicts_with = "output"
    )]
    rows: usize,
}

impl TryFrom<Arguments> for Options {
    type Error = anyhow::Error;

    fn try_from(arguments: Arguments) -> anyhow::Result<Self> {
        let Arguments { inputs, labels, since, until, base, normalize, .. } = arguments;
        let until = until.map(|text| {
            let until = store::parse_end(&text, since);
            until.map_err(|cause| anyhow::anyhow!("invalid value {text:?} for --until: {cause}"))
        });
        let until = until.transpose()?;
        let reading =
            input::Options { sample_type: arguments.sample_type, no_comm: arguments.no_comm };
        let rows = if arguments.rows == 0 { usize::MAX } else { arguments.rows };
        let outputs = arguments.output;
        Ok(Self { inputs, reading, labels, since, until, base, normalize, outputs, rows })
    }
}

pub struct Options {
    pub inputs: Vec<PathBuf>,
    pub reading: input::Options,
    pub labels: Vec<(String, String)>,
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
    pub base: Vec<PathBuf>,
    pub normalize: bool,
    pub outputs: Vec<(PathBuf, Format)>,
    pub rows: usize,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    // Errors quote the files.
    report(options).map_err(|error| anyhow!(printable(&format!("{error:#}"))))?;
    Ok(ExitCode::SUCCESS)
}

fn report(options: &Options) -> Result<()> {
    let range = store::describe_range(options.since, options.until);
    if let (Some(since), Some(until)) = (options.since, options.until) {
        ensure!(since <= until, "--since is later than --until: the range would be {range}");
    }
    if !range.is_empty() {
        say(&format!("Reading profiles {range}"));
    }
    let destinations: Vec<_> =
        options.outputs.iter().map(|(path, _)| Destination::check(path)).collect::<Result<_>>()?;
    let is_in_time = |start: SystemTime, duration: Duration| {
        options.since.is_none_or(|since| start + duration >= since)
            && options.until.is_none_or(|until| start <= until)
    };
    let mut profile = load(&options.inputs, options, is_in_time)?;
    let mut base =
        (!options.base.is_empty()).then(|| load_base(options, &mut profile)).transpose()?;
    let set_negatives_apart = |profile: &mut Profile, base: &mut Option<Profile>| {
        base.iter_mut().chain([profile]).for_each(Profile::set_negatives_apart);
    };

    if options.outputs.is_empty() {
        set_negatives_apart(&mut profile, &mut base);
        return with_stdout(|out| match &base {
            Some(base) => Ok(table::changes(out, base, &profile, options.rows)?),
            None => Ok(table::top(out, &profile, options.rows)?),
        });
    }
    let mut outputs: Vec<_> = destinations.iter().zip(&options.outputs).collect();
    outputs.sort_by_key(|(_, (_, format))| *format != Format::Pprof);
    for (destination, &(_, format)) in outputs {
        if format != Format::Pprof {
            set_negatives_apart(&mut profile, &mut base);
        }
        destination.write(|out| match &base {
            Some(base) => difference::write(base, &profile, format, out),
            None => output::write(&profile, format, out),
        })?;
        say(&format!("Wrote {}", printable(&destination.path().to_string_lossy())));
    }
    Ok(())
}

fn load_base(options: &Options, profile: &mut Profile) -> Result<Profile> {
    let mut base = load(&options.base, options, |_, _| true)?;
    if base.compares_by_time_with(profile) {
        base.keep_sample_type("cpu")?;
        profile.keep_sample_type("cpu")?;
    }
    base.check_comparable(profile).context("cannot compare the base with the profile")?;
    if options.normalize {
        let factor = profile.total_samples() as f64 / base.total_samples().max(1) as f64;
        // Rounding the running sum keeps many small samples from all rounding one way.
        let mut sums = vec![0.0_f64; base.sample_types.len()];
        for sample in &mut base.samples {
            for (value, sum) in sample.values.iter_mut().zip(&mut sums) {
                let before = sum.round();
                *sum += *value as f64 * factor;
                *value = (sum.round() - before) as i64;
            }
        }
    }
    Ok(base)
}

/// Holds one file at a time, besides the sum.
fn load(
    paths: &[PathBuf],
    options: &Options,
    wanted: impl Fn(SystemTime, Duration) -> bool,
) -> Result<Profile> {
    let mut filter = LabelFilter::new(&options.labels);
    // With the first file's path.
    let mut sum: Option<(Merger, PathBuf)> = None;
    let mut has_samples = false;
    let progress = Progress::new();
    for given in paths {
        store::check_format(given)?;
        for path in input::files(given)? {
            let entry = Entry::of_path(&path).filter(|_| path != *given);
            if entry.is_some_and(|entry| !wanted(entry.start, entry.duration)) {
                continue;
            }
            progress.show(&format!("reading {}", path.display()));
            let mut profile = match input::read(&path, &options.reading) {
                // A store drops old files while it is being read.
                Err(error)
                    if path != *given && error::kind(&error) == Some(io::ErrorKind::NotFound) =>
                {
                    continue;
                }
                Err(error) if entry.is_some() => {
                    log::warn!("{}; skipping it", printable(&format!("{error:#}")));
                    continue;
                }
                profile => profile?,
            };
            if !wanted(profile.start, profile.duration) {
                continue;
            }
            has_samples |= !profile.samples.is_empty();
            filter.apply(&mut profile);
            let (merger, first) = sum.get_or_insert_with(|| (Merger::like(&profile), path.clone()));
            merger.add(&profile).with_context(|| match *first == path {
                true => format!("cannot add up {path:?}"),
                false => format!("cannot merge {first:?} and {path:?}"),
            })?;
        }
    }
    drop(progress);
    let none = match options.since.or(options.until) {
        Some(_) => "no profile is from the time that --since and --until allow",
        None => "no profile can be read",
    };
    let profile = sum.context(none)?.0.finish();
    if has_samples {
        filter.check_keys()?;
        if profile.samples.is_empty() {
            log::warn!("no sample matches --where");
        }
    } else {
        log::warn!("{:?} has no samples", paths[0]);
    }
    Ok(profile)
}
