//! `sframe report`: read, filter, merge, and answer a question or write files.

mod answers;
mod changes;
mod files;
mod periods;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::{ArgGroup, Args};

use super::{
    reading::{Part, Range, Reader, ReadingArguments},
    values,
};
use crate::{
    agent::store,
    profile::{
        Profile,
        output::{Destination, Format},
        query::{Grain, Pattern},
    },
    sys::text::printable,
};
use answers::{Question, Subject};
use changes::Base;
use periods::Marker;

const DEFAULT_ROWS: usize = 50;
const REGRESSION: u8 = 3;

/// Ask profiles where the time goes and what has changed, or merge, filter and convert them
#[derive(Args)]
#[command(
    after_help = "Examples:
  sframe report profile.pb.gz
  sframe report --callers malloc
  sframe report /var/lib/sframe --since 15m --where service=api -o api.html
  sframe report /var/lib/sframe --since 1h --base-since 25h --base-until 24h --by service
  sframe report after.pb.gz --base before.pb.gz --fail-above 5",
    group(ArgGroup::new("compared").args(["base", "base_since", "base_until"]).multiple(true))
)]
pub struct Arguments {
    /// pprof or folded files, folders to search for them, or - for standard input
    #[arg(value_name = "FILE|DIR|-", default_value = "profile.pb.gz")]
    inputs: Vec<PathBuf>,
    /// Show the callers and callees of the functions that match this
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["tree", "by", "over_time", "compared", "output"])]
    callers: Option<Pattern>,
    /// Show the call tree, down to 1% or to its heaviest -n branches
    #[arg(long, conflicts_with_all = ["by", "over_time", "compared", "output"])]
    tree: bool,
    /// Tell a function's source lines apart
    #[arg(long, conflicts_with_all = ["by", "over_time", "output"])]
    lines: bool,
    /// Add up by this label, such as service, process or thread
    #[arg(long, value_name = "KEY", conflicts_with = "output")]
    by: Option<String>,
    /// Show one row for each such step of time, such as 1m
    #[arg(long, value_name = "STEP", value_parser = values::duration, conflicts_with_all = ["compared", "output"])]
    over_time: Option<Duration>,
    /// Print the answer as one JSON object
    #[arg(long, conflicts_with = "output")]
    json: bool,
    #[command(flatten)]
    reading: ReadingArguments,
    /// Show what has changed since this profile. May be repeated
    #[arg(long, value_name = "FILE|DIR")]
    base: Vec<PathBuf>,
    /// As --since, for the base. Without --base, that is another time of the same files
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = store::parse_time)]
    base_since: Option<SystemTime>,
    /// As --until, for the base
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    base_until: Option<String>,
    /// Scale the base to the same total, to compare shares
    #[arg(long, requires = "compared")]
    normalize: bool,
    /// Exit with 3 if a function's total has grown by more than this share of the base's total
    #[arg(long, value_name = "PERCENT", requires = "compared", value_parser = percent)]
    fail_above: Option<f64>,
    /// A file to write instead of the table: .pb.gz or .pprof, .folded, .svg, .html. May be repeated
    #[arg(short, long, value_name = "FILE", value_parser = values::output_of_totals())]
    output: Vec<(PathBuf, Format)>,
    /// The most rows, or 0 for all [default: 50, and all for --json and --over-time]
    #[arg(short = 'n', long, value_name = "COUNT", conflicts_with = "output")]
    rows: Option<usize>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number.filter(|it| it.is_finite() && *it >= 0.0).ok_or("give a percentage, such as 5 or 2.5")
}

pub struct Options {
    arguments: Arguments,
    range: Range,
    base_range: Range,
}

impl TryFrom<Arguments> for Options {
    type Error = anyhow::Error;

    fn try_from(mut arguments: Arguments) -> Result<Self> {
        let mut range = arguments.reading.range()?;
        let mut base_range =
            Range::new("--base-", arguments.base_since, arguments.base_until.as_deref())?;
        if base_range.is_given() && arguments.base.is_empty() {
            arguments.base.clone_from(&arguments.inputs);
            // An open end stops where the other range begins, so that nothing is compared with itself.
            base_range.until =
                base_range.until.or(range.since.filter(|it| Some(*it) > base_range.since));
            range.since = range
                .since
                .or(base_range.until.filter(|it| range.until.is_none_or(|until| until > *it)));
            ensure!(range.is_given(), "--base-since needs --base-until, --since or --base");
        }
        let pipes =
            arguments.inputs.iter().chain(&arguments.base).filter(|it| *it == Path::new("-"));
        ensure!(pipes.count() <= 1, "standard input can be read only once");
        Ok(Self { arguments, range, base_range })
    }
}

pub fn run(options: Options) -> Result<ExitCode> {
    // Errors quote the files.
    report(options).map_err(|error| anyhow!(printable(&format!("{error:#}"))))
}

fn report(Options { arguments, range, base_range }: Options) -> Result<ExitCode> {
    let Arguments { inputs, callers, tree, lines, by, over_time, json, reading, .. } = arguments;
    let Arguments { base, normalize, fail_above, output, rows, .. } = arguments;
    let checked = output.iter().map(|(path, format)| Ok((Destination::check(path)?, *format)));
    let outputs: Vec<_> = checked.collect::<Result<_>>()?;
    let has_chart = base.is_empty() && outputs.iter().any(|it| it.1 == Format::Html);
    let marker = over_time.map(Marker::steps).or_else(|| has_chart.then(Marker::chart));
    let mut mark =
        marker.map(|mut it| move |profile: &mut Profile, part: Part| it.mark(profile, &part));
    let mut reader = reading.into_reader()?;
    let (mut profile, mut kept) = reader.read(&inputs, range, mark.as_mut().map(|it| it as _))?;
    let by = by.as_deref().map(str::trim);
    by.map_or(Ok(()), |key| kept.check_key(key))?;
    let mut base = (!base.is_empty())
        .then(|| read_base(&mut reader, &base, base_range, normalize, &mut profile))
        .transpose()?;
    kept.rescale(profile.total_samples());

    let grain = if lines { Grain::Lines } else { Grain::Functions };
    if outputs.is_empty() {
        base.iter_mut()
            .map(|it| &mut it.profile)
            .chain([&mut profile])
            .for_each(Profile::set_negatives_apart);
        let question = match (&callers, by) {
            (Some(pattern), _) => Question::Callers(pattern),
            _ if over_time.is_some() => Question::OverTime(by),
            (_, Some(key)) => Question::By(key),
            _ if tree => Question::Tree { is_bounded: rows.is_none() },
            _ => Question::Functions,
        };
        let rows = match rows {
            None if !(json || tree || over_time.is_some()) => DEFAULT_ROWS,
            None | Some(0) => usize::MAX,
            Some(rows) => rows,
        };
        let subject =
            Subject { profile: &profile, kept: &kept, filter: &reader.filter, grain, rows, json };
        match &base {
            Some(base) => changes::print(&subject, base, by)?,
            None => answers::print(&subject, question)?,
        }
    }
    let verdict =
        base.as_ref().zip(fail_above).map(|(base, percent)| changes::gate(base, &profile, percent));
    files::write(outputs, profile, base)?;
    Ok(if verdict == Some(false) { ExitCode::from(REGRESSION) } else { ExitCode::SUCCESS })
}

fn read_base(
    reader: &mut Reader,
    paths: &[PathBuf],
    range: Range,
    normalize: bool,
    profile: &mut Profile,
) -> Result<Base> {
    let (mut base, _) = reader.read(paths, range, None)?;
    if base.compares_by_time_with(profile) {
        base.keep_sample_type("cpu")?;
        profile.keep_sample_type("cpu")?;
    }
    base.check_comparable(profile).context("cannot compare the base with the profile")?;
    let scale = profile.total_samples() as f64 / base.total_samples().max(1) as f64;
    Ok(Base { profile: base, scale: if normalize { scale } else { 1.0 } })
}
