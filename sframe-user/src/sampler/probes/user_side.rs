//! Uprobes and USDT probes.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use sframe_common::{arch::HOST, config::Probe};

use super::{Site, arguments, suggest::not_found, usdt};
use crate::{
    sampler::kernel::Point,
    sys::file::FileOffset,
    tables::{
        elf::Binary,
        symbols::{FunctionNames, readable},
    },
};

fn point(binary: &Binary, address: u64, semaphore: u64) -> Result<Point> {
    let is_code = binary.code_segments().iter().any(|code| code.addresses.contains(&address));
    let offset = |address| binary.extent_at(address).map(|extent| extent.file_offset);
    Ok(Point::User {
        file: Arc::new(binary.file().open()?),
        offset: offset(address).filter(|_| is_code).with_context(|| {
            format!("{address:#x} is not in its code: give an address as `nm` shows it")
        })?,
        semaphore: if semaphore == 0 {
            FileOffset(0)
        } else {
            offset(semaphore).context("its semaphore is not in the file")?
        },
    })
}

/// `place` is a symbol, `SYMBOL+OFFSET`, or an address with `0x`.
pub fn uprobe(binaries: &[Binary], place: &str, argument: Option<usize>) -> Result<Vec<Site>> {
    let number = |text: &str| {
        text.strip_prefix("0x")
            .map_or(text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
    };
    let (symbol, offset) = place
        .rsplit_once('+')
        .and_then(|(symbol, offset)| Some((symbol, number(offset)?)))
        .unwrap_or((place, 0));
    let value = arguments::of_function(argument)?;
    let mut sites = Vec::new();
    for binary in binaries {
        let functions = FunctionNames::default();
        let mut addresses: BTreeSet<u64> = number(place).into_iter().collect();
        if addresses.is_empty() {
            addresses.extend(functions.addresses_of(binary, symbol));
            let found = addresses.len();
            addresses.retain(|address| !functions.is_chooser(binary, *address));
            ensure!(
                found == 0 || !addresses.is_empty(),
                "{symbol} only chooses an implementation for this CPU, once: \
                 trace that implementation by name or address"
            );
        }
        if addresses.is_empty() {
            let known = functions.all(binary).map(readable);
            return Err(not_found("function", symbol, known));
        }
        for address in addresses {
            sites.push(Site { point: point(binary, address.saturating_add(offset), 0)?, value });
        }
    }
    Ok(sites)
}

pub fn usdt(
    binaries: &[Binary],
    provider: &str,
    name: &str,
    argument: Option<usize>,
) -> Result<Vec<Site>> {
    let mut sites = Vec::new();
    for binary in binaries {
        let notes = usdt::notes(binary);
        let before = sites.len();
        for note in notes.iter().filter(|note| note.provider == provider && note.name == name) {
            let value = argument.map_or(Ok(Probe::default()), |argument| {
                arguments::of_usdt(HOST.machine, &note.arguments, argument)
            })?;
            sites.push(Site { point: point(binary, note.address, note.semaphore)?, value });
        }
        if sites.len() == before {
            let known = notes.iter().map(|note| format!("{}:{}", note.provider, note.name));
            return Err(not_found("USDT probe", &format!("{provider}:{name}"), known));
        }
    }
    Ok(sites)
}
