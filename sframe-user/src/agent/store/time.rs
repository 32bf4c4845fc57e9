//! Points in time, as people type them.

use std::time::SystemTime;

use jiff::{
    SignedDuration, Timestamp, ToSpan as _, Zoned,
    civil::{Date, Time},
    fmt::strtime,
    tz::{Offset, TimeZone},
};

const ADVICE: &str = "give an age such as 15m, or a time such as 03:10, \"yesterday 17:00\", \
                      \"2025-01-31 09:00\" or 2025-01-31T09:00:00Z";
/// Smaller bare numbers are ages.
const FIRST_UNIX_TIME: u64 = 1_000_000_000;

/// A time without a zone is local. One without a date is the latest such that has passed.
pub fn parse_time(text: &str) -> Result<SystemTime, String> {
    parse(text, &Zoned::now(), None)
}

/// As [`parse_time`], but a time without a date is on the day of `start`, or the morning after.
pub fn parse_end(text: &str, start: Option<SystemTime>) -> Result<SystemTime, String> {
    parse(text, &Zoned::now(), start)
}

/// In the local zone.
pub fn describe_range(since: Option<SystemTime>, until: Option<SystemTime>) -> String {
    let end = |word: &str, time: Option<SystemTime>| {
        let time = Timestamp::try_from(time?).ok()?.to_zoned(TimeZone::system());
        Some(format!("{word} {}", time.strftime("%F %T %Z")))
    };
    let ends = [end("from", since), end(if since.is_some() { "to" } else { "up to" }, until)];
    ends.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub(super) fn parse(
    text: &str,
    now: &Zoned,
    start: Option<SystemTime>,
) -> Result<SystemTime, String> {
    let text = text.trim();
    check_plain(text)?;
    if let Some(spelt_out) = without_separators(text) {
        return civil(&spelt_out, now, start).map(Into::into);
    }
    if let Some(time) = relative(text, now.timestamp().into()) {
        return Ok(time);
    }
    // RFC 3339 and its relatives, RFC 2822, and what `date` prints in UTC.
    let zoned = (text.parse::<Timestamp>().ok())
        .or_else(|| Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()))
        .or_else(|| {
            let parsed = strtime::parse("%a %b %e %T UTC %Y", text).ok()?;
            Offset::UTC.to_timestamp(parsed.to_datetime().ok()?).ok()
        });
    match zoned {
        Some(time) => Ok(time.into()),
        None => civil(&text.to_lowercase(), now, start).map(Into::into),
    }
}

/// Refuses what would be read as an age or a zone, but looks like a time of day or a range.
fn check_plain(text: &str) -> Result<(), String> {
    let is_number = !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit() || it == b'.');
    let digits = text.replace('.', "");
    let reads_as = |format, padded: &str| Time::strptime(format, padded).is_ok();
    // People count ages in whole minutes: 300, 900, 172800.
    let is_round = || digits.parse::<u32>().is_ok_and(|it| it % 60 == 0) && !text.starts_with('0');
    let is_time_of_day = match (text.matches('.').count(), digits.len()) {
        (0, 3 | 4) => {
            reads_as("%H%M", &format!("{digits:0>4}")) && (digits.len() == 4 || !is_round())
        }
        (0, 5 | 6) => reads_as("%H%M%S", &format!("{digits:0>6}")) && !is_round(),
        (1, _) => reads_as("%H.%M", text),
        _ => false,
    };
    if is_number && is_time_of_day {
        return Err(format!(
            "it could be a time of day or an age in seconds: write it as in 13:47, or as {text}s"
        ));
    }

    let lower = text.to_lowercase();
    let Some((start, end)) = lower.rsplit_once(['-', '–']) else { return Ok(()) };
    let start = start.trim_end();
    let last_word = start.rsplit([' ', 't']).next().unwrap_or(start);
    let (Some(first), Some(last)) = (clock(last_word), clock(end)) else { return Ok(()) };
    let is_by_a_program = last_word.len() > end.len() || start.ends_with(&format!("t{last_word}"));
    let is_zone = end.len() == 5 && last <= Time::constant(12, 0, 0, 0) && last.minute() % 30 == 0;
    if is_zone && (is_by_a_program || last <= first) {
        return Ok(());
    }
    Err("it looks like a range: give its start and its end separately. \
         For a zone, leave out the colon, as in 03:00-0500"
        .to_owned())
}

/// Spells out `20250131`, `202501310900` and `20250131090000`. As ages or as Unix times they would
/// be absurd.
fn without_separators(text: &str) -> Option<String> {
    let is_recent = text.starts_with("20") && text.bytes().all(|digit| digit.is_ascii_digit());
    let padded =
        (is_recent && [8, 12, 14].contains(&text.len())).then(|| format!("{text:0<14}"))?;
    let [year, month, day, hour, minute, second] =
        [0..4, 4..6, 6..8, 8..10, 10..12, 12..14].map(|digits| &padded[digits]);
    let time = if text.len() > 8 { format!(" {hour}:{minute}:{second}") } else { String::new() };
    Some(format!("{year}-{month}-{day}{time}"))
}

fn relative(text: &str, now: SystemTime) -> Option<SystemTime> {
    let number = text.trim_start_matches('@').parse::<u64>().ok();
    if let Some(number) = number.filter(|it| *it >= FIRST_UNIX_TIME || text.starts_with('@')) {
        let is_milliseconds = number >= FIRST_UNIX_TIME * 1000;
        let milliseconds = if is_milliseconds { number } else { number * 1000 };
        return Some(Timestamp::from_millisecond(milliseconds.try_into().ok()?).ok()?.into());
    }
    if text.eq_ignore_ascii_case("now") {
        return Some(now);
    }
    let age = text.trim_start_matches("now").trim_start().trim_start_matches('-');
    let age = age.trim_end_matches("ago").trim();
    let age = crate::sys::duration::parse(age)?;
    Some(Timestamp::try_from(now.checked_sub(age)?).ok()?.into())
}

/// `[DAY] [CLOCK] [ZONE]`
fn civil(text: &str, now: &Zoned, start: Option<SystemTime>) -> Result<Timestamp, String> {
    let (text, zone) = split_zone(text, now.time_zone());
    let now = now.with_time_zone(zone.clone());
    let is_separator = |(at, letter): &(usize, char)| {
        *letter == ' ' || *letter == 't' && *at > 0 && text.as_bytes()[at - 1].is_ascii_digit()
    };
    let (first, rest) = text
        .char_indices()
        .find(is_separator)
        .map_or((text, ""), |(at, _)| (&text[..at], &text[at + 1..]));
    let day = match first {
        "today" => Some(now.date()),
        "yesterday" => now.date().yesterday().ok(),
        _ if first.split(['-', '/', '.']).next().is_some_and(|year| year.len() == 4) => {
            Date::strptime("%Y-%m-%d", first.replace(['/', '.'], "-")).ok()
        }
        _ if first.split(['-', '/', '.']).count() == 3 => {
            return Err("the day and the month could be either way round: \
                        write the year first, as in 2025-01-31"
                .to_owned());
        }
        _ => None,
    };
    let at = |day: Date, clock| {
        zone.to_ambiguous_timestamp(day.to_datetime(clock)).unambiguous().map_err(|_| {
            "the clocks change at that time: add an offset, as in 02:30+01:00".to_owned()
        })
    };
    match day {
        Some(day) if rest.is_empty() => {
            Ok(day.to_zoned(zone.clone()).map_err(|_| ADVICE)?.timestamp())
        }
        Some(day) => at(day, clock(rest.trim().trim_start_matches("at ")).ok_or(ADVICE)?),
        None => {
            let clock = clock(text).ok_or(ADVICE)?;
            let start = start.and_then(|start| Timestamp::try_from(start).ok());
            let day = match start.map(|start| start.to_zoned(zone.clone())) {
                Some(start) => {
                    // A little before the start is a slip, and no night of nearly a whole day.
                    let is_over = start.date() < now.date();
                    let least = SignedDuration::from_hours(if is_over { 6 } else { 12 });
                    let is_overnight = start.time().duration_since(clock) >= least;
                    start.date().saturating_add(i32::from(is_overnight).days())
                }
                None => now.date().saturating_sub(i32::from(clock > now.time()).days()),
            };
            at(day, clock)
        }
    }
}

fn split_zone<'a>(text: &'a str, local: &TimeZone) -> (&'a str, TimeZone) {
    if let Some(rest) = ["utc", "gmt", "z"].iter().find_map(|name| text.strip_suffix(name)) {
        return (rest.trim(), TimeZone::UTC);
    }
    let offset = || {
        let (rest, offset) = text.split_at(text.rfind(['+', '-'])?);
        let parsed = ["%:z", "%z"].iter().find_map(|format| strtime::parse(format, offset).ok());
        rest.contains(':').then_some((rest.trim(), TimeZone::fixed(parsed?.offset()?)))
    };
    offset().unwrap_or((text, local.clone()))
}

fn clock(text: &str) -> Option<Time> {
    let text = text.replace(' ', "");
    // Without minutes, only "3pm" is a time.
    let formats = ["%H:%M", "%H:%M:%S%.f", "%I:%M%p", "%I:%M:%S%p", "%I%p"];
    formats.iter().find_map(|format| Time::strptime(format, &text).ok())
}
