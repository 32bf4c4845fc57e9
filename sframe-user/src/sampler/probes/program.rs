//! A file of code to probe, and its functions under the names that profiles show.

use std::{borrow::Cow, fs::File, ops::Range, path::Path, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use sframe_common::arch::HOST;

use crate::{
    sampler::{
        kernel::{Point, events::Mapped},
        process::DebugFiles,
    },
    sys::file::FileOffset,
    tables::{
        elf::Binary,
        rows::Tables,
        symbols::{
            Symbols, is_spelt, mini_debug_info,
            plt::{self, Stubs},
            readable,
            sections::Sections,
        },
    },
};

/// One that has been opened, but not read.
pub struct Candidate {
    pub mapped: Mapped,
    pub binary: Binary,
}

impl Candidate {
    pub fn new(mapped: Mapped, file: File) -> Result<Self> {
        let binary = Binary::open(file)?;
        ensure!(binary.arch() == Some(HOST), "the file is for another architecture");
        Ok(Self { mapped, binary })
    }
}

pub struct Program {
    pub tables: Tables,
    pub symbols: Symbols,
    mapped: Mapped,
    file: Arc<File>,
    stub_ranges: Vec<Range<u64>>,
    stubs: Option<Stubs>,
}

impl Program {
    pub fn read(Candidate { mapped, binary }: Candidate) -> Result<Self> {
        let found = DebugFiles::find(&binary, &mapped, &[mapped.tid]);
        let debug_file =
            found.iter().flat_map(|it| &it.candidates).find(|it| it.has_right_checksum());
        let (own, debug) =
            (Sections::of(binary.file()), debug_file.and_then(|it| Sections::of(&it.file)));
        let mini = own.as_ref().and_then(mini_debug_info::unpack).and_then(|it| Sections::of(&it));
        let stub_ranges = own.as_ref().map(plt::ranges).unwrap_or_default();
        Ok(Self {
            symbols: Symbols::read(&binary, own.iter().chain(&debug).chain(&mini)),
            file: Arc::new(binary.file().open()?),
            stubs: own.as_ref().and_then(Stubs::read),
            tables: Tables::new(binary),
            stub_ranges,
            mapped,
        })
    }

    pub fn path(&self) -> &Path {
        &self.mapped.file.path
    }

    /// Each function's symbol and start.
    pub fn functions(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let go = self.tables.go();
        let in_go = go
            .into_iter()
            .flat_map(|go| (0..go.function_count()).filter_map(move |at| go.function(at)));
        self.symbols.all().chain(in_go.filter_map(|it| Some((it.name()?, it.addresses.start))))
    }

    /// `name` may be mangled, demangled, or demangled without its parameters.
    pub fn starts_of(&self, name: &str) -> Vec<u64> {
        let starts = |is_it: &dyn Fn(&[u8]) -> bool| -> Vec<u64> {
            self.functions().filter(|(symbol, _)| is_it(symbol)).map(|(_, start)| start).collect()
        };
        // Demangling every symbol of a large program takes a while.
        let exact = starts(&|symbol| symbol == name.as_bytes());
        if exact.is_empty() { starts(&|symbol| is_spelt(&readable(symbol), name)) } else { exact }
    }

    /// Whether it has Go's registers, and runs on a goroutine.
    pub fn is_compiled_go(&self, address: u64) -> bool {
        let function = self.tables.go().and_then(|go| go.function_at(address));
        function.is_some_and(|it| !it.is_assembly() && it.frame_sizes().next().is_some())
    }

    /// The instruction that each call of the function passes first, and once.
    pub fn entry(&self, start: u64) -> u64 {
        let is_go = self.tables.go().is_some_and(|go| go.function_at(start).is_some());
        if is_go { self.tables.past_stack_check(start) } else { start }
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.tables.function_at(address).or_else(|| self.symbols.bounds(address))
    }

    /// If a stub is there, the name of its function. That of one which the file chooses among its
    /// own is empty.
    pub fn stub_at(&self, address: u64) -> Option<Cow<'_, str>> {
        self.stub_ranges.iter().find(|range| range.contains(&address))?;
        Some(String::from_utf8_lossy(
            self.stubs.as_ref().and_then(|it| it.target(address, |_| None)).unwrap_or_default(),
        ))
    }

    pub fn point(&self, addresses: impl IntoIterator<Item = u64>, semaphore: u64) -> Result<Point> {
        let binary = self.tables.binary();
        let offset = |address| binary.extent_at(address).map(|extent| extent.file_offset);
        let of_code = |address| {
            let is_code =
                binary.code_segments().iter().any(|code| code.addresses.contains(&address));
            offset(address).filter(|_| is_code).with_context(|| {
                format!("{address:#x} is not in its code: give an address as `nm` shows it")
            })
        };
        Ok(Point::User {
            file: Arc::clone(&self.file),
            offsets: addresses.into_iter().map(of_code).collect::<Result<_>>()?,
            semaphore: match semaphore {
                0 => FileOffset(0),
                _ => offset(semaphore).context("its semaphore is not in the file")?,
            },
        })
    }
}
