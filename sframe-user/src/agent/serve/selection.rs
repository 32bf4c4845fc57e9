//! Which stored samples a query wants.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use crate::{agent::store, profile::query::Filter};

const DEFAULT_RANGE: Duration = Duration::from_secs(15 * 60);
const MAX_CONDITIONS: usize = 100;
const MAX_PATTERNS: usize = 4;

pub struct Selection {
    pub range: Range<SystemTime>,
    pub filter: Filter,
    /// The label to add up by.
    pub by: Option<String>,
    pub base: Option<Range<SystemTime>>,
    pub normalize: bool,
    pub is_off_cpu: bool,
}

impl Selection {
    pub fn parse(parameters: &[(String, String)]) -> Result<Self, String> {
        const NAMES: [&str; 10] = [
            "since",
            "until",
            "where",
            "focus",
            "ignore",
            "by",
            "base-since",
            "base-until",
            "normalize",
            "type",
        ];
        // pprof adds `seconds` to every address when given `-seconds`.
        if let Some((name, _)) =
            parameters.iter().find(|(it, _)| !NAMES.contains(&&**it) && it != "seconds")
        {
            return Err(format!("no parameter {name:?}; there are {}", NAMES.join(", ")));
        }
        let get = |name: &str| Some(parameters.iter().rfind(|it| it.0 == name)?.1.trim());
        let (base_since, base_until) = (get("base-since"), get("base-until"));
        Ok(Self {
            range: range("", get("since"), get("until"))?,
            filter: filter(parameters)?,
            by: get("by").map(str::to_owned),
            base: base_since
                .or(base_until)
                .map(|_| range("base-", base_since, base_until))
                .transpose()?,
            normalize: get("normalize").is_some(),
            is_off_cpu: match get("type") {
                None | Some("cpu") => false,
                Some("off_cpu" | "off-cpu") => true,
                Some(other) => return Err(format!("no type {other:?}; there are cpu and off_cpu")),
            },
        })
    }
}

fn range(
    prefix: &str,
    since: Option<&str>,
    until: Option<&str>,
) -> Result<Range<SystemTime>, String> {
    let start =
        |text| store::parse_time(text).map_err(|why| format!("{prefix}since {text:?}: {why}"));
    let (since, until) = (since.map(start).transpose()?, until.unwrap_or("now"));
    let until =
        store::parse_end(until, since).map_err(|why| format!("{prefix}until {until:?}: {why}"))?;
    let since = since.or(until.checked_sub(DEFAULT_RANGE)).unwrap_or(until);
    let range = store::describe_range(Some(since), Some(until));
    match until.duration_since(since) {
        Ok(length) if length >= Duration::from_millis(1) => Ok(since..until),
        Ok(_) => {
            Err(format!("the range is empty: {prefix}since and {prefix}until are the same moment"))
        }
        Err(_) => Err(format!("the range must start before it ends, but it runs {range}")),
    }
}

/// Leaves other parameters alone.
pub fn filter(parameters: &[(String, String)]) -> Result<Filter, String> {
    let mut filter = Filter::default();
    for (name, value) in parameters {
        let explain = |why| format!("{name}: {why}");
        match &**name {
            "where" => filter.conditions.push(value.parse().map_err(explain)?),
            "focus" => filter.focus.push(value.parse().map_err(explain)?),
            "ignore" => filter.ignore.push(value.parse().map_err(explain)?),
            _ => {}
        }
        if filter.conditions.len() > MAX_CONDITIONS
            || filter.focus.len() + filter.ignore.len() > MAX_PATTERNS
        {
            return Err(format!(
                "give at most {MAX_CONDITIONS} conditions and {MAX_PATTERNS} patterns"
            ));
        }
    }
    Ok(filter)
}
