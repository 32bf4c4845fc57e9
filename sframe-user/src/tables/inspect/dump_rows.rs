//! The flattened rows that the kernel would get.

use std::io::Write;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;
use sframe_common::{arch::Arch, page::PAGE_BYTES, rule::Rule};

use super::{
    Inspected,
    dump_json::streamed,
    notation::{Columns, Described, describe},
};
use crate::sys::text::printable;

#[derive(Serialize)]
struct FlatRow {
    address: u64,
    /// Of the function that starts here, or with `--at`, that lies here.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(flatten)]
    rule: Described,
    source: &'static str,
}

#[derive(Serialize)]
struct File<Rows> {
    rows: Rows,
}

/// All rows, or only the one at `place`: an address in hexadecimal, or a symbol with an optional
/// `+OFFSET`.
pub fn write(
    inspected: &Inspected,
    place: Option<&str>,
    as_json: bool,
    out: &mut impl Write,
) -> Result<()> {
    let binary = inspected.binary();
    ensure!(
        !binary.is_relocatable(),
        "it is not linked, so it has no addresses yet: link it, or leave out --rows and --at"
    );
    let arch = binary
        .arch()
        .context("only x86_64 and arm64 files are flattened: leave out --rows and --at")?;
    let segments = binary.code_segments();
    let rows_of = |page: u32| {
        let rows = inspected.tables.page(page).rows.into_iter();
        rows.map(move |row| (u64::from(page) * PAGE_BYTES + u64::from(row.offset), row.rule))
    };

    let Some(place) = place else {
        let rows = inspected.code_pages().into_iter().flat_map(rows_of);
        let rows = rows
            .map(|(address, rule)| flat(&arch, address, rule, inspected.name_starting_at(address)));
        return print(rows, as_json, out);
    };
    let address = resolve(inspected, place)?;
    let page = u32::try_from(address / PAGE_BYTES)
        .ok()
        .filter(|_| segments.iter().any(|code| code.addresses.contains(&address)));
    let page = page.with_context(|| {
        format!("{address:#x} is not in its code: give an address as `nm` shows it")
    })?;
    let rule = rows_of(page)
        .take_while(|(start, _)| *start <= address)
        .last()
        .map_or(Rule::NONE, |(_, rule)| rule);
    print([flat(&arch, address, rule, inspected.name_at(address))].into_iter(), as_json, out)
}

fn flat(arch: &Arch, address: u64, rule: Rule, name: Option<String>) -> FlatRow {
    FlatRow { address, name, rule: describe(arch, rule.action), source: rule.source.name() }
}

/// A symbol comes first, since `add` and `face` are numbers too.
fn resolve(inspected: &Inspected, place: &str) -> Result<u64> {
    let hexadecimal = |text: &str| {
        u64::from_str_radix(text.trim_start_matches("0x").trim_start_matches("0X"), 16).ok()
    };
    let symbol = |name| inspected.names.addresses_of(inspected.binary(), name).first().copied();
    let with_offset = || {
        let (name, offset) = place.rsplit_once('+')?;
        symbol(name)?.checked_add(offset.parse().ok().or_else(|| hexadecimal(offset))?)
    };
    (symbol(place).or_else(with_offset).or_else(|| hexadecimal(place))).with_context(|| {
        format!(
            "it has no function {place:?}: \
             give a symbol, SYMBOL+OFFSET or an address such as 0x1040"
        )
    })
}

fn print(rows: impl Iterator<Item = FlatRow>, as_json: bool, out: &mut impl Write) -> Result<()> {
    if as_json {
        return super::write_json(&File { rows: streamed(rows) }, out);
    }
    writeln!(out, "{:16}  {:15} {:9} {:9} {:7} SOURCE", "ADDRESS", "CFA", "FP", "RA", "RBX")?;
    for FlatRow { address, name, rule, source } in rows {
        write!(out, "{address:016x}  ")?;
        match rule.step {
            Some(Columns { cfa, fp, ra, rbx }) => {
                write!(out, "{cfa:15} {fp:9} {ra:9} {:7}", rbx.as_deref().unwrap_or("?"))?
            }
            None => write!(out, "{:43}", rule.action)?,
        }
        match name {
            Some(name) => writeln!(out, " {source:13} <{}>", printable(&name))?,
            None => writeln!(out, " {source}")?,
        }
    }
    Ok(())
}
