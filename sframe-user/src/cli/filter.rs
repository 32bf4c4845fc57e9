//! The options that pick samples.

use clap::Args;

use crate::profile::query::{Condition, Filter, Pattern};

#[derive(Args)]
pub struct FilterArguments {
    /// Keep samples by a label, with * and ?. Each key must match one of its =, and none of its !=
    #[arg(long = "where", value_name = "KEY[!]=GLOB")]
    conditions: Vec<Condition>,
    /// Keep the stacks that have a function, file or binary which matches this. May be repeated
    #[arg(long, value_name = "REGEX")]
    focus: Vec<Pattern>,
    /// Leave out those stacks. May be repeated
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<Pattern>,
}

impl From<FilterArguments> for Filter {
    fn from(FilterArguments { conditions, focus, ignore }: FilterArguments) -> Self {
        Self { conditions, focus, ignore }
    }
}

/// The options that were given.
pub fn describe(Filter { conditions, focus, ignore }: &Filter) -> String {
    let options =
        [("--where", conditions.len()), ("--focus", focus.len()), ("--ignore", ignore.len())];
    let given = options.iter().filter(|(_, count)| *count > 0).map(|(option, _)| *option);
    given.collect::<Vec<_>>().join(" and ")
}
