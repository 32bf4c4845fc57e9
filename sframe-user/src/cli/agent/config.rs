//! The agent's options from a TOML file and from the environment.
//!
//! Both are keyed by the flags' long names, and become the flags' defaults. So there is one list of
//! options, and one parser for each value.

use std::{
    collections::BTreeMap,
    error::Error as _,
    fs::File,
    io::Read as _,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, parser::ValueSource};
use toml::{Table, Value};

use crate::cli::values::fixed_label;

const VARIABLE_PREFIX: &str = "SFRAME_AGENT_";
const SCOPES: [&str; 3] = ["all", "pid", "cgroup"];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Values by the ids of their arguments.
type Settings = BTreeMap<String, Vec<String>>;

/// `agent`, with defaults from the environment or else the file. Also gives the labels from both,
/// since those add up, and defaults do not.
pub fn with_configured_defaults(
    mut agent: Command,
    given: &ArgMatches,
) -> Result<(Command, Vec<(String, String)>)> {
    let environment = from_environment(&agent)?;
    let path = given.get_one::<PathBuf>("config").cloned();
    let path = path.or_else(|| Some(environment.get("config")?.first()?.into()));
    let file = path.map(|path| from_file(&agent, &path).with_context(|| format!("in {path:?}")));

    let is_given = |id: &&str| given.value_source(id) == Some(ValueSource::CommandLine);
    let mut has_scope = SCOPES.iter().any(is_given) || is_given(&"command");
    let (mut defaults, mut labels) = (Settings::new(), Vec::new());
    for mut settings in [environment, file.transpose()?.unwrap_or_default()] {
        labels.splice(..0, settings.remove("label").unwrap_or_default());
        settings.retain(|id, values| {
            !SCOPES.contains(&id.as_str()) || !has_scope && *values != ["false"]
        });
        let scopes: Vec<_> = SCOPES.into_iter().filter(|id| settings.contains_key(*id)).collect();
        ensure!(
            scopes.len() < 2,
            "the settings give several scopes, {}: keep one",
            scopes.join(" and ")
        );
        has_scope |= !scopes.is_empty();
        settings.append(&mut defaults);
        defaults = settings;
    }
    agent = agent.mut_args(|argument| match defaults.remove(argument.get_id().as_str()) {
        Some(values) => argument.default_values(values),
        None => argument,
    });
    Ok((agent, labels.iter().flat_map(|text| fixed_label(text)).collect()))
}

fn from_environment(agent: &Command) -> Result<Settings> {
    let mut settings = Settings::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let Some(key) = name.strip_prefix(VARIABLE_PREFIX) else { continue };
        // Kubernetes sets these in every pod, if there is a service called sframe-agent.
        if value.is_empty() || key.starts_with("SERVICE_") || key.starts_with("PORT") {
            continue;
        }
        let mut add = || {
            let (argument, value) = (find(agent, key)?, value.to_str().context("it is not UTF-8")?);
            let is_list = matches!(argument.get_action(), ArgAction::Append);
            let values = value.split(|letter| is_list && letter == ',');
            set(&mut settings, argument, values.map(|it| it.trim().to_owned()).collect())
        };
        add().with_context(|| format!("in the variable {name}"))?;
    }
    Ok(settings)
}

fn from_file(agent: &Command, path: &Path) -> Result<Settings> {
    let mut text = String::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of 1 MiB");
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        // The line itself is not shown, since it may hold a secret.
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = before.split(|byte| *byte == b'\n').count();
        let is_lookalike = |letter: char| "\u{a0}\u{200b}‘’“”".contains(letter);
        match text.lines().nth(line - 1).and_then(|it| it.chars().find(|it| is_lookalike(*it))) {
            Some(letter) => anyhow!(
                "line {line} is not TOML: it has {}, where a plain space or quote may belong",
                letter.escape_unicode()
            ),
            None => anyhow!("line {line} is not TOML: {}", error.message()),
        }
    })?;
    let mut settings = Settings::new();
    for (key, value) in &table {
        // A table of labels reads better in the plural.
        let argument = find(agent, if key == "labels" { "label" } else { key })?;
        ensure!(argument.get_id() != "config", "one file cannot name another with {key:?}");
        texts(agent, value, argument)
            .and_then(|values| set(&mut settings, argument, values))
            .with_context(|| format!("at the key {key:?}"))?;
    }
    Ok(settings)
}

fn texts(agent: &Command, value: &Value, argument: &Arg) -> Result<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Boolean(truth) => Ok(truth.to_string()),
        Value::Datetime(time) => Ok(time.to_string()),
        // As a number, the version 1.10 is 1.1.
        Value::Float(_) if argument.get_id() == "label" => bail!("put the number in quotes"),
        Value::Float(number) => Ok(number.to_string()),
        Value::Array(_) | Value::Table(_) => bail!("give a plain value, not a list or a table"),
    };
    match value {
        Value::Array(values) if matches!(argument.get_action(), ArgAction::Append) => {
            values.iter().map(text).collect()
        }
        Value::Table(labels) if argument.get_id() == "label" => {
            let label = |(key, value): (&String, _)| {
                ensure!(
                    find(agent, key).is_err(),
                    "{key:?} is an option: move it above the table of labels"
                );
                Ok(format!("{key}={}", text(value).with_context(|| format!("label {key:?}"))?))
            };
            labels.iter().map(label).collect()
        }
        value => Ok(vec![text(value)?]),
    }
}

fn find<'a>(agent: &'a Command, key: &str) -> Result<&'a Arg> {
    let name = key.to_lowercase().replace('_', "-");
    let found = agent.get_arguments().find(|argument| argument.get_long() == Some(&name));
    found.with_context(|| {
        let names = agent.get_arguments().filter_map(Arg::get_long);
        let nearest = names.min_by_key(|known| strsim::damerau_levenshtein(known, &name));
        match nearest.filter(|known| strsim::jaro(known, &name) > 0.7) {
            Some(known) => format!("unknown key {key:?}; did you mean {known:?}?"),
            None => format!("unknown key {key:?}; `sframe agent --help` lists the options"),
        }
    })
}

fn set(settings: &mut Settings, argument: &Arg, mut values: Vec<String>) -> Result<()> {
    for value in &mut values {
        if argument.get_action().takes_values() {
            check(argument, value)?;
        } else {
            *value = match value.to_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => "true".to_owned(),
                "false" | "no" | "off" | "0" => "false".to_owned(),
                _ => bail!("give true or false"),
            };
        }
    }
    ensure!(settings.insert(argument.get_id().to_string(), values).is_none(), "it is set twice");
    Ok(())
}

/// Says what is wrong without the value, which may hold a secret.
fn check(argument: &Arg, value: &str) -> Result<()> {
    let alone = Arg::new("value").long("value").value_parser(argument.get_value_parser().clone());
    let alone = alone.value_delimiter(argument.get_value_delimiter());
    let parsed =
        Command::new("").arg(alone).try_get_matches_from(["", &format!("--value={value}")]);
    parsed.map(drop).map_err(|error| match error.source() {
        Some(cause) => anyhow!("{cause}"),
        None => anyhow!("the value is empty or not valid"),
    })
}
