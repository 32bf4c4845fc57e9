//! Lengths of time, as people type and read them.

use std::time::Duration;

use jiff::{
    SignedDuration, Span, SpanRelativeTo,
    fmt::friendly::{Spacing, SpanPrinter},
};

/// On average, in seconds.
const YEAR: f64 = 365.25 * 86_400.0;

/// Seconds, or numbers with units in any order and case, such as `1.5d` or `30S 1m`.
pub fn parse(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let is_in_number = |letter: char| letter.is_ascii_digit() || letter == '.';
    let text = text.to_lowercase();
    let (mut rest, mut sum) = (text.trim(), None::<Duration>);
    while !rest.is_empty() {
        let (number, unit) = rest.split_at(rest.find(|letter| !is_in_number(letter))?);
        let (unit, after) = unit.split_at(unit.find(is_in_number).unwrap_or(unit.len()));
        let seconds = number.parse::<f64>().ok()? * seconds_in(unit.trim())?;
        sum =
            Some(sum.unwrap_or_default().checked_add(Duration::try_from_secs_f64(seconds).ok()?)?);
        rest = after;
    }
    sum
}

fn seconds_in(unit: &str) -> Option<f64> {
    let one: Span = format!("1 {unit}").parse().ok().filter(|_| !unit.contains(' '))?;
    let years = f64::from(one.get_years()) + f64::from(one.get_months()) / 12.0;
    let rest = one.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Some(years * YEAR + rest.as_secs_f64())
}

pub fn spell(duration: Duration) -> String {
    let duration = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    SpanPrinter::new().spacing(Spacing::BetweenUnits).duration_to_string(&duration)
}

/// To three digits, in one unit.
pub fn round(duration: Duration) -> String {
    let nanos = duration.as_nanos() as f64;
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let Some((size, unit)) = units.into_iter().find(|(size, _)| nanos >= size * 0.9995) else {
        return format!("{nanos}ns");
    };
    let decimals = [99.95, 9.995].into_iter().filter(|limit| nanos / size < *limit).count();
    format!("{:.decimals$}{unit}", nanos / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_come_in_any_order_and_case() {
        for (text, milliseconds) in [
            ("0.1", 100),
            ("100ms", 100),
            ("30S 1m", 90_000),
            ("1 min", 60_000),
            ("1.5d", 129_600_000),
            ("2weeks", 1_209_600_000),
            ("1y", 31_557_600_000),
            ("12months", 31_557_600_000),
        ] {
            assert_eq!(parse(text), Some(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "m", "1x", "1m30", "-1s", "1..2s", "1h ago", "1e30", "99999999999999y"] {
            assert_eq!(parse(text), None, "{text}");
        }
        assert_eq!(spell(Duration::from_millis(90_500)), "1m 30s 500ms");
        let rounded =
            [999, 1000, 12_345, 999_999, 100_000_000_000].map(|it| round(Duration::from_nanos(it)));
        assert_eq!(rounded, ["999ns", "1.00µs", "12.3µs", "1.00ms", "100s"]);
    }
}
