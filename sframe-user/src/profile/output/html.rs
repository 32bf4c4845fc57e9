//! The explorer: as the agent's page, and as one file that needs no server.

use std::{io::Write, sync::Arc, time::UNIX_EPOCH};

use anyhow::{Context as _, Result};
use foldhash::{HashMap, fast::RandomState};
use indexmap::{IndexMap, IndexSet};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use crate::{
    profile::{
        Kind, Profile,
        query::{Filter, Grain, Noise, Period, Stacks},
    },
    sys::text::printable,
};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("page/", $name)))),*] };
}

pub const PAGE: &str = include_str!("page/index.html");
pub const STYLE: &str = include_str!("page/page.css");
/// Each comes after those that it imports. No two define the same name.
pub const SCRIPTS: [(&str, &str); 7] =
    files!("common.js", "state.js", "flame.js", "labels.js", "timeline.js", "tables.js", "page.js");
#[cfg(feature = "agent")]
pub const FOR_SERVER: [(&str, &str); 2] = files!("served.js", "icon.svg");
const FOR_FILE: [(&str, &str); 3] = files!("changes.js", "engine.js", "file.js");

const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
    base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

type Numbers<T> = IndexSet<T, RandomState>;

/// `types.js` describes it.
#[derive(Default, Serialize)]
struct Data {
    name: String,
    unit: String,
    utc_offset_seconds: i32,
    normalize: bool,
    texts: Numbers<String>,
    places: Numbers<(Vec<usize>, &'static str, Vec<usize>)>,
    stacks: Numbers<Vec<usize>>,
    labels: Numbers<Vec<[usize; 2]>>,
    sides: Vec<Side>,
}

#[derive(Serialize)]
struct Side {
    weight_of_a_sample: f64,
    periods: Vec<Stretch>,
}

#[derive(Serialize)]
struct Stretch {
    start: i64,
    duration: i64,
    /// Stack, labels and value.
    samples: Vec<(usize, usize, u64)>,
}

/// With the base, there comes whether to scale it.
pub fn write(profile: &Profile, base: Option<(&Profile, bool)>, out: &mut dyn Write) -> Result<()> {
    let (kind, start) =
        (&profile.sample_types[0], Timestamp::try_from(profile.start).unwrap_or_default());
    let mut data = Data {
        name: printable(&kind.name),
        unit: printable(&kind.unit),
        utc_offset_seconds: TimeZone::system().to_offset(start).seconds(),
        normalize: base.is_some_and(|(_, normalize)| normalize),
        ..Data::default()
    };
    [profile].into_iter().chain(base.map(|(base, _)| base)).for_each(|side| data.add(side));

    let (head, rest) = PAGE.split_once("  <link").context("the page has no links")?;
    let (_, body) = rest.split_once("</head>").context("the page has no head")?;
    writeln!(out, "{head}<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">")?;
    // Without a `<`, no name can end the element.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    writeln!(
        out,
        "<style>\n{STYLE}</style>\n<script id=\"data\" type=\"application/json\">{data}</script>"
    )?;
    // Browsers load no modules from a disk, so ours become one.
    writeln!(out, "<script type=\"module\">")?;
    let lines = SCRIPTS.iter().chain(&FOR_FILE).flat_map(|(_, text)| text.lines());
    for line in lines.filter(|line| !line.starts_with("import ")) {
        writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
    }
    Ok(write!(out, "</script>\n</head>{body}")?)
}

impl Data {
    fn text(&mut self, text: &str) -> usize {
        self.texts.insert_full(printable(text)).0
    }

    fn add(&mut self, profile: &Profile) {
        let stacks = Stacks::of(profile, Grain::Functions);
        // Only what a sample has, so that the file tells nothing of what a filter has left out.
        let (mut places, mut label_sets) = (HashMap::default(), HashMap::default());
        let whole =
            [profile.start.duration_since(UNIX_EPOCH).unwrap_or_default(), profile.duration];
        let mut periods =
            IndexMap::<i64, (i64, IndexMap<_, u64, RandomState>), RandomState>::default();
        for sample in profile.samples.iter().filter(|sample| sample.weight() > 0) {
            let place = |at: &u32| *places.entry(*at).or_insert_with(|| self.place(&stacks, *at));
            let stack = sample.locations.iter().rev().map(place).collect();
            let stack = self.stacks.insert_full(stack).0;
            let labels = *label_sets.entry(Arc::as_ptr(&sample.labels)).or_insert_with(|| {
                let labels = Period::other_labels(&sample.labels);
                let pairs = labels
                    .iter()
                    .map(|it| [self.text(&it.key), self.text(&it.value.text())])
                    .collect();
                self.labels.insert_full(pairs).0
            });
            let [start, duration] =
                Period::of(sample).unwrap_or(whole.map(|it| it.as_millis() as i64));
            let (longest, sums) = periods.entry(start).or_default();
            *longest = duration.max(*longest);
            *sums.entry((stack, labels)).or_default() += sample.weight();
        }
        periods.sort_keys();
        let stretch = |(start, (duration, sums)): (_, (_, IndexMap<_, _, _>))| {
            let samples =
                sums.into_iter().map(|((stack, labels), sum)| (stack, labels, sum)).collect();
            Stretch { start, duration, samples }
        };
        let periods = periods.into_iter().map(stretch).collect();
        self.sides.push(Side { weight_of_a_sample: Noise::weight_of_a_sample(profile), periods });
    }

    /// A location's functions, outermost first, their kind, and what patterns are tried on.
    fn place(&mut self, stacks: &Stacks, at: u32) -> usize {
        let (profile, location) = (stacks.profile, &stacks.profile.locations[at as usize]);
        let names = stacks.by_location[at as usize].iter().rev();
        let names = names.map(|name| self.text(&stacks.names[*name as usize])).collect();
        let texts =
            location.lines.iter().flat_map(|it| Filter::texts(profile, location, it.function));
        let texts =
            texts.map(|text| self.text(&text)).collect::<Numbers<_>>().into_iter().collect();
        self.places.insert_full((names, colour(profile, at), texts)).0
    }
}

/// The class of a location's frames.
pub fn colour(profile: &Profile, location: u32) -> &'static str {
    let location = &profile.locations[location as usize];
    let is_note = |line: &crate::profile::Line| {
        profile.functions[line.function as usize].name.starts_with('[')
    };
    match profile.kind_of(location) {
        Kind::Native if location.mapping.is_none() && location.lines.iter().all(is_note) => "note",
        Kind::Native => "user",
        Kind::Kernel => "kernel",
        Kind::Script(_) => "script",
    }
}
