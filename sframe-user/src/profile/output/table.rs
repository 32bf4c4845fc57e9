//! Tables of functions, as text.

use std::io::{self, Write};

use foldhash::HashMap;

use crate::{
    profile::{Calls, Profile},
    sys::text::printable,
};

const THREADS_SHOWN: usize = 5;

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The `limit` functions with the most weight of their own.
pub fn top(out: &mut impl Write, profile: &Profile, limit: usize) -> io::Result<()> {
    let whole = profile.total_samples();
    writeln!(out, "Total: {}", summary(profile))?;
    let threads = profile.threads();
    if !threads.is_empty() {
        let shown = threads.iter().take(THREADS_SHOWN);
        let shown: Vec<_> =
            shown.map(|(name, sum)| format!("{name} {}", share(*sum, whole))).collect();
        let more = if threads.len() > THREADS_SHOWN { ", …" } else { "" };
        writeln!(out, "Threads: {}{more}", printable(&shown.join(", ")))?;
    }
    let rows = Calls::of(profile).totals(false).into_iter().map(|it| {
        let [own, total] = [it.own, it.total].map(|value| amount(profile, value));
        [own, share(it.own, whole), total, share(it.total, whole), it.name]
    });
    write_rows(out, ["SELF", "SELF%", "TOTAL", "TOTAL%", "FUNCTION"], rows, limit)
}

/// The `limit` functions whose own weight differs most between `base` and `profile`.
pub fn changes(
    out: &mut impl Write,
    base: &Profile,
    profile: &Profile,
    limit: usize,
) -> io::Result<()> {
    writeln!(out, "Base:  {}\nTotal: {}", summary(base), summary(profile))?;
    let mut functions = HashMap::<String, [(u64, u64); 2]>::default();
    for (side, profile) in [base, profile].into_iter().enumerate() {
        for function in Calls::of(profile).totals(false) {
            functions.entry(function.name).or_default()[side] = (function.own, function.total);
        }
    }
    let mut functions: Vec<_> =
        functions.into_iter().filter(|(_, [old, new])| old != new).collect();
    functions.sort_by_cached_key(|(name, [old, new])| {
        (std::cmp::Reverse((old.0.abs_diff(new.0), old.1.abs_diff(new.1))), name.clone())
    });
    let columns = |old: u64, new: u64| {
        let sign = ["-", "", "+"][(new.cmp(&old) as isize + 1) as usize];
        let change = format!("{sign}{}", amount(profile, old.abs_diff(new)));
        [amount(profile, old), amount(profile, new), change]
    };
    let rows = functions.into_iter().map(|(name, [old, new])| {
        let ([a, b, c], [d, e, f]) = (columns(old.0, new.0), columns(old.1, new.1));
        [a, b, c, d, e, f, name]
    });
    let titles = ["BASE", "SELF", "CHANGE", "BASE", "TOTAL", "CHANGE", "FUNCTION"];
    write_rows(out, titles, rows, limit)
}

fn summary(profile: &Profile) -> String {
    let kind = &profile.sample_types[0];
    let mut text = format!("{} {}", amount(profile, profile.total_samples()), kind.name);
    if !matches!(&*kind.unit, "count" | "nanoseconds" | "") {
        text += &format!(" ({})", kind.unit);
    }
    if !profile.duration.is_zero() {
        text += &format!(" in {:.1} s", profile.duration.as_secs_f64());
    }
    printable(&text)
}

fn amount(profile: &Profile, value: u64) -> String {
    match &*profile.sample_types[0].unit {
        "nanoseconds" => format!("{}.{:03}ms", value / 1_000_000, value / 1000 % 1000),
        _ => value.to_string(),
    }
}

/// The last column is a name, and the others are numbers.
fn write_rows<const N: usize>(
    out: &mut impl Write,
    titles: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    limit: usize,
) -> io::Result<()> {
    let hidden = rows.len().saturating_sub(limit);
    let rows: Vec<_> = [titles.map(str::to_owned)].into_iter().chain(rows.take(limit)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: Vec<_> = (0..N - 1).map(width).collect();
    writeln!(out)?;
    for row in &rows {
        for (cell, width) in row.iter().zip(&widths) {
            write!(out, "{cell:>width$}  ")?;
        }
        writeln!(out, "{}", printable(&row[N - 1]))?;
    }
    if hidden > 0 {
        writeln!(out, "… and {hidden} more")?;
    }
    Ok(())
}
