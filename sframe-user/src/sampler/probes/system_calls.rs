//! System calls, whose entry and exit make one hit.

use anyhow::Result;
use sframe_common::probe::{Locator, sign, space};
use syscalls::Sysno;

use super::{
    arguments::{Convention, in_register},
    field::{Field, Style},
    found::{Found, Kind},
    kernel_side::tracepoint,
    suggest::select,
};
use crate::sampler::kernel::Tracefs;

/// By their end, the caller's stack and texts are gone. So their entry is the hit.
const NEVER_RETURN: [&str; 5] = ["execve", "execveat", "exit", "exit_group", "rt_sigreturn"];

pub fn find(pattern: &str) -> Result<Vec<Found>> {
    // One call has either name, by the architecture.
    let name_of = |call: Sysno| if call.name() == "fstatat" { "newfstatat" } else { call.name() };
    let pattern = if pattern == "fstatat" { "newfstatat" } else { pattern };
    let names: Vec<_> = Sysno::iter().map(name_of).collect();
    let selected = select("system call", pattern, names.iter().copied())?;
    let tracefs = Tracefs::open()?;
    let calls = Sysno::iter().filter(|call| selected.contains(name_of(*call)));
    let mut found: Vec<_> =
        calls.map(|call| describe(&tracefs, name_of(call), call.id() as u32)).collect();
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

fn describe(tracefs: &Tracefs, name: &str, number: u32) -> Found {
    // The kernel's own names for a few are those of a later version of the call.
    let inner_names = [
        name,
        &format!("new{name}"),
        &format!("{name}64"),
        &format!("{name}_64"),
        &name.replace("umount2", "umount"),
    ]
    .map(str::to_owned);
    let entry = inner_names
        .iter()
        .find_map(|it| tracepoint(tracefs, &format!("syscalls:sys_enter_{it}")).ok());
    let (spelling, registers) = (format!("syscall:{name}"), Convention::SystemCall.registers());
    let in_its_register = |field: Field| {
        let offset = in_register(*registers.get(field.position?)?).offset;
        Some(Field { locator: Locator { offset, ..field.locator }, ..field })
    };
    let mut fields: Vec<_> = match entry {
        Some(entry) if NEVER_RETURN.contains(&name) => return Found { name: spelling, ..entry },
        Some(entry) => entry.fields.into_iter().filter_map(in_its_register).collect(),
        None => (0..registers.len())
            .filter_map(|at| in_its_register(Field::argument(at, Locator::at(0), space::USER)))
            .collect(),
    };
    fields.extend(Field::of_end(sign::SIGNED, Style::Result, None));
    Found::new(&spelling, fields, Kind::SystemCall(number))
}
