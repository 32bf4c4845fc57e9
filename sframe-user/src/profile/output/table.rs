//! Tables of figures, as text.

use std::io::{self, Write};

use crate::{
    profile::{
        Profile, Total,
        query::{Grain, Graph, Weight},
    },
    sys::text::printable,
};

const THREADS_SHOWN: usize = 5;

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Writes a profile's values.
pub struct Figures<'a> {
    profile: &'a Profile,
    pub whole: u64,
}

impl<'a> Figures<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        Self { profile, whole: profile.total_samples() }
    }

    pub fn amount(&self, value: u64) -> String {
        match &*self.profile.sample_types[0].unit {
            "nanoseconds" => format!("{}.{:03}ms", value / 1_000_000, value / 1000 % 1000),
            _ => value.to_string(),
        }
    }

    pub fn share(&self, value: u64) -> String {
        share(value, self.whole)
    }

    /// Self and total, each with its share, and then the name.
    pub fn row(&self, Weight { own, total }: Weight, name: String) -> Vec<String> {
        vec![self.amount(own), self.share(own), self.amount(total), self.share(total), name]
    }

    pub fn summary(&self) -> String {
        let (kind, duration) = (&self.profile.sample_types[0], self.profile.duration);
        let mut text = format!("{} {}", self.amount(self.whole), kind.name);
        if !matches!(&*kind.unit, "count" | "nanoseconds" | "") {
            text += &format!(" ({})", kind.unit);
        }
        if !duration.is_zero() {
            text += &format!(" in {:.1} s", duration.as_secs_f64());
        }
        printable(&text)
    }

    pub fn write_threads(&self, out: &mut impl Write) -> io::Result<()> {
        let threads = self.profile.threads();
        if threads.is_empty() {
            return Ok(());
        }
        let shown = threads.iter().take(THREADS_SHOWN);
        let shown: Vec<_> =
            shown.map(|(name, sum)| format!("{name} {}", self.share(*sum))).collect();
        let more = if threads.len() > THREADS_SHOWN { ", …" } else { "" };
        writeln!(out, "Threads: {}{more}", printable(&shown.join(", ")))
    }

    pub fn write_totals(
        &self,
        out: &mut impl Write,
        totals: Vec<Total>,
        limit: usize,
    ) -> io::Result<()> {
        let rows = totals.into_iter().map(|it| self.row(it.weight, it.name));
        write_rows(out, &FUNCTIONS, rows, limit)
    }
}

pub const FUNCTIONS: [&str; 5] = ["SELF", "SELF%", "TOTAL", "TOTAL%", "FUNCTION"];

/// The `limit` functions with the most weight of their own.
pub fn top(out: &mut impl Write, profile: &Profile, limit: usize) -> io::Result<()> {
    let figures = Figures::of(profile);
    writeln!(out, "Total: {}", figures.summary())?;
    figures.write_threads(out)?;
    figures.write_totals(out, Graph::default().and(profile, Grain::Functions).totals(), limit)
}

/// The last column is text, and the others are numbers. An empty line comes first.
pub fn write_rows(
    out: &mut impl Write,
    titles: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    limit: usize,
) -> io::Result<()> {
    let hidden = rows.len().saturating_sub(limit);
    let titles: Vec<_> = titles.iter().map(|title| printable(title)).collect();
    let rows: Vec<_> = [titles].into_iter().chain(rows.take(limit)).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len() - 1).map(width).collect();
    writeln!(out)?;
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}  "));
        writeln!(
            out,
            "{}",
            (cells.collect::<String>() + &printable(&row[widths.len()])).trim_end()
        )?;
    }
    if hidden > 0 {
        writeln!(out, "… and {hidden} more")?;
    }
    Ok(())
}
