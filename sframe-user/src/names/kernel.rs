//! The kernel's symbols.
//!
//! The kernel spends tens of milliseconds on printing them all. Its own come first and in order,
//! so we read only as far as the addresses that we are asked for. Those of modules and BPF
//! programs follow in no order.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    ops::Range,
};

use crate::{
    sampler::kernel::loaded::{self, LoadedCode, Owner},
    tables::symbols::alias_rank,
};

/// We know where a module's code starts, but only roughly where it ends.
const MAX_MODULE_FUNCTION_BYTES: u64 = 32 << 10;

/// Where the kernel's own code ends.
const END_MARKS: [&str; 3] = ["_etext", "_einittext", "__exittext_end"];

/// The running kernel's symbols, read again when code has been loaded that they lack.
pub struct KernelNames {
    symbols: KernelSymbols,
    /// What was loaded before `symbols` was opened, and what is loaded now.
    listed: Vec<LoadedCode>,
    current: Option<Vec<LoadedCode>>,
}

impl KernelNames {
    pub fn open() -> Self {
        Self { listed: loaded::extents(), symbols: KernelSymbols::open(), current: None }
    }

    /// `within` is the loaded code that was at the address, if any was.
    pub fn at<'a>(&'a mut self, address: u64, within: Option<&'a LoadedCode>) -> Option<&'a str> {
        match within {
            Some(LoadedCode { owner: Owner::Announced(name), .. }) => return Some(name),
            Some(extent) => {
                // Once it is gone, the symbols there are another's.
                let current = self.current.get_or_insert_with(loaded::extents);
                current.contains(extent).then_some(())?;
                if !self.listed.contains(extent) {
                    (self.listed, self.symbols) = (current.clone(), KernelSymbols::open());
                }
            }
            None => {}
        }
        self.symbols.at(address, within)
    }

    /// From the start of the kernel or of the loaded code, so that it tells nothing of where those
    /// lie. 0 if that is not known.
    pub fn offset(&mut self, address: u64, within: Option<&LoadedCode>) -> u64 {
        let start = match within {
            Some(extent) => Some(extent.addresses.start),
            None => self.symbols.at(address, None).is_some().then_some(self.symbols.text_start),
        };
        start.and_then(|start| address.checked_sub(start)).unwrap_or(0)
    }

    /// Later addresses may be in code that is not loaded yet.
    pub fn expire(&mut self) {
        self.current = None;
    }
}

#[derive(Default)]
pub struct KernelSymbols {
    /// `None` once all is read.
    unread: Option<Box<dyn BufRead + Send>>,
    text_start: u64,
    symbols: Vec<Symbol>,
    names: String,
}

struct Symbol {
    start: u64,
    /// Empty for what only ends the function before it.
    name: Range<u32>,
    local: bool,
    /// Part of a module or a BPF program.
    loaded: bool,
}

impl KernelSymbols {
    fn open() -> Self {
        match File::open("/proc/kallsyms") {
            Ok(file) => Self::from_list(BufReader::new(file)),
            Err(error) => Self::unavailable(&error),
        }
    }

    pub fn from_list(list: impl BufRead + Send + 'static) -> Self {
        Self { unread: Some(Box::new(list)), ..Self::default() }
    }

    fn unavailable(error: &io::Error) -> Self {
        log::warn!("kernel frames will have no names: /proc/kallsyms: {error}");
        Self::default()
    }

    /// An address outside the kernel's own code has a name only `within` the extent that holds it.
    pub fn at(&mut self, address: u64, within: Option<&LoadedCode>) -> Option<&str> {
        if let Err(error) = self.read_past(address) {
            *self = Self::unavailable(&error);
        }
        let before = &self.symbols[..self.symbols.partition_point(|it| it.start <= address)];
        let nearest = before.last()?;
        let is_its_own = |extent: &LoadedCode| match extent.owner {
            Owner::Bpf(_) | Owner::Announced(_) => nearest.start == extent.addresses.start,
            Owner::Module(_) => {
                extent.addresses.contains(&nearest.start)
                    && address - nearest.start < MAX_MODULE_FUNCTION_BYTES
            }
        };
        if nearest.loaded && !within.is_some_and(is_its_own) {
            return None;
        }
        let aliases = before.iter().rev().take_while(|symbol| symbol.start == nearest.start);
        aliases
            .map(|it| (&self.names[it.name.start as usize..it.name.end as usize], it.local))
            .filter(|(name, _)| !name.is_empty())
            .min_by_key(|(name, local)| alias_rank(name.as_bytes(), *local))
            .map(|(name, _)| name)
    }

    fn read_past(&mut self, address: u64) -> io::Result<()> {
        let mut line = String::new();
        while !self.has_read_past(address)
            && let Some(list) = &mut self.unread
        {
            line.clear();
            if list.read_line(&mut line)? == 0 {
                self.unread = None;
                self.symbols.sort_by_key(|symbol| symbol.start);
            } else if self.add(&line).is_some_and(|start| start == 0) {
                return Err(io::Error::other(
                    "addresses are hidden; run with CAP_SYSLOG and kernel.kptr_restrict below 2",
                ));
            }
        }
        Ok(())
    }

    fn has_read_past(&self, address: u64) -> bool {
        (self.symbols.first().zip(self.symbols.last())).is_some_and(|(first, last)| {
            !last.loaded && (first.start..last.start).contains(&address)
        })
    }

    /// Takes in a line of the form `ADDRESS TYPE NAME [MODULE]`, and gives the address if it was
    /// of use.
    fn add(&mut self, line: &str) -> Option<u64> {
        let mut fields = line.split_ascii_whitespace();
        let (start, kind, name) = (fields.next()?, fields.next()?, fields.next()?);
        let is_code = matches!(kind, "t" | "T" | "w" | "W") && !END_MARKS.contains(&name);
        // Per-CPU variables lead the list, with offsets for addresses.
        if !is_code && self.symbols.is_empty() {
            return None;
        }
        let start = u64::from_str_radix(start, 16).ok()?;
        if self.symbols.is_empty() {
            self.text_start = start;
        }
        let name_start = self.names.len() as u32;
        if is_code {
            self.names.push_str(name);
        }
        let name = name_start..self.names.len() as u32;
        self.symbols.push(Symbol {
            start,
            name,
            local: kind == "t",
            loaded: fields.next().is_some(),
        });
        Some(start)
    }
}
