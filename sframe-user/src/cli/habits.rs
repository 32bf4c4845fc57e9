//! Command lines as people type them who know perf.

use std::ffi::OsString;

use clap::{
    ArgMatches, Command,
    error::{ContextKind, ContextValue, ErrorKind},
};

use crate::sys::text::printable;

pub fn parse(command: impl Fn() -> Command, words: &[OsString]) -> Result<ArgMatches, clap::Error> {
    command().try_get_matches_from(words).or_else(|error| {
        // Beside another scope, perf's command only says for how long.
        let (start, seconds) = match words {
            [start @ .., dashes, sleep, seconds] if dashes == "--" && sleep == "sleep" => {
                (start, seconds)
            }
            [start @ .., sleep, seconds] if sleep == "sleep" => (start, seconds),
            _ => return Err(with_tip(error)),
        };
        let words = start.iter().cloned().chain(["-d".into(), seconds.clone()]);
        command().try_get_matches_from(words).map_err(|_| with_tip(error))
    })
}

fn with_tip(mut error: clap::Error) -> clap::Error {
    let names_command =
        |kind| error.get(kind).is_some_and(|it| it.to_string().contains("[COMMAND]"));
    let tip = match (error.kind(), error.get(ContextKind::InvalidArg)) {
        (ErrorKind::UnknownArgument, Some(ContextValue::String(word)))
            if which::which(word).is_ok() =>
        {
            format!("to run it, put -- before it: -- {} …", printable(word))
        }
        (ErrorKind::UnknownArgument, Some(ContextValue::String(word)))
            if ["-g", "--call-graph"].contains(&&**word) =>
        {
            "leave it out: whole stacks are always taken".to_owned()
        }
        (ErrorKind::ArgumentConflict, _)
            if names_command(ContextKind::InvalidArg) || names_command(ContextKind::PriorArg) =>
        {
            "a command is a scope of its own; to stop after a time, give -d 10".to_owned()
        }
        _ => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}
