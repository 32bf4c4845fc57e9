//! `sframe annotate`: one function's source lines and instructions, with their shares.

use std::{
    io::{self, Read as _, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::Args;
use foldhash::HashMap;
use serde_json::{Value, json};

use super::{reading::ReadingArguments, stdout::with_stdout};
use crate::{
    profile::{
        Listing, Profile,
        output::table::{Figures, share, write_rows},
        query::{Annotation, SourceLine, Weight},
    },
    sys::{file::open_at_once, text::printable},
};

/// So many instructions are shown on either side of one that was sampled.
const CONTEXT: usize = 3;
const MAX_SOURCE_BYTES: u64 = 64 << 20;
const MAX_LINE_CHARACTERS: usize = 200;

/// Show which lines and instructions of a function are hot
#[derive(Args)]
#[command(after_help = "Examples:
  sframe annotate parse_header
  sframe annotate Job.run profile.pb.gz --source-dir ~/src/app")]
pub struct Arguments {
    /// Its name, or enough of that
    function: String,
    /// pprof files, folders to search for them, or - for standard input
    #[arg(value_name = "FILE|DIR|-", default_value = "profile.pb.gz")]
    inputs: Vec<PathBuf>,
    /// Also look for sources below this folder, by the ends of their paths. May be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Show all instructions, and not only those near samples
    #[arg(long)]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: ReadingArguments,
}

pub fn run(
    Arguments { function, inputs, source_dir, all, json, reading }: Arguments,
) -> Result<ExitCode> {
    let range = reading.range()?;
    let mut reader = reading.into_reader()?;
    let (profile, _) = reader.read(&inputs, range, None)?;
    let Annotation { function, mut lines, addresses } = Annotation::of(&profile, &function)?;
    let mut listings = Vec::new();
    for (mapping, addresses) in &addresses {
        let mapping = &profile.mappings[*mapping as usize];
        match Listing::of(&profile, mapping, addresses, &reader.renamer.shelf)? {
            Some(listing) => listings.push(listing),
            None => log::warn!(
                "no instructions: {:?} is not here. Give its folder as --debug-dir",
                mapping.path
            ),
        }
    }
    if lines.iter().all(|(line, _)| line.number == 0) {
        let advice = "give a pprof file, of a build with -g or with --debug-dir";
        anyhow::ensure!(
            !listings.is_empty(),
            "the profile has no lines for {:?}: {advice}",
            function.name
        );
        log::warn!("no source lines: {advice}");
        lines.clear();
    }
    let mut sources = HashMap::default();
    for (line, _) in &lines {
        sources.entry(line.file).or_insert_with(|| read_source(&profile, line.file, &source_dir));
    }
    let text = |line: &SourceLine| sources[line.file].get(line.number.wrapping_sub(1) as usize);

    with_stdout(|out| {
        if json {
            let line = |(line, weight): &(SourceLine, Weight)| json!({ "file": line.file, "line": line.number, "self": weight.own, "total": weight.total, "text": text(line) });
            let lines: Value = lines.iter().map(line).collect();
            return Ok(writeln!(
                out,
                "{}",
                json!({ "function": function, "lines": lines, "binaries": listings })
            )?);
        }
        let (figures, whole) = (Figures::of(&profile), function.weight.total);
        let part = |value| format!("{} ({})", figures.amount(value), figures.share(value));
        writeln!(out, "Total: {}", figures.summary())?;
        writeln!(
            out,
            "{}: self {}, total {}",
            printable(&function.name),
            part(function.weight.own),
            part(whole)
        )?;
        let cells = |Weight { own, total }| match total {
            0 => Default::default(),
            _ => [figures.amount(own), figures.amount(total), share(total, whole)],
        };
        let row = |(line, weight): &(SourceLine, Weight)| {
            let file = printable(line.file.rsplit('/').next().unwrap_or_default());
            let place =
                if line.number == 0 { "?".to_owned() } else { format!("{file}:{}", line.number) };
            cells(*weight)
                .into_iter()
                .chain([place, text(line).cloned().unwrap_or_default()])
                .collect()
        };
        if !lines.is_empty() {
            write_rows(
                out,
                &["SELF", "TOTAL", "OF IT", "LINE", "SOURCE"],
                lines.iter().map(row),
                usize::MAX,
            )?;
        }
        Ok(listings.iter().try_for_each(|listing| write_listing(listing, all, &cells, out))?)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write_listing(
    listing: &Listing,
    all: bool,
    cells: &dyn Fn(Weight) -> [String; 3],
    out: &mut impl Write,
) -> io::Result<()> {
    let (instructions, mut rows, mut is_in_gap) = (&listing.instructions, Vec::new(), true);
    for (at, instruction) in instructions.iter().enumerate() {
        let mut near =
            instructions[at.saturating_sub(CONTEXT)..].iter().take(at.min(CONTEXT) + 1 + CONTEXT);
        let is_shown = all || near.any(|it| it.weight.total > 0);
        let line = if instruction.line == 0 { String::new() } else { instruction.line.to_string() };
        let rest = match (is_shown, std::mem::replace(&mut is_in_gap, !is_shown)) {
            (true, _) => [line, format!("{:x}", instruction.address), instruction.text.clone()],
            (false, false) => [line, String::new(), "…".to_owned()],
            (false, true) => continue,
        };
        rows.push(cells(instruction.weight).into_iter().chain(rest).collect());
    }
    let title = format!("INSTRUCTION, in {}", listing.binary);
    write_rows(
        out,
        &["SELF", "TOTAL", "OF IT", "LINE", "ADDRESS", &title],
        rows.into_iter(),
        usize::MAX,
    )
}

/// Its lines, or none. The place where it was built comes last.
fn read_source(profile: &Profile, file: &str, folders: &[PathBuf]) -> Vec<String> {
    let ends = file.match_indices('/').map(|(at, _)| &file[at + 1..]);
    let ends = [file].into_iter().chain(ends).filter(|end| !end.starts_with('/'));
    let places = ends.flat_map(|end| folders.iter().map(move |folder| folder.join(end)));
    let Some(path) = places.chain([file.into()]).find(|path| path.is_file()) else {
        if !file.is_empty() && !file.starts_with('<') {
            log::warn!("{file:?} is not here: give its folder as --source-dir");
        }
        return Vec::new();
    };
    let read = || {
        let (source, mut bytes) = (open_at_once(&path)?, Vec::new());
        // A copy elsewhere is newer anyway.
        if folders.is_empty() && source.metadata()?.modified()? > profile.start + profile.duration {
            log::warn!(
                "{file:?} has changed since the profile, so its text is left out. To see it all the same, give its folder as --source-dir"
            );
            return Ok(bytes);
        }
        source.take(MAX_SOURCE_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().inspect_err(|error| log::warn!("cannot read {path:?}: {error}"));
    let shorten =
        |line: &str| line.trim().replace('\t', " ").chars().take(MAX_LINE_CHARACTERS).collect();
    String::from_utf8_lossy(&bytes.unwrap_or_default()).lines().map(shorten).collect()
}
