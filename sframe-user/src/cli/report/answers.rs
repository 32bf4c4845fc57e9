//! Prints the answer to a question on one profile, as a table or as JSON.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use anyhow::{Result, ensure};
use foldhash::HashMap;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use crate::{
    cli::{filter, stdout::with_stdout},
    profile::{
        Profile, Ranking,
        output::table::{FUNCTIONS, Figures, share, write_rows},
        query::{self, Branch, Breakdown, Filter, Grain, Graph, Kept, Pattern, Period, Stacks},
    },
    sys::text::printable,
};

/// Deeper branches of a tree get their depth as a number.
const MAX_INDENT: usize = 100;
/// The values of a label that get a column of their own, over time.
const COLUMNS: usize = 6;

#[derive(Clone, Copy)]
pub enum Question<'a> {
    Functions,
    Callers(&'a Pattern),
    Tree { is_bounded: bool },
    By(&'a str),
    OverTime(Option<&'a str>),
}

pub struct Subject<'a> {
    pub profile: &'a Profile,
    pub kept: &'a Kept,
    pub filter: &'a Filter,
    pub grain: Grain,
    pub rows: usize,
    pub json: bool,
}

pub fn print(subject: &Subject, question: Question) -> Result<()> {
    let has_lines =
        || subject.profile.locations.iter().flat_map(|it| &it.lines).any(|it| it.line != 0);
    if subject.grain == Grain::Lines && !has_lines() {
        log::warn!(
            "the profile has no line numbers: give a pprof file, of a build with -g or with --debug-dir"
        );
    }
    match question {
        Question::Functions => subject.functions(),
        Question::Callers(pattern) => subject.callers(pattern),
        Question::Tree { is_bounded } => subject.tree(is_bounded),
        Question::By(key) => subject.by(key),
        Question::OverTime(key) => subject.over_time(key),
    }
}

fn ranking_as_json(ranking: &[(String, u64)]) -> Value {
    ranking.iter().map(|(name, total)| json!({ "name": name, "total": total })).collect()
}

impl Subject<'_> {
    pub fn write_head(&self, out: &mut impl Write) -> io::Result<()> {
        let figures = Figures::of(self.profile);
        writeln!(out, "Total: {}", figures.summary())?;
        if !self.filter.is_empty() {
            let (Kept { total, unfiltered, .. }, by) = (self.kept, filter::describe(self.filter));
            writeln!(
                out,
                "Kept:  {} of {}, by {by}",
                share(*total, *unfiltered),
                figures.amount(*unfiltered)
            )?;
        }
        Ok(())
    }

    pub fn print_json(&self, mut answer: Value) -> Result<()> {
        let kind = &self.profile.sample_types[0];
        answer["type"] = json!(kind.name);
        answer["unit"] = json!(kind.unit);
        answer["total"] = json!(self.profile.total_samples());
        answer["unfiltered"] = json!(self.kept.unfiltered);
        answer["duration_ns"] = json!(self.profile.duration.as_nanos() as u64);
        with_stdout(|out| Ok(writeln!(out, "{answer}")?))
    }

    fn print_rows(
        &self,
        titles: &[&str],
        rows: impl ExactSizeIterator<Item = Vec<String>>,
    ) -> Result<()> {
        with_stdout(|out| {
            self.write_head(out)?;
            Ok(write_rows(out, titles, rows, self.rows)?)
        })
    }

    fn functions(&self) -> Result<()> {
        let mut totals = Graph::default().and(self.profile, self.grain).totals();
        if self.json {
            totals.truncate(self.rows);
            return self.print_json(json!({ "functions": totals }));
        }
        with_stdout(|out| {
            let figures = Figures::of(self.profile);
            self.write_head(out)?;
            figures.write_threads(out)?;
            Ok(figures.write_totals(out, totals, self.rows)?)
        })
    }

    fn callers(&self, pattern: &Pattern) -> Result<()> {
        let graph = Graph::with_calls().and(self.profile, self.grain);
        let mut totals = graph.totals();
        totals.retain(|it| {
            pattern.matches(&it.name) || pattern.matches(crate::profile::Kind::parse(&it.name).1)
        });
        ensure!(!totals.is_empty(), "no sampled function matches {:?}", pattern.text());
        totals.sort_by_key(|it| Reverse(it.weight.total));
        let hidden = totals.split_off(self.rows.min(totals.len())).len();
        let neighbours = graph.neighbours(&Vec::from_iter(totals.iter().map(|it| &*it.name)));
        if self.json {
            let functions = totals.iter().zip(&neighbours).map(|(function, [callers, callees])| {
                let mut function = json!(function);
                (function["callers"]) = ranking_as_json(callers);
                (function["callees"]) = ranking_as_json(callees);
                function
            });
            return self.print_json(json!({ "functions": functions.collect::<Value>() }));
        }
        let figures = Figures::of(self.profile);
        with_stdout(|out| {
            self.write_head(out)?;
            for (function, sides) in totals.iter().zip(neighbours) {
                let part = |value| format!("{} ({})", figures.amount(value), figures.share(value));
                let (name, weight) = (printable(&function.name), function.weight);
                writeln!(out, "\n{name}: self {}, total {}", part(weight.own), part(weight.total))?;
                for (title, side) in
                    ["CALLER", "CALLEE"].into_iter().zip(sides).filter(|it| !it.1.is_empty())
                {
                    let row = |(name, sum)| {
                        vec![
                            figures.amount(sum),
                            figures.share(sum),
                            share(sum, weight.total),
                            name,
                        ]
                    };
                    write_rows(
                        out,
                        &["TOTAL", "TOTAL%", "OF IT", title],
                        side.into_iter().map(row),
                        self.rows,
                    )?;
                }
            }
            if hidden > 0 {
                writeln!(out, "\n… and {hidden} more that match")?;
            }
            Ok(())
        })
    }

    fn tree(&self, is_bounded: bool) -> Result<()> {
        let figures = Figures::of(self.profile);
        let least = if is_bounded { figures.whole.div_ceil(100) } else { 0 };
        let branches = query::tree(&Stacks::of(self.profile, self.grain), self.rows, least);
        if self.json {
            return self.print_json(json!({ "tree": branches }));
        }
        let row = |Branch { depth, name, weight }| {
            let number = if depth > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
            figures.row(weight, format!("{}{number}{name}", " ".repeat(depth.min(MAX_INDENT))))
        };
        self.print_rows(&FUNCTIONS, branches.into_iter().map(row))
    }

    fn by(&self, key: &str) -> Result<()> {
        let values = Breakdown::default().and(&self.profile.samples, key).ranking();
        if self.json {
            let values = ranking_as_json(&values[..self.rows.min(values.len())]);
            return self.print_json(json!({ "by": key, "values": values }));
        }
        let figures = Figures::of(self.profile);
        let row = |(value, total)| vec![figures.amount(total), figures.share(total), value];
        self.print_rows(&["TOTAL", "TOTAL%", &key.to_uppercase()], values.into_iter().map(row))
    }

    fn over_time(&self, key: Option<&str>) -> Result<()> {
        let periods = Period::all(self.profile, key);
        let start = |period: &Period| Timestamp::try_from(period.start).unwrap_or_default();
        if self.json {
            let parts = if key.is_some() { "values" } else { "hottest" };
            let step = |it: &Period| json!({ "start": start(it).to_string(), "total": it.total, parts: ranking_as_json(&it.parts) });
            let steps: Value = periods.iter().take(self.rows).map(step).collect();
            return self.print_json(json!({ "by": key, "steps": steps }));
        }
        let figures = Figures::of(self.profile);
        let mut columns: Ranking = key
            .map(|key| Breakdown::default().and(&self.profile.samples, key).ranking())
            .unwrap_or_default();
        let others = if columns.len() > COLUMNS { "OTHERS" } else { "" };
        columns.truncate(COLUMNS);
        let row = |period: &Period| {
            let time = start(period).to_zoned(TimeZone::system()).strftime("%F %T%.f").to_string();
            let parts: HashMap<_, _> =
                period.parts.iter().map(|(name, sum)| (name, *sum)).collect();
            let sums: Vec<_> =
                columns.iter().map(|(name, _)| parts.get(name).copied().unwrap_or(0)).collect();
            let last = match (key, period.parts.first()) {
                (None, Some((name, own))) => format!("{name} {}", share(*own, period.total)),
                _ if others.is_empty() => String::new(),
                _ => figures.amount(period.total - sums.iter().sum::<u64>()),
            };
            let start = [time, figures.amount(period.total), figures.share(period.total)];
            start
                .into_iter()
                .chain(sums.into_iter().map(|sum| figures.amount(sum)))
                .chain([last])
                .collect()
        };
        let titles = ["TIME", "TOTAL", "TOTAL%"].into_iter().chain(columns.iter().map(|it| &*it.0));
        let titles: Vec<_> =
            titles.chain([if key.is_some() { others } else { "HOTTEST" }]).collect();
        self.print_rows(&titles, periods.iter().map(row))
    }
}
