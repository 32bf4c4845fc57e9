//! From a probe's spelling to the places where it attaches, and what it does there.

mod allocators;
mod arguments;
mod condition;
mod field;
mod found;
mod kernel_side;
mod library;
mod plan;
mod program;
mod spelling;
mod suggest;
mod system_calls;
mod timing;
mod usdt;
mod user_side;
mod wildcard;

use anyhow::{Context as _, Result};

use self::wildcard::Wildcard;
pub use self::{
    allocators::{MemoryCall, plan_allocations},
    condition::Mistake,
    field::{Shown, Value, error_name},
    found::Found,
    library::Viewpoint,
    plan::{Plan, Request},
    spelling::Spelling,
};

pub fn find_all(spellings: &[Spelling], viewpoint: &Viewpoint) -> Result<Vec<Found>> {
    let found = spellings.iter().map(|spelling| find(spelling, viewpoint));
    Ok(found.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// A pattern that is no probe's spelling is for system calls and tracepoints. Without wildcards, it
/// may be any part of their names.
pub fn list(pattern: &str, viewpoint: &Viewpoint) -> Result<Vec<Found>> {
    if let Ok(spelling) =
        pattern.parse().or_else(|_| format!("{}:*", pattern.trim_end_matches(':')).parse())
    {
        return find(&spelling, viewpoint);
    }
    let name = if Wildcard::is_in(pattern) { pattern.to_owned() } else { format!("*{pattern}*") };
    let event = name.strip_prefix("tracepoint:").unwrap_or(&name);
    let event = if event.contains(':') || event.starts_with('*') {
        event.to_owned()
    } else {
        format!("*:{event}")
    };
    match (system_calls::find(&name), kernel_side::tracepoints(&event)) {
        (Err(_), Err(error)) => Err(error),
        (calls, events) => Ok(calls.into_iter().chain(events).flatten().collect()),
    }
}

/// Several, if the spelling has wildcards, or if its name stands for several places.
fn find(spelling: &Spelling, viewpoint: &Viewpoint) -> Result<Vec<Found>> {
    let found = || match spelling {
        Spelling::Uprobe { file, symbol } => {
            user_side::uprobes(library::find(file, viewpoint)?, file, symbol)
        }
        Spelling::Usdt { file, provider, name } => {
            user_side::usdt(library::find(file, viewpoint)?, file, &format!("{provider}:{name}"))
        }
        Spelling::Tracepoint { group, name } => {
            kernel_side::tracepoints(&format!("{group}:{name}"))
        }
        Spelling::Kprobe { function } => kernel_side::kprobes(function),
        Spelling::SystemCall { name } => system_calls::find(name),
    };
    found().with_context(|| format!("cannot trace {spelling}"))
}
